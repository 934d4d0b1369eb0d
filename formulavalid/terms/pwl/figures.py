"""Figures of a broken line."""

from contextlib import suppress

import numpy as np
lazy from matplotlib.axes import Axes

from formulavalid.effects.figure import along_x, draw_curve, drawn_range
from formulavalid.families.link import Link
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import (
    BLUE,
    GREY,
    RED,
    axis_values,
    label_axes,
    legend,
    mark_position,
    style,
)
from formulavalid.terms.pwl.fitted import FittedLine


def _draw_earlier_courses(ax: Axes, fitted: FittedLine, link: Link) -> None:
    """Each segment carried on across the next: what would have followed without the break."""
    line = fitted.term
    ends = np.append(line.breaks, line.axis.sorted[-1])
    before = fitted.estimate(fitted.contrasts({line.x.key: np.nextafter(line.breaks, -np.inf)}))
    slopes = fitted.estimate(fitted.slope_contrasts)
    for j, start in enumerate(line.breaks):
        x = np.linspace(start, ends[j + 1])
        course = link.mean(before[j] + slopes[j] * (x - start))
        ax.plot(axis_values(line.x, x), course, color=BLUE, ls=":", lw=1.5)


def simpler_fit(fitted: FittedLine, alpha: float) -> FittedLine | None:
    """With only the breaks that the data support, if that is not all of them."""
    if fitted.term.estimated and (count := fitted.supported(alpha)) < fitted.term.count:
        with suppress(Unidentified):
            return fitted.with_fewer(count)
    return None


def draw_broken_line(ax: Axes, fitted: FittedLine, alpha: float, link: Link | None = None) -> None:
    line, link = fitted.term, link or fitted.fit.problem.family.link
    if line.has_jumps and line.known:
        _draw_earlier_courses(ax, fitted, link)
    if simpler := simpler_fit(fitted, alpha):
        x = simpler.nodes(0).clip(*drawn_range(fitted, 0))
        mean = link.mean(simpler.estimate(simpler.contrasts(simpler.points_at(x))))
        (drawn,) = ax.plot(axis_values(fitted.x, x), mean, color="black", lw=1.2, zorder=4)
        words = (
            formats.plural(count, line.noun) if (count := simpler.term.count) else f"no {line.noun}"
        )
        legend(ax, [drawn], [f"{words}: not rejected"])
    draw_curve(ax, fitted, alpha, link)
    mark_breaks(ax, fitted, alpha, RED)


def mark_breaks(ax: Axes, fitted: FittedLine, alpha: float, colour: str) -> None:
    line = fitted.term
    for at in line.breaks:
        mark_position(ax, line.x, at, color=colour, lw=1, ls="--", zorder=2)
    for profile in fitted.profiles(alpha):
        ax.axvspan(
            *axis_values(line.x, np.array([profile.lower, profile.upper])),
            color=colour,
            alpha=0.1,
            lw=0,
            zorder=0,
        )


def draw_profile(ax: Axes, fitted: FittedLine, alpha: float) -> None:
    line, best = fitted.term, fitted.fit.deviance
    for i, profile in enumerate(fitted.located(alpha)):
        x = axis_values(line.x, profile.positions)
        ax.plot(x, best + profile.excess, color=style(i)["color"])
        ax.plot(x[[0, -1]], [best + profile.limit] * 2, color=GREY, ls=":", lw=1)
        ax.plot(axis_values(line.x, profile.estimate), best, "o", color=RED, ms=5)
    label_axes(ax, f"break in {line.x.name}", fitted.fit.problem.family.words.deviance)
    along_x(ax, fitted, line.x)
