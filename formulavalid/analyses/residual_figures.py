"""Figures of the residuals and of a test's null distribution."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from formulavalid.inference.result import TestResult
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import BLUE, GREY, RED, label_axes, legend, scatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from formulavalid.analyses.results import Results


def draw_residuals(ax: "Axes", results: "Results") -> None:
    fit = results.fit
    scatter(ax, fit.solution.predictor, fit.pearson)
    ax.axhline(0, color=BLUE, lw=1)
    label_axes(ax, fit.problem.family.words.predictor, fit.problem.family.words.residual)


def draw_quantiles(ax: "Axes", results: "Results") -> None:
    resid = np.sort(results.fit.pearson)
    normal = special.ndtri((np.arange(len(resid)) + 0.5) / len(resid))
    scatter(ax, normal, resid)
    ax.plot(normal[[0, -1]], resid.mean() + resid.std() * normal[[0, -1]], color=BLUE, lw=1)
    label_axes(ax, "normal quantile", "residual")


def draw_null(ax: "Axes", test: TestResult) -> None:
    counts, edges = np.histogram(test.null_distribution, 40)
    bars = ax.stairs(counts, edges, fill=True, color=GREY, alpha=0.5)
    # A far-off value would squeeze the histogram to a sliver, so an arrow points to it.
    far = test.statistic > edges[-1] + 3 * (edges[-1] - edges[0]) or test.statistic < edges[
        0
    ] - 3 * (edges[-1] - edges[0])
    if far:
        right = test.statistic > edges[-1]
        (mark,) = ax.plot(
            edges[-1 if right else 0], counts.max() / 12, ">" if right else "<", color=RED, ms=9
        )
    else:
        mark = ax.axvline(test.statistic, color=RED, lw=1.8)
    legend(ax, [bars, mark], ["resamples", f"observed: {formats.number(test.statistic)}"])
    label_axes(ax, f"{test.name} statistic", "count")
