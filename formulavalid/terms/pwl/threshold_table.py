"""The tables that papers print of a threshold, and of an interruption."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.section import pvalue_cells
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Element, Table, each
from formulavalid.terms.pwl.findings import BrokenLineFindings, rise_words, sensible_rise
from formulavalid.terms.pwl.fitted import FittedLine

_LIMITS = ["estimate", "lower", "upper"]
_LABELS = {name: name for name in _LIMITS} | {"pvalue": "p"}


def _effects(fitted: FittedLine, alpha: float) -> tuple[pd.DataFrame, str]:
    """Each segment's effect in the form that readers expect, and what that is."""
    findings, per = BrokenLineFindings(fitted), sensible_rise(fitted)
    if fitted.has_trend(fitted.x):
        table = findings.percent_change(alpha).rename(columns={"apc": "estimate"})
        return table, f"percent changes per {fitted.time_unit(fitted.x)}"
    if ratios := fitted.fit.problem.family.ratio_plural:
        return findings.ratios(per, alpha), f"{ratios} per {rise_words(fitted, per)}"
    table = fitted.wald(per * fitted.slope_contrasts, "estimate", alpha)
    return table, f"changes in {fitted.model.response.label} per {rise_words(fitted, per)}"


def _sides(fitted: FittedLine) -> list[str]:
    words = ("before", "after") if fitted.is_time(fitted.x) else ("below", "above")
    return [f"{word} {fitted.term.place(fitted.term.breaks[0])}" for word in words]


def _frame(rows: dict[str, pd.Series], name: str) -> pd.DataFrame:
    values = [[own.get(name, np.nan) for name in _LABELS] for own in rows.values()]
    return pd.DataFrame(values, pd.Index(rows, name=name), [*_LABELS])


def _adjustment(fitted: FittedLine) -> str:
    others = fitted.model.adjusted_for(fitted.term)
    return f" They are adjusted for {formats.series(others)}." if others else ""


def _counts(fitted: FittedLine) -> dict[str, Array]:
    """Of rows, and of any events: in all, and on each side. A row on the break counts on both."""
    problem = fitted.fit.problem
    counted = {"rows": np.ones(len(problem.y))}
    if problem.family.is_binary(problem.y):
        counted["events"] = problem.y != 0
    x, at = fitted.term.axis.x, fitted.term.breaks[0]
    return {
        name: np.array([own.sum(), np.nan, own[x <= at].sum(), own[x >= at].sum(), np.nan])
        for name, own in counted.items()
    }


def threshold_table(fitted: FittedLine, alpha: float) -> list[Element]:
    """For a continuous line with one break, once it has been tested."""
    line, test = fitted.term, fitted.decisions.get(alpha)
    if test is None or line.has_jumps or line.count != 1 or not test.pvalue >= 0:
        return []
    try:
        single = _effects(fitted.with_fewer(0), alpha)[0]
    except Unidentified:
        return []
    (segments, what), (below, above) = _effects(fitted, alpha), _sides(fitted)
    place = BrokenLineFindings(fitted).breakpoint_table(alpha).iloc[0]
    place = place[_LIMITS if line.estimated else _LIMITS[:1]].map(line.x.shown)
    rows = {
        "One straight line": single.iloc[0],
        f"Break in {line.x.name}": place,
        below[0].upper() + below[1:]: segments.iloc[0],
        above[0].upper() + above[1:]: segments.iloc[1],
        "Test against one line": pd.Series({"pvalue": test.pvalue}),
    }
    frame, counts = _frame(rows, "model"), _counts(fitted)
    span = float(np.ptp(line.x.shown(line.axis.sorted[[0, -1]])))
    if line.flat:
        frame.iloc[2 + (line.flat == "right"), 1:] = float("nan")

    def cells(values: Sequence[object]) -> list[str]:
        texts = [formats.number(own, 3) for own in values]
        return [
            texts[0],
            formats.position(values[1], min(span, 3 * place.iloc[0]) if line.x.log_unit else span),
            *texts[2:],
        ]

    notes = [f"Effects are {what}.{_adjustment(fitted)}"]
    if line.flat:
        notes.append(f"The model holds the {line.flat} segment level.")
    if line.estimated:
        notes.append("The test allows for the search for the break.")
    if test.conclusion != "supported":
        notes.append("The data do not establish this break, so report the straight line.")
    return [
        Table.of(
            f"One line or two, with {formats.percent(1 - alpha)} intervals",
            frame.assign(**counts),
            _LABELS | {name: name for name in counts},
            dict.fromkeys(_LIMITS, cells)
            | dict.fromkeys(counts, each(lambda own: f"{own:,.0f}" if own >= 0 else formats.ABSENT))
            | {"pvalue": pvalue_cells([0, 0, 0, 0, test.n_resamples])},
            [" ".join(notes)],
        )
    ]


def interruption_table(fitted: FittedLine, alpha: float) -> list[Element]:
    """For a line that jumps at one known break, once it has been tested."""
    line, test = fitted.term, fitted.decisions.get(alpha)
    is_interrupted = line.known and line.has_jumps and line.has_slopes and line.count == 1
    if test is None or not is_interrupted or not test.pvalue >= 0:
        return []
    (segments, what), (before, after) = _effects(fitted, alpha), _sides(fitted)
    bend, per = np.diff(fitted.slope_contrasts, axis=0), sensible_rise(fitted)
    jump = fitted.jump_table(alpha).iloc[0]
    unit, ratio = fitted.model.response.log_unit, fitted.fit.problem.family.ratio
    change = fitted.wald(bend * (1 if fitted.has_trend(line.x) else per), "estimate", alpha).iloc[0]
    with np.errstate(over="ignore"):
        if unit and fitted.has_trend(line.x):
            change[_LIMITS] = fitted.as_percent(change[_LIMITS].to_numpy(), line.x)
            jump[_LIMITS] = 100 * np.expm1(unit * jump[_LIMITS])
            level = "percent"
        elif ratio:
            change[_LIMITS], jump[_LIMITS] = np.exp(change[_LIMITS]), np.exp(jump[_LIMITS])
            level = ratio
        else:
            level = fitted.model.response.label
    rows = {
        f"Trend {before}": segments.iloc[0],
        f"Change of level ({level})": jump,
        "Change of trend": change,
        f"Trend {after}": segments.iloc[1],
        "Test of both changes": pd.Series({"pvalue": test.pvalue}),
    }
    caption = f"The interruption, with {formats.percent(1 - alpha)} intervals"
    note = f"The trends and their change are {what}.{_adjustment(fitted)}"
    cells = dict.fromkeys(_LIMITS, each(partial(formats.number, digits=3)))
    return [Table.of(caption, _frame(rows, "effect"), _LABELS, cells, [note])]
