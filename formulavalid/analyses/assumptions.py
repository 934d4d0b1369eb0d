"""Checks of a model's assumptions, each with what follows from it."""

from functools import partial

import numpy as np
import pandas as pd

from formulavalid.analyses.residual_figures import draw_quantiles, draw_residuals
from formulavalid.dependence.error_model import PLAIN_Z, ErrorModel
from formulavalid.dependence.series import lag_correlation, series_order
from formulavalid.dependence.variance import PLAINLY
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.fit import Fit
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Heading, Note, Table

Check = tuple[str, str, str]


def _variance(model: FittedModel) -> Check:
    p, robust = model.errors.variance_pvalue, model.covariance.method is not None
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


def _independence(errors: ErrorModel) -> Check:
    fit = errors.fit
    if (units := errors.units) is not None:
        return (
            "independence",
            f"{units.max() + 1:,} clusters",
            "Rows may be dependent within a cluster; clusters must be independent.",
        )
    for term in (term for term in fit.problem.terms if len(term.axes) == 1):
        if errors.series(term) is not None:
            meaning = "The rows form a series. The deciding test allows for correlation."
            rho = errors.correlation(term)
            meaning += (
                " The curve and its band do not, and may follow the noise."
                if rho > 0.25 and bool(term.penalties)
                else ""
            )
            return "independence", f"lag-1 correlation {rho:.2f}", meaning
        if (order := series_order(fit.problem.points[term.axes[0].key])) is not None:
            resid = fit.pearson[order]
            rho = lag_correlation(resid)
            meaning = (
                "The errors are correlated, so the p-values are too small."
                if rho > PLAIN_Z / np.sqrt(len(resid))
                else "No clear departure."
            )
            return "independence", f"lag-1 correlation {rho:.2f}", meaning
    return "independence", "assumed", "For repeated measures, use cluster= or ranef()."


def _dispersion(fit: Fit) -> Check:
    pearson = float(fit.pearson @ fit.pearson) / fit.df_resid
    if not fit.problem.scale_is_known:
        meaning = f"The dispersion is estimated as {formats.number(fit.scale, 3)}"
        meaning += (
            " (never below 1)" if fit.problem.family.is_discrete else ""
        ) + ", and the intervals allow for it."
    else:
        meaning = f"The dispersion is fixed at {fit.scale:g}."
        meaning += (
            " The data vary more than that, so the intervals are too narrow."
            if pearson > 1.2 * fit.scale
            and np.any(fit.problem.y % 1 != 0) | (fit.problem.y.max() > 1)
            else ""
        )
    return "dispersion", f"Pearson χ²/df = {formats.number(pearson, 3)}", meaning


def assumption_blocks(model: FittedModel) -> list[Element]:
    fit, heading = model.fit, Heading("Assumptions")
    if fit.is_exact or fit.df_resid < 3:
        return [
            heading,
            Note("The fit leaves too little residual variation to check its assumptions."),
        ]
    linear = fit.problem.family.is_normal
    checks = [
        *([_variance(model), _normality(fit)] if linear else [_dispersion(fit)]),
        _independence(model.errors),
    ]
    frame = pd.DataFrame(checks, columns=["assumption", "finding", "meaning"]).set_index(
        "assumption"
    )
    blocks: list[Element] = [heading, Table.of("Checks of the residuals", frame)]
    if fit.problem.family.is_binary(fit.problem.y):
        return blocks  # Residuals of 0 and 1 only trace two curves.
    alt = "Scatter plot of the residuals against the fitted values."
    blocks.append(Figure("Residuals against the fit.", alt, partial(draw_residuals, fit=fit), HALF))
    if linear:
        alt = "Normal quantile plot of the residuals."
        blocks.append(
            Figure(
                "Residuals against normal quantiles.",
                alt,
                partial(draw_quantiles, fit=fit),
                HALF,
            )
        )
    return blocks
