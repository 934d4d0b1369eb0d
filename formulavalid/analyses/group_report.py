"""The report of one formula in many groups."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from formulavalid.analyses.group_validation import GroupValidation, group_name, group_verdict
from formulavalid.analyses.model_report import main_figure, term_methods
from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import TRENDS, FittedTerm
from formulavalid.inference.multiplicity import method_name
from formulavalid.inference.section import pvalue_cells, resampling_note
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Heading, Note, Table, Verdict
from formulavalid.reporting.document import Analysis
from formulavalid.reporting.references import Method

_MOST_FIGURES = 24

type GroupTerms = Mapping[Hashable, Sequence[FittedTerm[Term]]]


def _figures(terms: GroupTerms, validation: GroupValidation) -> list[Element]:
    table = validation.table[validation.table["pvalue"].notna()]
    shown = table.iloc[
        np.sort(np.argsort(table["pvalue"].to_numpy(), kind="stable")[:_MOST_FIGURES])
    ]
    figures: list[Figure] = []
    for key, row in shown.iterrows():
        (fitted,) = (own for own in terms[key] if own.term.label == row["term"])
        figure = main_figure(fitted, validation.alpha)
        caption = f"{group_name(key)}: {row['conclusion']}"
        figures.append(
            replace(
                figure, caption=caption, alt=f"{group_name(key)}: {figure.alt}", size=(3.2, 2.4)
            )
        )
    note = (
        [Note(f"The {_MOST_FIGURES} smallest p-values of {len(table):,} are shown.", "small")]
        if len(table) > _MOST_FIGURES
        else []
    )
    return [Heading("Each group"), *note, *figures] if figures else []


def group_analysis(
    formula: str,
    by: str,
    terms: GroupTerms,
    validation: GroupValidation,
    rows: str,
    attrs: dict[str, str],
) -> Analysis:
    frame = validation.table
    tests = {"term": "term"} if frame["term"][frame["term"] != ""].nunique() > 1 else {}
    estimates = {"Estimates": dict(tests)}
    for name, caption in validation.captions.items():
        estimates.setdefault(caption, {})[name] = (
            name.replace("_", " ").replace("aapc", "AAPC").replace("apc", "APC")
        )
    if TRENDS in estimates:
        del estimates["Slopes"]
    tests |= {
        "nobs": "rows",
        "pvalue": "p",
        "pvalue_adjusted": "adjusted p",
        "supported": "supported",
    }
    every = [test for own in validation.validations.values() for test in own]
    notes = (
        ["With several breaks, p tests the last one."] if any(t.about_last for t in every) else []
    )
    notes += [f"{group_name(key)}: {note}" for key, note in frame["note"].items() if note]
    cells = {"pvalue": pvalue_cells(frame["n_resamples"])}
    tables = [Table.of("Tests", frame, tests, cells, notes, np.flatnonzero(frame["supported"]))]
    tables += [Table.of(caption, frame, labels) for caption, labels in estimates.items() if labels]
    methods = [Method(f"The model {formula} was fitted separately for each {by}.")]
    if (first := next(iter(terms), None)) is not None:
        methods += term_methods(terms[first])
        methods.append(
            Method(
                "Each group's shape was tested under a model of its own errors, which allowed for "
                "unequal variance and correlation where the data showed them."
                if terms[first] and terms[first][0].errors.request.cov_type == "auto"
                else ""
            )
        )
    adjustment = method_name(validation.method)
    methods.append(Method(f"P-values were adjusted across groups by the {adjustment} method."))
    body = [
        Verdict(group_verdict(validation)),
        tables[0],
        *tables[1:],
        *_figures(terms, validation),
    ]
    note = resampling_note(every)
    return analysis(f"{formula}, by {by}", attrs, body, methods, rows, note, validation.seed)
