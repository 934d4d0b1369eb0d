"""What a report says of any curve: where it turns, and its ratios against a reference."""

from functools import partial

import numpy as np
import pandas as pd

from formulavalid.design.term import Term
from formulavalid.effects.curve_findings import INTERVAL, CurveFindings, effect_name, value_name
from formulavalid.effects.figure import AVERAGE_ROW, draw_effect
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.landmarks import without_tails
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Table

_PERCENTILES = (5, 25, 75, 95)
_MOST_LEVELS, _MANY_ROWS = 12, 1_000


def turning_points(fitted: FittedCurve[Term], alpha: float) -> list[Element]:
    """Those that lie clearly within the data, and not in a long tail."""
    if len(fitted.levels) > _MOST_LEVELS:
        return []
    findings = CurveFindings(fitted)
    found = {"lowest": findings.minimum(alpha), "highest": findings.maximum(alpha)}
    table = pd.concat(found, names=["point"])
    ends = np.array([without_tails(fitted, code) for code in fitted.codes])
    low, high = (fitted.x.to_user(np.tile(own, 2)) for own in ends.T)
    table = table[table["interior"] & (table["estimate"] >= low) & (table["estimate"] <= high)]
    table = table if fitted.by else table.droplevel(1)
    labels = {
        "estimate": fitted.x.name,
        **INTERVAL,
        "value": value_name(fitted),
    }
    cells = dict.fromkeys(("estimate", *INTERVAL), fitted.place_cells())
    caption = f"Turning points, with {formats.percent(1 - alpha)} intervals"
    notes = [AVERAGE_ROW * bool(fitted.fit.baseline)]
    return [Table.of(caption, table, labels, cells, notes)] if len(table) else []


def ratios(fitted: FittedCurve[Term], alpha: float) -> list[Element]:
    """Where the link makes the effect a ratio, or the user has chosen a reference."""
    family, x, is_chosen = fitted.fit.problem.family, fitted.x, fitted.reference is not None
    is_usual = family.ratio and not fitted.has_trend(x)
    if not (is_usual or is_chosen) or len(fitted.levels) > _MOST_LEVELS:
        return []
    reference = fitted.median if fitted.reference is None else fitted.reference
    values = fitted.fit.problem.points[x.key]
    shares = sorted((*_PERCENTILES, *[50] * is_chosen, *(1, 99) * (len(values) >= _MANY_ROWS)))
    at = np.unique(np.percentile(values, shares, method="nearest"))
    table = CurveFindings(fitted).effect(x.to_user(at), {x.label: x.to_user(reference)}, alpha)
    # By position, since a variable may have the name of another column.
    *levels, places = (table.iloc[:, j] for j in range(2 if fitted.by else 1))
    table = table.iloc[:, len(levels) + 1 :].set_index(
        [*levels, places.map(fitted.places()).rename(x.name)]
    )
    name = effect_name(fitted)
    caption = (
        f"{(family.ratio_plural or 'differences').capitalize()} against "
        f"{f'{x.name} =' if is_chosen else f'the median {x.name} of'} "
        f"{fitted.places()(x.to_user(reference))}, with {formats.percent(1 - alpha)} intervals"
    )
    note = f"At the percentiles {formats.series([*map(str, shares)])} of {x.name}."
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
