"""The tables that papers print of a threshold, and of an interruption."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from formulavalid.effects.figure import response_label
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.section import dof_note, pvalue_cells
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
    return table, f"changes in {response_label(fitted)} per {rise_words(fitted, per)}"


def _bends(fitted: FittedLine, alpha: float) -> pd.DataFrame:
    """The changes of slope, in the form of `_effects`."""
    bends, is_trend = np.diff(fitted.slope_contrasts, axis=0), fitted.has_trend(fitted.x)
    table = fitted.wald(bends * (1 if is_trend else sensible_rise(fitted)), "estimate", alpha)
    with np.errstate(over="ignore"):
        if is_trend:
            table[_LIMITS] = fitted.as_percent(table[_LIMITS].to_numpy(), fitted.x)
        elif fitted.fit.problem.family.ratio:
            table[_LIMITS] = np.exp(table[_LIMITS])
    return table


def _stretches(fitted: FittedLine) -> list[str]:
    """A name for each segment. It starts at its break."""
    places = [fitted.term.place(at) for at in fitted.term.breaks]
    first = f"{'before' if fitted.is_time(fitted.x) else 'below'} {places[0]}"
    return [first, *(f"from {place}" for place in places)]


def _frame(rows: dict[str, pd.Series], name: str) -> pd.DataFrame:
    values = [[own.get(name, np.nan) for name in _LABELS] for own in rows.values()]
    return pd.DataFrame(values, pd.Index(rows, name=name), [*_LABELS])


def _adjustment(fitted: FittedLine) -> str:
    others = fitted.model.adjusted_for(fitted.term)
    return f"Adjusted for {formats.series(others)}." if others else ""


def _counts(fitted: FittedLine) -> dict[str, Array]:
    """Of rows, and of any events: in all, and on each side."""
    problem = fitted.fit.problem
    counted = {"rows": np.ones(len(problem.y))}
    if problem.family.is_binary(problem.y):
        counted["events"] = problem.y != 0
    x, at = fitted.term.axis.x, fitted.term.breaks[0]
    return {
        name: np.array([own.sum(), np.nan, own[x < at].sum(), own[x >= at].sum(), np.nan])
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
    (segments, what), (below, above) = _effects(fitted, alpha), _stretches(fitted)
    place = BrokenLineFindings(fitted).breakpoint_table(alpha).iloc[0]
    place = place[_LIMITS if line.estimated else _LIMITS[:1]]
    rows = {
        "One straight line": single.iloc[0],
        f"Break in {line.x.name}": place.map(line.x.shown),
        below[0].upper() + below[1:]: segments.iloc[0],
        above[0].upper() + above[1:]: segments.iloc[1],
        "Test against one line": pd.Series({"pvalue": test.pvalue}),
    }
    frame, counts = _frame(rows, "model"), _counts(fitted)
    if line.flat:
        frame.iloc[2 + (line.flat == "right"), 1:] = float("nan")

    def cells(name: str, values: Sequence[object]) -> list[str]:
        texts = [formats.number(own, 3) for own in values]
        return [texts[0], fitted.places()(place.get(name, np.nan)), *texts[2:]]

    notes = [f"Effects are {what}.", _adjustment(fitted)]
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
            {name: partial(cells, name) for name in _LIMITS}
            | dict.fromkeys(counts, each(lambda own: f"{own:,.0f}" if own >= 0 else formats.ABSENT))
            | {"pvalue": pvalue_cells([0, 0, 0, 0, test.n_resamples])},
            [" ".join(filter(None, notes))],
        )
    ]


def interruption_table(fitted: FittedLine, alpha: float) -> list[Element]:
    """For a level or a line that jumps at known breaks, once it has been tested."""
    line, test = fitted.term, fitted.decisions.get(alpha)
    if test is None or not (line.known and line.has_jumps and test.pvalue >= 0):
        return []
    unit, ratio = fitted.model.response.log_unit, fitted.fit.problem.family.ratio
    is_trend, jumps = unit and fitted.has_trend(line.x), fitted.jump_table(alpha)
    level = "percent" if is_trend else ratio or response_label(fitted)
    with np.errstate(over="ignore"):
        if unit and is_trend:
            jumps[_LIMITS] = 100 * np.expm1(unit * jumps[_LIMITS])
        elif ratio:
            jumps[_LIMITS] = np.exp(jumps[_LIMITS])
    places = [
        f" at {line.place(at)}" * (line.count > 1 or not line.has_slopes) for at in line.breaks
    ]
    rows = {f"Change of level{at} ({level})": jumps.iloc[j] for j, at in enumerate(places)}
    notes = []
    if line.has_slopes:
        (segments, what), bends = _effects(fitted, alpha), _bends(fitted, alpha)
        levels, (first, *later) = rows, _stretches(fitted)
        rows = {f"Trend {first}": segments.iloc[0]}
        for j, (name, at) in enumerate(zip(levels, places, strict=True)):
            rows |= {
                name: levels[name],
                f"Change of trend{at}": bends.iloc[j],
                f"Trend {later[j]}": segments.iloc[j + 1],
            }
        notes.append(f"The trends and their changes are {what}.")
    if len(rows) > 1:
        rows["Test of all the changes"] = pd.Series({"pvalue": test.pvalue})
    notes.append(_adjustment(fitted))
    contrasts = [fitted.change_contrasts, *([fitted.slope_contrasts] if line.has_slopes else [])]
    notes.append(dof_note(fitted.model.covariance, np.vstack(contrasts), in_order=False))
    caption = f"The interruption, with {formats.percent(1 - alpha)} intervals"
    cells = dict.fromkeys(_LIMITS, each(partial(formats.number, digits=3)))
    return [
        Table.of(caption, _frame(rows, "effect"), _LABELS, cells, [" ".join(filter(None, notes))])
    ]
