"""Figures of a curve's slope, and of the differences between levels."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.design.term import Term
from formulavalid.effects.figure import along_x, band, draw_levels, response_label
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.numerics.arrays import Array
from formulavalid.reporting.canvas import BLUE, GREY, axis_values, label_axes
from formulavalid.terms.ps.fitted import FittedSmooth


def _frame_x(fitted: FittedTerm[Term], frame: pd.DataFrame) -> Array:
    x = fitted.term.axes[0]
    column = frame.iloc[:, list(frame.columns).index("estimate") - 1]
    return np.asarray(axis_values(x, x.from_user(column)))


def draw_derivative(ax: Axes, fitted: FittedSmooth, alpha: float) -> None:
    draw_levels(
        ax, fitted, lambda points: fitted.bands(fitted.rows(points, 1)[0], alpha, joint=False)
    )
    ax.axhline(0, color=GREY, lw=0.8)
    label_axes(ax, fitted.x.name, f"slope of {response_label(fitted)}")
    along_x(ax, fitted, fitted.x)


def draw_difference(ax: Axes, fitted: FittedSmooth, a: Hashable, b: Hashable, alpha: float) -> None:
    frame = fitted.difference(a, b, None, alpha)
    x = _frame_x(fitted, frame)
    ax.fill_between(x, frame["lower"], frame["upper"], color=BLUE, alpha=0.2, lw=0)
    band(ax, x, frame, prefix="simultaneous_")
    ax.axhline(0, color=GREY, lw=0.8)
    label_axes(ax, fitted.x.name, f"{a} minus {b}")
    along_x(ax, fitted, fitted.x)
