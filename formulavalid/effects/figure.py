"""A term's curve over the data, and other curves with bands."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.effects.findings import Findings
from formulavalid.fitting.problem import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.reporting.canvas import (
    BLUE,
    GREY,
    RED,
    axis_values,
    label_axes,
    legend,
    scatter,
    style,
)
from formulavalid.terms.poly.findings import PolynomialFindings
from formulavalid.terms.ps.findings import SmoothFindings
from formulavalid.terms.pwl.findings import BrokenLineFindings
from formulavalid.terms.pwl.profile import break_profiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS, _MOST_SUBJECTS = 30, 300


def band(ax: "Axes", x: Array, frame: pd.DataFrame, index: int = 0, prefix: str = "") -> Any:
    """A curve with its band; returns the line."""
    look = style(index)
    ax.fill_between(
        x,
        frame[f"{prefix}lower"],
        frame[f"{prefix}upper"],
        color=look["color"],
        alpha=0.2,
        lw=0,
        zorder=2,
    )
    return ax.plot(x, frame["estimate"], lw=1.8, zorder=3, **look)[0]


def response_label(found: Findings) -> str:
    model = found.results.model
    name = model.endog_names
    if "exposure" in model.data.options:
        name = f"{name} / {model.data.options['exposure'].rstrip('=')}"
    return found.fit.problem.family.link.applied_to(name)


def _frame_x(found: Findings, frame: pd.DataFrame) -> Array:
    x = found.term.axes[0]
    column = frame.iloc[:, list(frame.columns).index("estimate") - 1]
    return np.asarray(axis_values(x, x.from_user(column)))


def is_sparse(fit: Fit) -> bool:
    """Small counts say little one by one, so figures average them in bins."""
    return fit.problem.family.is_sparse(fit.solution.weights)


def _data(
    ax: "Axes", found: Findings, rows: Array | slice = slice(None), colour: str = GREY
) -> None:
    """The adjusted response, as points or as a line per subject."""
    variable, solution = found.term.axes[0], found.fit.solution
    x = found.fit.problem.points[variable.key][rows]
    y = found.adjusted_response()[rows]
    weights = solution.weights[rows]
    if is_sparse(found.fit):
        edges = np.quantile(x, np.linspace(0, 1, min(_BINS, len(x) // 8 + 2))[1:-1])
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        x = np.bincount(bins, x) / np.bincount(bins)
        y = np.bincount(bins, weights * y) / np.bincount(bins, weights)
    elif (subject := solution.design.subject) is not None and subject.levels <= _MOST_SUBJECTS:
        codes = subject.codes[rows]
        order = np.lexsort((x, codes))
        ends = np.flatnonzero(np.diff(codes[order])) + 1
        x, y = np.insert(x[order], ends, x[order][ends]), np.insert(y[order], ends, np.nan)
        ax.plot(
            axis_values(variable, x), y, lw=0.5, color=colour, alpha=0.3, zorder=1, rasterized=True
        )
        return
    scatter(ax, axis_values(variable, x), y, colour)


def draw_curve(ax: "Axes", found: Findings, alpha: float, at: Array | None = None) -> None:
    variable = found.term.axes[0]
    x = found.grid() if at is None else at
    _data(ax, found)
    band(
        ax,
        axis_values(variable, x),
        found.bands(found.contrasts({variable.key: x}), alpha, joint=False),
    )
    label_axes(ax, variable.label, response_label(found))


def draw_broken_line(ax: "Axes", found: BrokenLineFindings, alpha: float) -> None:
    line = found.term
    draw_curve(ax, found, alpha, np.union1d(found.grid(), line.breaks))
    for at in line.breaks:
        ax.axvline(axis_values(line.x, at), color=RED, lw=1, ls="--", zorder=2)
    for profile in break_profiles(found.fit, line, alpha):
        ax.axvspan(
            *axis_values(line.x, np.array([profile.lower, profile.upper])),
            color=RED,
            alpha=0.1,
            lw=0,
            zorder=0,
        )


def draw_polynomial(ax: "Axes", found: PolynomialFindings, alpha: float) -> None:
    """The chosen degree."""
    draw_curve(ax, found.lowered(found.tests.degree(alpha)), alpha)


def draw_degrees(ax: "Axes", found: PolynomialFindings) -> None:
    variable, (low, high) = found.term.x, found.grid(size=2)
    x = np.linspace(low, high + (high - low) / 4, 200)
    _data(ax, found)
    bottom, top = ax.get_ylim()
    degrees, lines = found.compared_degrees, []
    for i, degree in enumerate(degrees):
        own = found.lowered(degree)
        lines += ax.plot(
            axis_values(variable, x), own.estimate(own.contrasts({variable.key: x})), **style(i)
        )
    ax.axvspan(*axis_values(variable, x[[0, -1]].clip(high)), color=GREY, alpha=0.1, lw=0)
    ax.set_ylim(bottom - 0.5 * (top - bottom), top + 0.8 * (top - bottom))
    legend(ax, lines, [f"degree {degree}" for degree in degrees])
    label_axes(ax, variable.label, response_label(found))


def _levels(ax: "Axes", found: SmoothFindings, derivative: int, alpha: float) -> None:
    term, lines = found.term, []
    for code in range(term.levels):
        points = found.level_points(code)
        frame = found.bands(found.rows(points, derivative)[0], alpha, joint=False)
        lines.append(band(ax, axis_values(term.x, points[term.x.key]), frame, code))
    if term.by is not None:
        legend(ax, lines, found.levels, term.by.label)


def draw_smooth(ax: "Axes", found: SmoothFindings, alpha: float) -> None:
    term = found.term
    if term.by is None or term.levels > 12:
        _data(ax, found)
    else:
        for code in range(term.levels):
            _data(ax, found, found.fit.problem.points[term.by.key] == code, style(code)["color"])
    _levels(ax, found, 0, alpha)
    label_axes(ax, term.x.label, response_label(found))


def draw_derivative(ax: "Axes", found: SmoothFindings, alpha: float) -> None:
    _levels(ax, found, 1, alpha)
    ax.axhline(0, color=GREY, lw=0.8)
    label_axes(ax, found.term.x.label, f"slope of {response_label(found)}")


def draw_difference(ax: "Axes", found: SmoothFindings, a: Any, b: Any, alpha: float) -> None:
    frame = found.difference(a, b, alpha=alpha)
    x = _frame_x(found, frame)
    ax.fill_between(x, frame["lower"], frame["upper"], color=BLUE, alpha=0.2, lw=0)
    band(ax, x, frame, prefix="simultaneous_")
    ax.axhline(0, color=GREY, lw=0.8)
    label_axes(ax, found.term.x.label, f"{a} minus {b}")


def draw_profile(ax: "Axes", found: BrokenLineFindings, alpha: float) -> None:
    line, best = found.term, found.fit.deviance
    for i, profile in enumerate(break_profiles(found.fit, line, alpha)):
        x = axis_values(line.x, profile.positions)
        ax.plot(x, best + profile.excess, color=style(i)["color"])
        ax.plot(x[[0, -1]], [best + profile.limit] * 2, color=GREY, ls=":", lw=1)
        ax.plot(axis_values(line.x, profile.estimate), best, "o", color=RED, ms=5)
    label_axes(ax, f"break in {line.x.label}", "Q(B)")
