"""Checks of a model's assumptions, each with what follows from it."""

from functools import partial

import numpy as np
import pandas as pd

from formulavalid.analyses.residual_figures import draw_quantiles, draw_residuals, draw_series
from formulavalid.data.formula.variables import Number
from formulavalid.dependence.axes import axes_of
from formulavalid.dependence.description import (
    assumption,
    correlation_words,
    design_words,
    variance_words,
)
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.variance import FEWEST_RESIDUALS
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.observations import own_quantiles, shape_of, standardised_resid
from formulavalid.fitting.fit import Fit
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Heading, Note, Table

# A normal score, at the 0.1% level.
_PLAINLY = 3.1
_CHANGING, _TOO_WIDE = 0.05, 1.2
Check = tuple[str, str, str]


def _variance(errors: ErrorModel) -> Check:
    if words := variance_words(errors):
        return "equal variance", f"The variance {words}.", "Intervals and tests allow for that."
    if errors.request.cov_type != "auto" or errors.fit.problem.scale_is_known:
        return "equal variance", "not checked", "The options settle how it is treated."
    if errors.fit.df_resid < FEWEST_RESIDUALS:
        return "equal variance", "assumed", "There are too few rows to check it."
    return "equal variance", "no clear departure", "The variance is taken for equal."


def _normality(model: FittedModel) -> Check:
    skew, excess, differs = shape_of(standardised_resid(model))
    meaning = (
        "The errors are not normal, which mainly affects" if differs else "No marked departure."
    )
    if differs:
        follow = own_quantiles(model) is not None
        meaning += (
            f" intervals for new observations.{' These follow the residuals instead.' * follow}"
        )
    return "normal errors", f"skewness {skew:.2f}, excess kurtosis {excess:.2f}", meaning


def _independence(errors: ErrorModel) -> Check:
    request = errors.request
    if (survey := errors.fit.problem.survey) is not None:
        return "independence", design_words(survey), "Rows may be dependent within a PSU."
    if errors.rows.units is not None and request.cov_type in ("auto", "cluster"):
        meaning = "Rows may be dependent within a cluster; clusters must be independent."
        fit = errors.fit
        for axis in (own for own in axes_of(fit.problem)[0] if own.has_ties):
            if axis.tie_score(fit.pearson, 0) > _PLAINLY:
                meaning += (
                    f" But residuals at one {axis.label} are alike. If that is noise, add "
                    f"ranef({axis.label})."
                )
        return "independence", f"{errors.rows.count:,} clusters", meaning
    if words := correlation_words(errors):
        return "independence", f"The errors are {words}.", "Intervals and tests allow for that."
    if errors.fit.baseline is not None:
        return "independence", "assumed", "If one subject can have several events, use cluster=."
    if request.independent or request.cov_type != "auto":
        return "independence", "assumed", "The options say so."
    return (
        "independence",
        "no sign against it",
        "For repeated measures, use cluster= or ranef(); for a series, time=.",
    )


def _pearson_ratio(fit: Fit) -> float:
    return float(np.sum(fit.problem.sampling * fit.pearson**2)) / fit.df_resid


def _dispersion(fit: Fit) -> Check:
    if fit.problem.scale_bounds == (1, 1) and fit.problem.family.is_binary(fit.problem.y):
        return "dispersion", "fixed at 1", "A single yes or no cannot be overdispersed."
    pearson = _pearson_ratio(fit)
    if fit.problem.family.estimates_theta:
        meaning = fit.problem.family.parameters
    elif not fit.problem.scale_is_known:
        meaning = f"The dispersion is estimated as {formats.number(fit.scale, 3)}"
        meaning += (
            " (never below 1)" if fit.problem.family.is_discrete else ""
        ) + ", and the intervals allow for it."
    else:
        meaning = f"The dispersion is fixed at {fit.scale:g}."
        meaning += (
            " The data vary more than that, so the intervals are too narrow."
            if pearson > _TOO_WIDE * fit.scale
            else ""
        )
    return "dispersion", f"Pearson χ²/df = {formats.number(pearson, 3)}", meaning


def _changing(table: pd.DataFrame) -> str:
    terms = list(table.index[table["pvalue"] <= _CHANGING].drop("all terms", errors="ignore"))
    text = (
        f"For {formats.series(terms)}, the hazard ratio seems to change with time, so estimates "
        "are averages over the follow-up. A covariate can go in strata() instead, in bands if it "
        "is a number."
    )
    return text if terms else ""


def model_doubts(model: FittedModel) -> list[str]:
    """The failed checks that the model of the errors does not allow for."""
    fit = model.fit
    if fit.is_exact or fit.df_resid < 3:
        return []
    if fit.baseline is not None:
        return [*filter(None, [_changing(model.proportional_hazards)])]
    if model.errors.request.known_scale and _pearson_ratio(fit) > _TOO_WIDE * fit.scale:
        return [f"The data vary more than scale={fit.scale:g} allows, so intervals are too narrow."]
    return []


def _hazard_blocks(model: FittedModel) -> list[Element]:
    table, independence = model.proportional_hazards, _independence(model.errors)
    meaning = _changing(table) or "No term's hazard ratio clearly changes with time."
    labels = {"statistic": "χ²", "df": "df", "pvalue": "p"}
    tests = (
        [Table.of("Tests of proportional hazards", table, labels, {}, [meaning])]
        if len(table)
        else []
    )
    return [*tests, Note(f"Independence: {independence[1]}. {independence[2]}")]


def assumption_blocks(model: FittedModel, times: list[Number]) -> list[Element]:
    """Residuals are also drawn along each of the `times`."""
    fit, heading = model.fit, Heading("Assumptions")
    if fit.is_exact or fit.df_resid < 3:
        return [
            heading,
            Note("The fit leaves too little residual variation to check its assumptions."),
        ]
    if fit.baseline is not None:
        return [heading, *_hazard_blocks(model)]
    linear = fit.problem.family.is_normal
    checks = [
        *([_variance(model.errors), _normality(model)] if linear else [_dispersion(fit)]),
        _independence(model.errors),
    ]
    frame = pd.DataFrame(checks, columns=["assumption", "finding", "meaning"]).set_index(
        "assumption"
    )
    blocks: list[Element] = [
        heading,
        Note(f"The errors are taken to be {assumption(model.errors)}."),
        Table.of("Checks of the residuals", frame),
    ]
    if fit.problem.family.is_binary(fit.problem.y):
        return blocks  # Residuals of 0 and 1 only trace two curves.
    alt = "Scatter plot of the residuals against the fitted values."
    blocks.append(Figure("Residuals against the fit.", alt, partial(draw_residuals, fit=fit), HALF))
    for x in times:
        caption, draw = f"Residuals along {x.name}.", partial(draw_series, fit=fit, x=x)
        blocks.append(Figure(caption, f"Scatter plot of the residuals along {x.name}.", draw, HALF))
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
