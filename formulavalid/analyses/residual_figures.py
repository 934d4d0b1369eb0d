"""Figures of the residuals."""

import numpy as np
from scipy import special
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.variables import Number
from formulavalid.fitting.fit import Fit
from formulavalid.reporting.canvas import BLUE, axis_values, label_axes, scatter


def draw_residuals(ax: Axes, fit: Fit) -> None:
    scatter(ax, fit.solution.predictor, fit.pearson)
    ax.axhline(0, color=BLUE, lw=1)
    label_axes(ax, fit.problem.family.words.predictor, fit.problem.family.words.residual)


def draw_quantiles(ax: Axes, fit: Fit) -> None:
    resid = np.sort(fit.pearson)
    normal = special.ndtri((np.arange(len(resid)) + 0.5) / len(resid))
    scatter(ax, normal, resid)
    ax.plot(normal[[0, -1]], resid.mean() + resid.std() * normal[[0, -1]], color=BLUE, lw=1)
    label_axes(ax, "normal quantile", "residual")


def draw_series(ax: Axes, fit: Fit, x: Number) -> None:
    scatter(ax, axis_values(x, fit.problem.points[x.key]), fit.pearson)
    ax.axhline(0, color=BLUE, lw=1)
    label_axes(ax, x.name, fit.problem.family.words.residual)
