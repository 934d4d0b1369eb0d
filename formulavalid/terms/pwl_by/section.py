"""The report of `pwl(x, by=g)`."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice

import pandas as pd

from formulavalid.effects.curve_findings import INTERVAL
from formulavalid.effects.section import ratios
from formulavalid.errors import FormulaValidError
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Element, Table
from formulavalid.reporting.references import Method
from formulavalid.terms.kind import Section
from formulavalid.terms.pwl.section import line_method, ratio_table
from formulavalid.terms.pwl_by.figures import draw_lines
from formulavalid.terms.pwl_by.findings import LinesByFindings
from formulavalid.terms.pwl_by.fitted import FittedLines

_MOST_PAIRS = 10


def _caption(fitted: FittedLines, alpha: float) -> str:
    return (
        f"The broken line in {fitted.x.label} for each {fitted.term.by.label}, with its "
        f"{formats.percent(1 - alpha)} band. Dashed lines mark the breaks that are identified."
    )


def _pairs(fitted: FittedLines, alpha: float) -> list[Element]:
    findings, gaps, trends = LinesByFindings(fitted), {}, {}
    for a, b in islice(combinations(fitted.levels, 2), _MOST_PAIRS):
        with suppress(FormulaValidError):
            lines = (fitted.lines[fitted.code(level)] for level in (a, b))
            if all(own.identified for line in lines for own in line.profiles(alpha)):
                gaps[f"{a} − {b}"] = findings.break_difference(a, b, alpha)
        with suppress(FormulaValidError):
            if fitted.has_trend(fitted.x):
                trends[f"{a} − {b}"] = findings.aapc_difference(a, b, alpha=alpha).to_frame().T
    notes = ["Each pair is judged on its own." * (len(fitted.levels) > 2)]
    labels, tables = {"estimate": "difference", **INTERVAL, "pvalue": "p"}, list[Element]()
    if gaps:
        caption = "Differences between the breaks" + ", in days" * (fitted.x.kind != "number")
        caption += f" in {fitted.x.label}" * bool(fitted.x.log_unit)
        tables.append(Table.of(caption, pd.concat(gaps, names=["pair"]), labels, notes=notes))
    if trends:
        frame = pd.concat(trends, names=["pair"]).droplevel(1)
        caption = "Differences between the average percent changes, in points"
        tables.append(Table.of(caption, frame, labels, notes=notes))
    return tables


def _blocks(fitted: FittedLines, alpha: float) -> list[Element]:
    findings, places = LinesByFindings(fitted), fitted.place_cells()
    level, blocks = formats.percent(1 - alpha), list[Element]()
    if any(own.term.estimated for own in fitted.lines):
        labels = {"estimate": "estimate", **INTERVAL, "identified": "identified"}
        cells = dict.fromkeys(("estimate", *INTERVAL), places)
        blocks.append(
            Table.of(
                f"Breaks, with {level} intervals", findings.breakpoint_table(alpha), labels, cells
            )
        )
    ends, cells = {"start": "from", "end": "to"}, {"start": places, "end": places}
    labels = ends | {"nobs": "rows", "slope": "slope", "se": "s.e.", **INTERVAL, "pvalue": "p"}
    note = f"Slopes are per {fitted.x.unit}. p tests a segment's own slope against zero."
    blocks.append(
        Table.of(
            f"Segments, with {level} intervals",
            findings.segment_table(alpha),
            labels,
            cells,
            [note],
        )
    )
    if fitted.has_trend(fitted.x):
        labels = ends | {"apc": "APC, %", **INTERVAL}
        caption = f"Percent change (APC) per {fitted.time_unit(fitted.x)}"
        blocks.append(Table.of(caption, findings.percent_change(alpha), labels, cells))
    elif fitted.fit.problem.family.ratio:
        blocks.append(ratio_table(fitted.lines[0], findings.ratios(alpha=alpha)))
    blocks += _pairs(fitted, alpha)
    return blocks if fitted.reference is None else blocks + ratios(fitted, alpha)


def _methods(fitted: FittedLines) -> Method:
    own = line_method(fitted.lines[0])
    each_level = f"Each level of {fitted.term.by.label} had a line of its own"
    return replace(own, text=f"{own.text} {each_level}, and the other terms were shared.")


LINES_SECTION = Section(draw_lines, _caption, _blocks, _methods)
