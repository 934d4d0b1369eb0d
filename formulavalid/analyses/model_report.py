"""The report of one fitted model."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulavalid.analyses.assumptions import assumption_blocks
from formulavalid.dependence.description import cov_type_words, error_method
from formulavalid.design.random import absorbed_term
from formulavalid.design.term import Term
from formulavalid.effects.figure import is_sparse
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.families.response import event_words
from formulavalid.fitting.criteria import incomparable
from formulavalid.fitting.problem import Problem
from formulavalid.inference.section import resampling_note, test_blocks, test_methods
from formulavalid.inference.validation import Validation
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Heading, Note, Table, Verdict, each
from formulavalid.reporting.document import Analysis
from formulavalid.reporting.references import Method, Reference
from formulavalid.terms.registry import kind_of

_MOST_PARAMETERS = 200
_NOT_IN_COX = ("df_resid", "scale", "rsquared")


class Tables(NamedTuple):
    """The whole model's numbers, as `Results` gives them."""

    parameters: pd.DataFrame
    glance: pd.DataFrame
    variance_components: pd.DataFrame | None


def main_figure(fitted: FittedTerm[Term], alpha: float) -> Figure:
    section, problem = kind_of(fitted.term).section, fitted.fit.problem
    caption = section.caption(fitted, alpha)
    shaped = [term for term in problem.terms if term.axes and not term.is_part]
    if len(shaped) > 1 or problem.ordinary.covariates.codes:
        caption += " The other terms are held at their means, and the points adjusted to match."
    caption += (
        " Points are averages in bins."
        if len(fitted.term.axes) == 1 and is_sparse(fitted.fit)
        else ""
    )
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


def _model_blocks(model: FittedModel, tables: Tables, alpha: float) -> list[Element]:
    fit, blocks = model.fit, list[Element]([Heading("Whole model")])
    if tables.variance_components is not None:
        labels = {"variance": "variance", "sd": "s.d.", "lam": "λ = σ²/σ²ₐ", "edf": "edf"}
        note = (
            "edf counts the penalised part of a curve, and all the effects of a random term "
            "together."
        )
        cells = dict.fromkeys(labels, each(formats.number))
        blocks.append(
            Table.of("Variance components", tables.variance_components, labels, cells, [note])
        )
    labels = {
        "estimate": "estimate",
        "se": "s.e.",
        "pvalue": "p",
        "lower": "lower",
        "upper": "upper",
    }
    notes = [
        f"Standard errors are {cov_type_words(model.errors)}."
        if fit.scale >= 0
        else "No degrees of freedom are left for standard errors."
    ]
    notes += (
        [f"The first {_MOST_PARAMETERS} are shown."]
        if len(tables.parameters) > _MOST_PARAMETERS
        else []
    )
    cells = dict.fromkeys(("estimate", "se", "lower", "upper"), each(formats.number))
    caption = f"Parameters, with {formats.percent(1 - alpha)} intervals"
    blocks.append(Table.of(caption, tables.parameters.head(_MOST_PARAMETERS), labels, cells, notes))
    words = fit.problem.family.words
    labels = {
        "edf": "edf",
        "df_resid": "residual df",
        "scale": words.scale,
        "deviance": words.deviance,
        "rsquared": words.explained,
    }
    reason = incomparable(fit)
    if not reason and (model.errors.estimates.correlated or fit.problem.clusters is not None):
        reason = "An AIC would take the rows for independent, so none is shown."
    labels |= {} if fit.is_exact or reason else {"aic": "AIC", "bic": "BIC"}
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
    if problem.family.is_linear:
        return variances if problem.is_mixed else "least squares"
    if problem.is_mixed:
        return f"penalised likelihood, with variances by {variances} in its working linear model"
    return "maximum likelihood"


def _estimation(model: FittedModel) -> Method:
    problem, data = model.fit.problem, model.data
    how = problem.family.estimation(_criterion(problem))
    names = {option.replace("_", " "): data.column_name(option) for option in data.options}
    given = [f"the {k} in column {name}" if name else f"given {k}" for k, name in names.items()]
    how += f", with {formats.series(given)}" if given else ""
    text = f"The model {model.specification.formula} was fitted to {len(problem.y):,} rows {how}."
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
    if event := event_words(model.data, model.response):
        body.append(Note(event))
    for fitted in terms:
        if len(terms) > 1:
            body.append(Heading(fitted.term.label))
        body += _term_blocks(fitted, validation, alpha)
    body += _model_blocks(model, tables, alpha) + assumption_blocks(model)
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
