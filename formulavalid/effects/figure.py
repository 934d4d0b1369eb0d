"""A term's curve over the data, and other curves with bands."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.reporting.canvas import GREY, axis_values, label_axes, scatter, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_BINS, _MOST_SUBJECTS = 30, 300


def band(ax: "Axes", x: Array, frame: pd.DataFrame, index: int = 0, prefix: str = "") -> "Line2D":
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


def response_label(fitted: FittedTerm[Term]) -> str:
    model = fitted.model
    name = model.response.label
    if "exposure" in model.data.options:
        name = f"{name} / {model.data.column_name('exposure') or 'exposure'}"
    return fitted.fit.problem.family.predictor_label(name)


def is_sparse(fit: Fit) -> bool:
    """Small counts say little one by one, so figures average them in bins."""
    return fit.problem.family.is_sparse(fit.solution.weights)


def draw_data(
    ax: "Axes", fitted: FittedTerm[Term], rows: Array | slice = slice(None), colour: str = GREY
) -> None:
    """The adjusted response, as points or as a line per subject."""
    variable, solution = fitted.term.axes[0], fitted.fit.solution
    x = fitted.fit.problem.points[variable.key][rows]
    y = fitted.adjusted_response()[rows]
    weights = solution.weights[rows]
    if is_sparse(fitted.fit):
        edges = np.quantile(x, np.linspace(0, 1, min(_BINS, len(x) // 8 + 2))[1:-1])
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        # Only the residuals are weighted, or subjects with even odds would count the most.
        resid, counts = solution.resid[rows], np.bincount(bins)
        x, y = np.bincount(bins, x) / counts, np.bincount(bins, y - resid) / counts
        y += np.bincount(bins, weights * resid) / np.bincount(bins, weights)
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


def draw_curve(ax: "Axes", fitted: FittedTerm[Term], alpha: float, at: Array | None = None) -> None:
    variable = fitted.term.axes[0]
    x = fitted.grid() if at is None else at
    draw_data(ax, fitted)
    band(
        ax,
        axis_values(variable, x),
        fitted.band({variable.key: x}, alpha),
    )
    label_axes(ax, variable.label, response_label(fitted))
