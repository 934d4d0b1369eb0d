"""The report of one fitted model."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulavalid.analyses.assumptions import assumption_blocks, model_doubts
from formulavalid.dependence.description import cov_type_words, error_method
from formulavalid.design.random import absorbed_term
from formulavalid.design.term import Term
from formulavalid.effects.figure import AVERAGE_ROW, is_drawn, is_sparse
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.effects.section import with_ratios
from formulavalid.families.response import event_words
from formulavalid.fitting.criteria import incomparable
from formulavalid.fitting.problem import Problem
from formulavalid.inference.section import (
    disagreements,
    dof_note,
    resampling_blocks,
    resampling_note,
    test_blocks,
    test_methods,
)
from formulavalid.inference.validation import Validation
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Heading, Note, Table, Verdict, each
from formulavalid.reporting.document import Analysis
from formulavalid.reporting.references import Method, Reference
from formulavalid.terms.registry import kind_of

_MOST_PARAMETERS = 200
_OPTIONS = {
    "weights": "inverse-variance weights",
    "cluster": "the clusters",
    "exposure": "the exposure",
    "offset": "the offset",
    "trials": "the number of trials",
    "time": "the time",
    "sampling_weights": "sampling weights",
    "strata": "the sampling strata",
    "freq_weights": "each row's frequency",
}
_NOT_IN_COX = ("df_resid", "scale", "rsquared")


class Tables(NamedTuple):
    """The whole model's numbers, as `Results` gives them."""

    parameters: pd.DataFrame
    contrasts: Array
    glance: pd.DataFrame
    variance_components: pd.DataFrame | None


def main_figure(fitted: FittedTerm[Term], alpha: float) -> Figure:
    section, is_curve = kind_of(fitted.term).section, len(fitted.term.axes) == 1
    caption = section.caption(fitted, alpha)
    if others := fitted.model.adjusted_for(fitted.term):
        caption += f" Adjusted for {formats.series(others)}: other terms are at their average"
        caption += ", and their effects are taken out of the points." if is_curve else "."
    if fitted.fit.problem.is_integrated:
        caption += " The curve is that of a typical subject, and not the average over subjects."
    if fitted.fit.baseline:
        caption += f" {AVERAGE_ROW}"
    if isinstance(fitted, FittedCurve) and (beyond := int(np.sum(~is_drawn(fitted)))):
        caption += f" Figures stop short of {formats.plural(beyond, 'far-out row')}."
    if is_curve and is_sparse(fitted.fit):
        caption += " Points are averages in bins."
    if is_curve:
        caption += f" Ticks show where {fitted.term.axes[0].name} was observed."
    alt = f"{fitted.model.response.label} against {formats.series(fitted.variables)}. {caption}"
    return Figure(caption, alt, lambda ax: section.draw(ax, fitted, alpha))


def _term_blocks(
    fitted: FittedTerm[Term], validation: Validation | None, alpha: float
) -> list[Element]:
    blocks = kind_of(fitted.term).section.blocks(fitted, alpha)
    blocks += test_blocks(validation.results, fitted.term.label, alpha) if validation else []
    # Small figures go last, where they can stand side by side.
    blocks.sort(key=lambda block: isinstance(block, Figure) and block.small)
    return [*([main_figure(fitted, alpha)] if fitted.term.axes else []), *blocks]


def _parameters(
    model: FittedModel, tables: Tables, left_out: list[str], alpha: float
) -> list[Element]:
    problem, level = model.fit.problem, formats.percent(1 - alpha)
    kept = ~tables.parameters.index.isin(left_out)
    table = tables.parameters[kept]
    if table.empty:
        return []
    labels = {"estimate": "estimate", "se": "s.e.", "lower": "lower", "upper": "upper"}
    notes = [
        f"Standard errors are {cov_type_words(model.errors)}."
        if model.fit.scale >= 0
        else "No degrees of freedom are left for standard errors."
    ]
    notes += filter(None, [dof_note(model.covariance, tables.contrasts[kept][:_MOST_PARAMETERS])])
    if ratio := problem.family.ratio:
        ordinary = table.index.isin(problem.ordinary.covariates.names) & (
            table.index != "Intercept"
        )
        table = with_ratios(table)
        table["ratio"] = table["ratio"].where(ordinary, None)
        labels |= {"ratio": ratio} if ordinary.any() else {}
        notes.append(f"Estimates and their limits are on the {problem.family.link.name} scale.")
    if references := problem.ordinary.covariates.reference_levels:
        levels = (f"{name} = {formats.label(own)}" for name, own in references.items())
        notes.append(f"Reference levels: {'; '.join(levels)}.")
    if len(table) > _MOST_PARAMETERS:
        notes.append(f"The first {_MOST_PARAMETERS} are shown.")
    cells = dict.fromkeys(labels, each(formats.number))
    caption, shown = f"Parameters, with {level} intervals", table.head(_MOST_PARAMETERS)
    return [Table.of(caption, shown, labels | {"pvalue": "p"}, cells, [" ".join(notes)])]


def _model_blocks(
    model: FittedModel, terms: Sequence[FittedTerm[Term]], tables: Tables, alpha: float
) -> list[Element]:
    fit, obscure = model.fit, [name for own in terms for name in own.obscure_parameters]
    notes = filter(None, (own.whole_model_note(alpha) for own in terms))
    blocks = [
        Heading("Whole model"),
        *map(Note, notes),
        *_parameters(model, tables, obscure, alpha),
    ]
    if tables.variance_components is not None:
        labels = {"variance": "variance", "sd": "s.d.", "lam": "λ = σ²/variance"}
        labels |= {} if fit.problem.family.is_linear else {"lam": "λ"}
        cells = dict.fromkeys(labels, each(formats.number))
        # A dispersion is not a variance on the scale of the others.
        shown = tables.variance_components[: None if fit.problem.family.is_linear else -1]
        blocks.append(Table.of("Variance components", shown, labels, cells))
    words = fit.problem.family.words
    labels = {
        "edf": "total edf",
        "df_resid": "residual df",
        "scale": words.scale,
        "deviance": words.deviance,
        "rsquared": words.explained,
    }
    reason = incomparable(fit)
    if not reason and (model.errors.estimates.correlated or fit.problem.clusters is not None):
        reason = "An AIC would take the rows for independent, so none is shown."
    labels |= {} if fit.is_exact or reason else {"aic": "AIC", "bic": "BIC"}
    if fit.problem.survey is not None:  # The design's degrees of freedom are the ones that count.
        del labels["df_resid"]
    if fit.baseline is not None:
        labels = {"events": "events"} | {k: v for k, v in labels.items() if k not in _NOT_IN_COX}
    glance = tables.glance.set_index("nobs").rename_axis("rows")
    glance["events"] = np.count_nonzero(fit.problem.y)
    glance[["deviance", "scale"]] *= not fit.is_exact  # Rounding error is not a result.
    return [
        *blocks,
        Table.of(
            "Fit",
            glance,
            labels,
            {"rows": formats.column, "deviance": each(partial(formats.number, digits=6))},
            [fit.problem.family.parameters, reason],
        ),
    ]


def _criterion(problem: Problem) -> str:
    """What the fit optimised."""
    if problem.is_integrated:
        subjects = absorbed_term(problem.terms)
        method = (
            "Laplace's approximation" if subjects and subjects.slopes else "adaptive quadrature"
        )
        return f"maximum likelihood, with the subjects' effects integrated out by {method}"
    variances = "REML" if problem.reml else "maximum likelihood"
    weighted = "weighted " * (problem.survey is not None)
    if problem.family.is_linear:
        return weighted + (variances if problem.is_mixed else "least squares")
    likelihood = weighted + ("partial likelihood" if problem.family.has_baseline else "likelihood")
    if problem.is_mixed:
        return f"penalised {likelihood}, with the penalties' weights by approximate {variances}"
    return f"maximum {likelihood}"


def _estimation(model: FittedModel) -> Method:
    problem, data = model.fit.problem, model.data
    how = problem.family.estimation(_criterion(problem))
    rows = f"{len(problem.y):,} rows"
    rows += f" with {np.count_nonzero(problem.y):,} events" * problem.is_survival
    text = f"The model {model.specification.formula} was fitted to {rows} {how}."
    if data.dropped:
        reasons = (f"{reason} ({count:,})" for reason, count in data.dropped.items())
        text += f" Rows were left out for these reasons: {'; '.join(reasons)}."
        if problem.survey is not None:
            text += " The others were analysed as a domain, with the whole sample's design."
    given = [
        f"the column {name} as {_OPTIONS[option]}"
        if (name := data.column_name(option))
        else f"given values as {_OPTIONS[option]}"
        for option in data.options
    ]
    text += f" It used {formats.series(given)}." if given else ""
    if problem.family.has_baseline:
        text += " Proportional hazards were tested as by Grambsch and Therneau (1994)."
        return Method(text, (Reference.EFRON, Reference.GRAMBSCH))
    return Method(f"{text} {problem.family.parameters}".strip())


def term_methods(terms: Sequence[FittedTerm[Term]]) -> list[Method]:
    return [kind_of(fitted.term).section.methods(fitted) for fitted in terms]


def model_analysis(
    model: FittedModel,
    terms: Sequence[FittedTerm[Term]],
    tables: Tables,
    validation: Validation | None,
    warnings: Sequence[str],
) -> Analysis:
    """Without a `validation`, the fit alone."""
    alpha = validation.alpha if validation else 0.05
    untested = Note("The shape is not yet tested: call .summary() for the verdict.")
    body: list[Element] = [Verdict(validation.findings) if validation else untested]
    doubts = [text for fitted in terms for text in fitted.doubts()] + model_doubts(model)
    body += [Note(text, "warning") for text in doubts]
    body += disagreements(validation.results, alpha) if validation else []
    if event := event_words(model.data, model.response):
        body.append(Note(event))
    for fitted in terms:
        if len(terms) > 1:
            body.append(Heading(fitted.term.label))
        body += _term_blocks(fitted, validation, alpha)
    times = {x.key: x for own in terms for x in own.term.axes if own.is_time(x)}
    body += _model_blocks(model, terms, tables, alpha) + assumption_blocks(model, [*times.values()])
    body += resampling_blocks(validation.results) if validation else []
    methods = [_estimation(model), *term_methods(terms), error_method(model.errors)]
    methods += test_methods(validation or ())
    return analysis(
        model.specification.formula,
        model.data.attrs,
        body,
        methods,
        model.data.describe_rows(),
        resampling_note(validation or ()),
        validation.seed if validation else None,
        warnings,
    )
