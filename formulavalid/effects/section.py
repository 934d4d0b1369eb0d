"""What a report says of any curve: where it turns, and its ratios against the median."""

from functools import partial

import numpy as np
import pandas as pd

from formulavalid.design.term import Term
from formulavalid.effects.course import without_tails
from formulavalid.effects.curve_findings import CurveFindings
from formulavalid.effects.figure import draw_effect
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Table, each

_PERCENTILES = (5, 25, 75, 95)
_MOST_LEVELS = 12
INTERVAL = {"lower": "lower", "upper": "upper"}


def turning_points(fitted: FittedCurve[Term], alpha: float) -> list[Element]:
    """Those that lie clearly within the data."""
    if len(fitted.levels) > _MOST_LEVELS:
        return []
    findings = CurveFindings(fitted)
    found = {"lowest": findings.minimum(alpha), "highest": findings.maximum(alpha)}
    table = pd.concat(found, names=["point"])
    ends = np.array([without_tails(fitted, code) for code in fitted.codes])
    low, high = (fitted.x.to_user(np.tile(own, 2)) for own in ends.T)
    table = table[table["interior"] & (table["estimate"] >= low) & (table["estimate"] <= high)]
    table = table if fitted.by else table.droplevel(1)
    labels = {"estimate": fitted.x.label, **INTERVAL, "value": "mean there"}
    cells = dict.fromkeys(("estimate", *INTERVAL), each(fitted.places()))
    caption = f"Turning points, with {formats.percent(1 - alpha)} intervals"
    return [Table.of(caption, table, labels, cells)] if len(table) else []


def ratios(fitted: FittedCurve[Term], alpha: float) -> list[Element]:
    """Where the link makes the effect a ratio."""
    name, x, reference = fitted.fit.problem.family.ratio, fitted.x, fitted.median
    if not name or len(fitted.levels) > _MOST_LEVELS or fitted.has_trend(x):
        return []
    at = np.unique(np.percentile(fitted.fit.problem.points[x.key], _PERCENTILES, method="nearest"))
    table = CurveFindings(fitted).effect(x.to_user(at), x.to_user(reference), alpha)
    keys = [*(["level"] if fitted.by else []), "x"]
    table.columns = [*keys, *table.columns[len(keys) :]]
    table["x"] = table["x"].map(fitted.places())
    table = table.set_index(keys).rename_axis([own.label for own in (fitted.by, x) if own])
    caption = (
        f"{name.replace('ratio', 'ratios').capitalize()} against the median {x.label} of "
        f"{fitted.places()(x.to_user(reference))}, with {formats.percent(1 - alpha)} intervals"
    )
    note = f"At the 5th, 25th, 75th and 95th percentiles of {x.label}."
    draw = partial(draw_effect, fitted=fitted, reference=reference, alpha=alpha)
    return [
        Table.of(caption, table, {"estimate": name, **INTERVAL}, notes=[note]),
        Figure(f"{caption}.", f"The {name} against {x.label}.", draw, HALF),
    ]


def with_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """With a column `ratio`: each estimate's exponential and its interval, as text."""
    with np.errstate(over="ignore"):
        values = np.exp(table[["estimate", *INTERVAL]].to_numpy(float))
    texts = [[formats.number(own, 3) for own in row] for row in values]
    return table.assign(ratio=[f"{at} ({low} to {high})" for at, low, high in texts])
