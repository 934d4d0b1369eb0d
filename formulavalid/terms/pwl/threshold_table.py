"""The table that threshold papers print."""

from collections.abc import Sequence

import pandas as pd

from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.section import pvalue_cells
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Element, Table
from formulavalid.terms.pwl.findings import BrokenLineFindings, rise_words, sensible_rise
from formulavalid.terms.pwl.fitted import FittedLine

_LIMITS = ["estimate", "lower", "upper"]


def _effects(fitted: FittedLine, alpha: float) -> tuple[pd.DataFrame, str]:
    """Each segment's effect in the form that readers expect, and what that is."""
    findings, ratio, per = (
        BrokenLineFindings(fitted),
        fitted.fit.problem.family.ratio,
        sensible_rise(fitted),
    )
    if fitted.has_trend(fitted.x):
        table = findings.percent_change(alpha).rename(columns={"apc": "estimate"})
        return table, f"percent changes per {fitted.time_unit(fitted.x)}"
    if ratio:
        return findings.ratios(
            per, alpha
        ), f"{ratio.replace('ratio', 'ratios')} per {rise_words(fitted, per)}"
    table = fitted.wald(per * fitted.slope_contrasts, "estimate", alpha)
    return table, f"changes in {fitted.model.response.label} per {rise_words(fitted, per)}"


def threshold_table(fitted: FittedLine, alpha: float) -> list[Element]:
    """For a continuous line with one break, once it has been tested."""
    line, test = fitted.term, fitted.decisions.get(alpha)
    if test is None or line.has_jumps or line.count != 1 or not test.pvalue >= 0:
        return []
    try:
        single = _effects(fitted.with_fewer(0), alpha)[0]
    except Unidentified:
        return []
    (segments, what), at = _effects(fitted, alpha), line.place(line.breaks[0])
    place = BrokenLineFindings(fitted).breakpoint_table(alpha).iloc[0]
    below, above = ("before", "after") if fitted.is_time(line.x) else ("below", "above")
    rows = {
        "One straight line": single.iloc[0],
        f"Break in {line.x.label}": place[_LIMITS if line.estimated else _LIMITS[:1]],
        f"{below.capitalize()} {at}": segments.iloc[0],
        f"{above.capitalize()} {at}": segments.iloc[1],
        "Test against one line": pd.Series({"pvalue": test.pvalue}),
    }
    frame = pd.DataFrame(
        [own.reindex([*_LIMITS, "pvalue"]).tolist() for own in rows.values()],
        pd.Index(rows, name="model"),
        [*_LIMITS, "pvalue"],
    )

    if line.flat:
        frame.iloc[2 + (line.flat == "right"), 1:] = float("nan")

    def cells(values: Sequence[object]) -> list[str]:
        texts = [formats.number(own, 3) for own in values]
        return [texts[0], fitted.places()(values[1]), *texts[2:]]

    notes = [f"Effects are {what}."]
    if others := fitted.model.adjusted_for(line):
        notes[0] += f" They are adjusted for {formats.series(others)}."
    if line.flat:
        notes.append(f"The model holds the {line.flat} segment level.")
    if line.estimated:
        notes.append("The test allows for the search for the break.")
    if test.conclusion != "supported":
        notes.append("The data do not establish this break, so report the straight line.")
    return [
        Table.of(
            f"One line or two, with {formats.percent(1 - alpha)} intervals",
            frame,
            {"estimate": "estimate", "lower": "lower", "upper": "upper", "pvalue": "p"},
            dict.fromkeys(_LIMITS, cells)
            | {"pvalue": pvalue_cells([0, 0, 0, 0, test.n_resamples])},
            [" ".join(notes)],
        )
    ]
