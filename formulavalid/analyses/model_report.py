"""The report of one fitted model."""

from functools import partial
from typing import TYPE_CHECKING

from formulavalid.analyses.assumptions import assumption_blocks
from formulavalid.effects.figure import is_sparse
from formulavalid.effects.findings import Findings
from formulavalid.inference.result import Validation
from formulavalid.inference.section import resampling_note, test_blocks, test_methods
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Heading, Note, Table, Verdict, each
from formulavalid.reporting.document import Analysis
from formulavalid.terms.sections import section_of

if TYPE_CHECKING:
    from formulavalid.analyses.results import Results

_MOST_PARAMETERS = 200


def main_figure(found: Findings, alpha: float) -> Figure:
    section, problem = section_of(found), found.fit.problem
    caption = section.caption(found, alpha)
    shaped = [term for term in problem.terms if term.axes]
    if len(shaped) > 1 or problem.ordinary.covariates.codes:
        caption += " The other terms are held at their means, and the points adjusted to match."
    caption += " Points are averages in bins." * (
        len(found.term.axes) == 1 and is_sparse(found.fit)
    )
    alt = f"{found.results.model.endog_names} against {formats.series(found.variables)}. {caption}"
    return Figure(caption, alt, lambda ax: section.draw(ax, found, alpha))


def _term_blocks(found: Findings, validation: Validation | None, alpha: float) -> list[Element]:
    blocks = section_of(found).blocks(found, alpha)
    blocks += test_blocks(validation, found.term.label) if validation else []
    # Small figures go last, where they can stand side by side.
    blocks.sort(key=lambda block: isinstance(block, Figure) and block.small)
    return [*([main_figure(found, alpha)] if found.term.axes else []), *blocks]


def _model_blocks(results: "Results", alpha: float) -> list[Element]:
    fit, blocks = results.fit, list[Element]([Heading("Whole model")])
    if fit.problem.is_mixed:
        labels = {"variance": "variance", "sd": "s.d.", "lam": "λ = σ²/σ²ₐ", "edf": "edf"}
        note = (
            "edf counts the penalised part of a curve, and all the effects of a random term "
            "together."
        )
        cells = dict.fromkeys(labels, each(formats.number))
        blocks.append(
            Table.of("Variance components", results.variance_components, labels, cells, [note])
        )
    labels = {
        "estimate": "estimate",
        "se": "s.e.",
        "pvalue": "p",
        "lower": "lower",
        "upper": "upper",
    }
    notes = [
        f"Standard errors are {results.cov_type}."
        if fit.scale >= 0
        else "No degrees of freedom are left for standard errors."
    ]
    notes += [f"The first {_MOST_PARAMETERS} are shown."] * (len(results.params) > _MOST_PARAMETERS)
    cells = dict.fromkeys(("estimate", "se", "lower", "upper"), each(formats.number))
    caption = f"Parameters, with {formats.percent(1 - alpha)} intervals"
    blocks.append(
        Table.of(caption, results.tidy(alpha).head(_MOST_PARAMETERS), labels, cells, notes)
    )
    words = fit.problem.family.words
    labels = {
        "edf": "edf",
        "df_resid": "residual df",
        "scale": words.scale,
        "deviance": words.deviance,
        "rsquared": words.explained,
    }
    labels |= {} if fit.is_exact else {"aic": "AIC", "bic": "BIC"}
    glance = results.glance().set_index("nobs").rename_axis("rows")
    glance[["deviance", "scale"]] *= not fit.is_exact  # Rounding error is not a result.
    return [
        *blocks,
        Table.of(
            "Fit",
            glance,
            labels,
            {"rows": formats.column, "deviance": each(partial(formats.number, digits=6))},
        ),
    ]


def _estimation(results: "Results") -> list[str]:
    problem, options = results.fit.problem, results.model.data.options
    family, criterion = problem.family, "REML" if problem.reml else "maximum likelihood"
    if family.is_linear:
        how = f"by {criterion}" if problem.is_mixed else "by least squares"
    else:
        how = f"with the {family.title} family and {family.link.name} link, by "
        how += (
            f"iterating a working linear mixed model under {criterion}"
            if problem.is_mixed
            else "maximum likelihood"
        )
    given = formats.series(
        [
            f"the {option} in column {name}" if name[-1] != "=" else f"given {option}"
            for option, name in options.items()
        ]
    )
    return [
        f"The model {results.model.formula} was fitted to {results.nobs:,} rows "
        f"{how}{f', with {given}' * bool(given)}.",
        "Standard errors were "
        f"{results.cov_type.replace('(HC3)', '(HC3; MacKinnon and White 1985)')}."
        * (results.cov_type != "model-based"),
    ]


def model_analysis(results: "Results", validation: Validation | None) -> Analysis:
    """Without a `validation`, the fit alone."""
    model = results.model
    findings = results.findings
    alpha = validation.alpha if validation else 0.05
    untested = Note("The shape is not yet tested: call .summary() for the verdict.")
    body: list[Element] = [Verdict(validation.findings) if validation else untested]
    if model.response.event is not None:
        body.append(Note(f"The event is {model.endog_names} = {model.response.event}."))
    for found in findings:
        body += [Heading(found.term.label)] * (len(findings) > 1)
        body += _term_blocks(found, validation, alpha)
    body += _model_blocks(results, alpha) + assumption_blocks(results)
    first, errors = _estimation(results)
    methods = [first, *(section_of(found).methods(found) for found in findings), errors]
    methods += test_methods(validation) if validation else []
    note, seed = resampling_note(validation or ()), validation.seed if validation else None
    return analysis(
        model.formula,
        model.data.attrs,
        body,
        methods,
        model.data.describe_rows(),
        note,
        seed,
        results.warnings,
    )
