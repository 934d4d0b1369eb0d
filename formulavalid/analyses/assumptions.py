"""Checks of a model's assumptions, each with what follows from it."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulavalid.analyses.residual_figures import draw_quantiles, draw_residuals
from formulavalid.dependence.series import (
    lag_correlation,
    serial_correlation,
    series_order,
    term_series,
)
from formulavalid.dependence.variance import PLAINLY, variance_pvalue
from formulavalid.fitting.problem import Fit
from formulavalid.inference.null_model import independent_units
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Heading, Note, Table

if TYPE_CHECKING:
    from formulavalid.analyses.results import Results

Check = tuple[str, str, str]


def _variance(results: "Results") -> Check:
    p, robust = variance_pvalue(results.fit), results.cov_type != "model-based"
    if np.isnan(p):
        return "equal variance", "assumed", "There are too few rows to check it."
    if p >= PLAINLY:
        return "equal variance", formats.p_equals(p), "No clear departure."
    rest = (
        "and so do the intervals"
        if robust
        else "but model-based intervals do not; weights or a log may help"
    )
    return (
        "equal variance",
        formats.p_equals(p),
        f"The variance is unequal. The deciding tests allow for it, {rest}.",
    )


def _normality(fit: Fit) -> Check:
    standard = (fit.pearson - fit.pearson.mean()) / fit.pearson.std()
    squares = standard * standard
    skew, kurtosis = squares @ standard / len(squares), squares @ squares / len(squares)
    jarque_bera = len(squares) / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
    matters = np.exp(-jarque_bera / 2) < PLAINLY and (abs(skew) > 0.5 or abs(kurtosis - 3) > 1)
    meaning = (
        "The errors are not normal, which mainly affects intervals for new observations."
        if matters
        else "No marked departure."
    )
    return "normal errors", f"skewness {skew:.2f}, excess kurtosis {kurtosis - 3:.2f}", meaning


def _independence(fit: Fit) -> Check:
    if (units := independent_units(fit)[0]) is not None:
        return (
            "independence",
            f"{units.max() + 1:,} clusters",
            "Rows may be dependent within a cluster; clusters must be independent.",
        )
    for term in (term for term in fit.problem.terms if len(term.axes) == 1):
        if term_series(fit, term) is not None:
            meaning = "The rows form a series. The deciding test allows for correlation."
            rho = serial_correlation(fit, term)
            meaning += " The curve and its band do not, and may follow the noise." * (
                rho > 0.25 and bool(term.penalties)
            )
            return "independence", f"lag-1 correlation {rho:.2f}", meaning
        if (order := series_order(fit.problem.points[term.axes[0].key])) is not None:
            resid = fit.pearson[order]
            rho = lag_correlation(resid)
            meaning = (
                "The errors are correlated, so the p-values are too small."
                if rho > 2.3 / np.sqrt(len(resid))
                else "No clear departure."
            )
            return "independence", f"lag-1 correlation {rho:.2f}", meaning
    return "independence", "assumed", "For repeated measures, use cluster= or ranef()."


def _dispersion(fit: Fit) -> Check:
    pearson = float(fit.pearson @ fit.pearson) / fit.df_resid
    if not fit.problem.scale_is_known:
        meaning = f"The dispersion is estimated as {formats.number(fit.scale, 3)}"
        meaning += (
            " (never below 1)" * fit.problem.family.is_discrete
            + ", and the intervals allow for it."
        )
    else:
        meaning = f"The dispersion is fixed at {fit.scale:g}."
        meaning += " The data vary more than that, so the intervals are too narrow." * bool(
            pearson > 1.2 * fit.scale and np.any(fit.problem.y % 1 != 0) | (fit.problem.y.max() > 1)
        )
    return "dispersion", f"Pearson χ²/df = {formats.number(pearson, 3)}", meaning


def assumption_blocks(results: "Results") -> list[Element]:
    fit, heading = results.fit, Heading("Assumptions")
    if fit.is_exact or fit.df_resid < 3:
        return [
            heading,
            Note("The fit leaves too little residual variation to check its assumptions."),
        ]
    linear = fit.problem.family.is_normal
    checks = [
        *([_variance(results), _normality(fit)] if linear else [_dispersion(fit)]),
        _independence(fit),
    ]
    frame = pd.DataFrame(checks, columns=["assumption", "finding", "meaning"]).set_index(
        "assumption"
    )
    blocks: list[Element] = [heading, Table.of("Checks of the residuals", frame)]
    if fit.problem.family.is_binary(fit.problem.y):
        return blocks  # Residuals of 0 and 1 only trace two curves.
    alt = "Scatter plot of the residuals against the fitted values."
    blocks.append(
        Figure("Residuals against the fit.", alt, partial(draw_residuals, results=results), HALF)
    )
    if linear:
        alt = "Normal quantile plot of the residuals."
        blocks.append(
            Figure(
                "Residuals against normal quantiles.",
                alt,
                partial(draw_quantiles, results=results),
                HALF,
            )
        )
    return blocks
