"""Figures of a curve, its slope, and the differences between levels."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulavalid.design.term import Term
from formulavalid.effects.figure import band, draw_data, response_label
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.numerics.arrays import Array
from formulavalid.reporting.canvas import BLUE, GREY, axis_values, label_axes, legend, style
from formulavalid.terms.ps.fitted import FittedSmooth

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _frame_x(fitted: FittedTerm[Term], frame: pd.DataFrame) -> Array:
    x = fitted.term.axes[0]
    column = frame.iloc[:, list(frame.columns).index("estimate") - 1]
    return np.asarray(axis_values(x, x.from_user(column)))


def _levels(ax: "Axes", fitted: FittedSmooth, derivative: int, alpha: float) -> None:
    term, lines = fitted.term, []
    for code in range(term.levels):
        points = fitted.level_points(code)
        frame = fitted.bands(fitted.rows(points, derivative)[0], alpha, joint=False)
        lines.append(band(ax, axis_values(term.x, points[term.x.key]), frame, code))
    if term.by is not None:
        legend(ax, lines, fitted.levels, term.by.label)


def draw_smooth(ax: "Axes", fitted: FittedSmooth, alpha: float) -> None:
    term = fitted.term
    if term.by is None or term.levels > 12:
        draw_data(ax, fitted)
    else:
        for code in range(term.levels):
            draw_data(
                ax, fitted, fitted.fit.problem.points[term.by.key] == code, style(code)["color"]
            )
    _levels(ax, fitted, 0, alpha)
    label_axes(ax, term.x.label, response_label(fitted))


def draw_derivative(ax: "Axes", fitted: FittedSmooth, alpha: float) -> None:
    _levels(ax, fitted, 1, alpha)
    ax.axhline(0, color=GREY, lw=0.8)
    label_axes(ax, fitted.term.x.label, f"slope of {response_label(fitted)}")


def draw_difference(
    ax: "Axes", fitted: FittedSmooth, a: Hashable, b: Hashable, alpha: float
) -> None:
    frame = fitted.difference(a, b, None, alpha)
    x = _frame_x(fitted, frame)
    ax.fill_between(x, frame["lower"], frame["upper"], color=BLUE, alpha=0.2, lw=0)
    band(ax, x, frame, prefix="simultaneous_")
    ax.axhline(0, color=GREY, lw=0.8)
    label_axes(ax, fitted.term.x.label, f"{a} minus {b}")
