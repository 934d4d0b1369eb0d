"""Figures of a broken line."""

from typing import TYPE_CHECKING

import numpy as np

from formulavalid.effects.figure import draw_curve
from formulavalid.reporting.canvas import GREY, RED, axis_values, label_axes, mark_position, style
from formulavalid.terms.pwl.fitted import FittedLine

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_broken_line(ax: "Axes", fitted: FittedLine, alpha: float) -> None:
    line = fitted.term
    draw_curve(ax, fitted, alpha, np.union1d(fitted.grid(), line.breaks))
    for at in line.breaks:
        mark_position(ax, line.x, at, color=RED, lw=1, ls="--", zorder=2)
    for profile in fitted.profiles(alpha):
        ax.axvspan(
            *axis_values(line.x, np.array([profile.lower, profile.upper])),
            color=RED,
            alpha=0.1,
            lw=0,
            zorder=0,
        )


def draw_profile(ax: "Axes", fitted: FittedLine, alpha: float) -> None:
    line, best = fitted.term, fitted.fit.deviance
    for i, profile in enumerate(fitted.profiles(alpha)):
        x = axis_values(line.x, profile.positions)
        ax.plot(x, best + profile.excess, color=style(i)["color"])
        ax.plot(x[[0, -1]], [best + profile.limit] * 2, color=GREY, ls=":", lw=1)
        ax.plot(axis_values(line.x, profile.estimate), best, "o", color=RED, ms=5)
    label_axes(ax, f"break in {line.x.label}", "Q(B)")
