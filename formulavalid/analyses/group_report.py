"""The report of one formula in many groups."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from formulavalid.analyses.model_report import main_figure
from formulavalid.inference.multiplicity import method_name
from formulavalid.inference.section import pvalue_cells, resampling_note, test_methods
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Heading, Note, Table, Verdict
from formulavalid.reporting.document import Analysis
from formulavalid.terms.sections import section_of

if TYPE_CHECKING:
    from formulavalid.analyses.group_validation import GroupValidation
    from formulavalid.analyses.groups import GroupResults

_MOST_FIGURES, _MOST_NAMED = 24, 8


def _name(key: Any) -> str:
    return ", ".join(map(formats.label, key)) if isinstance(key, tuple) else formats.label(key)


def verdict(validation: "GroupValidation") -> list[str]:
    table, paragraphs = validation.table, []
    for term, own in table[table["pvalue"].notna()].groupby("term", sort=False):
        found = [_name(key) for key in own.index[own["supported"]]]
        names = formats.series(
            found[:_MOST_NAMED]
            + [f"{len(found) - _MOST_NAMED:,} more"] * (len(found) > _MOST_NAMED)
        )
        rest = " In the others the simpler shape is not rejected, which does not prove it." * (
            0 < len(found) < len(own)
        )
        paragraphs.append(
            f"After the {method_name(validation.method)} adjustment, the data support the "
            f"shape of {term} in "
            f"{len(found):,} of "
            f"{formats.plural(len(own), 'group')}{f': {names}' * bool(found)}.{rest}"
        )
    if untested := table.index[table["pvalue"].isna()].nunique():
        paragraphs.append(
            f"{formats.plural(untested, 'group')} could not be fitted or tested; the table "
            "says why."
        )
    return paragraphs


def _figures(groups: "GroupResults", validation: "GroupValidation") -> list[Element]:
    table = validation.table[validation.table["pvalue"].notna()]
    shown = table.iloc[
        np.sort(np.argsort(table["pvalue"].to_numpy(), kind="stable")[:_MOST_FIGURES])
    ]
    figures: list[Figure] = []
    for key, row in shown.iterrows():
        figure = main_figure(groups[key].term(row["term"]), validation.alpha)
        caption = f"{_name(key)}: {'supported' if row['supported'] else 'not supported'}"
        figures.append(
            replace(figure, caption=caption, alt=f"{_name(key)}: {figure.alt}", size=(3.2, 2.4))
        )
    note = [
        Note(f"The {_MOST_FIGURES} smallest p-values of {len(table):,} are shown.", "small")
    ] * (len(table) > _MOST_FIGURES)
    return [Heading("Each group"), *note, *figures] if figures else []


def group_analysis(groups: "GroupResults", validation: "GroupValidation") -> Analysis:
    frame = validation.table
    tests = {"term": "term"} if frame["term"][frame["term"] != ""].nunique() > 1 else {}
    estimates = tests | {name: name.replace("_", " ") for name in frame.columns[2:-5]}
    tests |= {
        "nobs": "rows",
        "pvalue": "p",
        "pvalue_adjusted": "adjusted p",
        "supported": "supported",
    }
    notes = ["With several breaks, p tests the last one."] * ("break_2" in frame)
    notes += [f"{_name(key)}: {note}" for key, note in frame["note"].items() if note]
    cells = {"pvalue": pvalue_cells(frame["n_resamples"])}
    tables = [Table.of("Tests", frame, tests, cells, notes, np.flatnonzero(frame["supported"]))]
    for caption, own in (("Estimates", False), ("Slopes", True)):
        if labels := {k: v for k, v in estimates.items() if k.startswith("slope") == own}:
            tables.append(Table.of(caption, frame, labels))
    by, first = formats.series(groups.by), next(iter(groups), None)
    methods = [f"The model {groups.formula} was fitted to each group of {by} apart."]
    if first is not None:
        methods += [
            f"In group {_name(first)}, for example:",
            *(section_of(f).methods(f) for f in groups[first].findings),
            *test_methods(validation[first]),
        ]
    methods.append(
        f"P-values were adjusted across groups by the {method_name(validation.method)} method."
    )
    used = sum(fit.nobs for fit in groups.values())
    rows = f"{used:,} of {groups.total:,} rows used, in {formats.plural(len(groups), 'group')}"
    rows += f"; {groups.unassigned:,} lack a value of {by}" * bool(groups.unassigned) + "."
    note = resampling_note(test for own in validation.validations.values() for test in own)
    body = [Verdict(verdict(validation)), tables[0], *_figures(groups, validation), *tables[1:]]
    return analysis(
        f"{groups.formula}, by {by}", groups.attrs, body, methods, rows, note, validation.seed
    )
