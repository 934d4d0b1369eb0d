"""A curve in words: where it rises, falls, turns or levels, and by how much."""

import numpy as np

from formulavalid.design.term import Term
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.effects.landmarks import informed, without_tails
from formulavalid.families.response import mean_words
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats

_MOST_LEVELS, _MOST_STRETCHES = 4, 5
# A stretch is level if it is this share of x or more, and moves by at most that share of the range.
_LONG, _LITTLE = 0.25, 0.08
# An end with no clear move is told apart if it is longer than this share of x.
_BRIEF = 0.15
# Between values of x that lie further apart than this share, a curve is only a guess.
_GAP, _NODES = 0.1, 2_000


def _table(fitted: FittedCurve[Term], rows: Array, alpha: float) -> Array:
    """(stretches, 2): the change from each row to the next, and its p-value."""
    found = wald_table(fitted.fit, fitted.model.covariance, np.diff(rows, axis=0), alpha)
    return np.asarray(found[["estimate", "pvalue"]].to_numpy())


def _turns(fitted: FittedCurve[Term], x: Array, rows: Array, alpha: float) -> list[int]:
    """The ends, and the limits of each clear move. The faintest move goes first."""
    values = fitted.estimate(rows)
    signs = np.sign(np.diff(values))
    moving = np.flatnonzero(signs)
    kept = [0, *moving[1:][signs[moving[1:]] != signs[moving[:-1]]], len(values) - 1]
    while len(kept) > 2:
        changes, pvalues = _table(fitted, rows[kept], alpha).T
        is_faint = ~(pvalues <= alpha) | (np.abs(changes) < _LITTLE * np.ptp(values))
        if not is_faint.any():
            break
        j = int(np.argmin(np.where(is_faint, np.abs(changes), np.inf)))
        del kept[j + (j == len(kept) - 2) : j + 1 + (j > 0)]
    outer = [i for i in (kept[0], kept[-1]) if min(x[i] - x[0], x[-1] - x[i]) > _BRIEF * np.ptp(x)]
    return sorted({0, *kept[1:-1], *outer, len(x) - 1})


def _on_response_scale(fitted: FittedTerm[Term], predictor: Array) -> Array:
    family, unit = fitted.fit.problem.family, fitted.model.response.log_unit
    with np.errstate(over="ignore"):
        if family.is_linear and unit:
            return np.asarray(np.exp(unit * predictor))
        return np.asarray(family.link.mean(predictor))


def _shares(fitted: FittedCurve[Term], predictor: Array) -> Array:
    """(places, scales): the curve over its own range, on the link's scale and on the response's. A
    positive one is also taken in logarithms, lest a doubling from a low start pass for level."""
    means = _on_response_scale(fitted, predictor)
    logs = [np.log(means)] if means.min() > 0 else []
    scales = np.nan_to_num(np.column_stack([predictor, means, *logs]))
    return np.asarray((scales - scales.min(axis=0)) / np.maximum(np.ptp(scales, axis=0), 1e-290))


def _with_level_ends(x: Array, shares: Array, kept: list[int]) -> list[int]:
    """Also the places where a long, nearly level stretch at either end stops."""
    found = set(kept)
    for order, turn in ((np.arange(len(x)), kept[1]), (np.arange(len(x))[::-1], kept[-2])):
        spread = np.maximum.accumulate(shares[order]) - np.minimum.accumulate(shares[order])
        last = order[np.sum(spread.max(axis=1) <= _LITTLE) - 1]
        length = abs(x[last] - x[order[0]])
        if _LONG * np.ptp(x) <= length < abs(x[turn] - x[order[0]]):
            found.add(int(last))
    return sorted(found)


def _means(fitted: FittedTerm[Term], predictor: Array) -> list[str]:
    """With digits enough to tell them apart."""
    means = _on_response_scale(fitted, predictor)
    extra = np.log10(np.abs(means).max() / np.ptp(means)) if 0 < np.ptp(means) < np.inf else 0
    return [formats.number(float(own), 3 + int(np.clip(extra - 0.5, 0, 6))) for own in means]


def _places(fitted: FittedCurve[Term], code: int, is_straight: bool) -> Array:
    """Where the data bear the curve out: not in its tails, nor across a wide gap."""
    ends = without_tails(fitted, code)
    if is_straight:
        return np.union1d(ends, fitted.corners(code))
    seen = np.unique(fitted.fit.problem.points[fitted.x.key][fitted.level_rows(code)])
    seen = seen[(seen >= ends[0]) & (seen <= ends[1])]
    x, is_wide = np.linspace(ends[0], ends[1], _NODES), np.diff(seen) > _GAP * np.ptp(ends)
    near = x[~is_wide[np.searchsorted(seen[1:-1], x)]]
    x = np.union1d(near, [*seen[:-1][is_wide], *seen[1:][is_wide]])
    return known if len(known := informed(fitted, code, x)) > 1 else x


def _rows(fitted: FittedCurve[Term], code: int, x: Array) -> Array:
    return fitted.rows(fitted.points_at(x, code), 0)[0]


def _surer_side(fitted: FittedCurve[Term], code: int, x: Array) -> Array:
    """A corner's height is read from the segment that knows it better. A steep one that few values
    of x bear out would make a plain fall unclear."""
    before, after = (_rows(fitted, code, np.nextafter(x, end)) for end in (-np.inf, np.inf))
    errors = fitted.model.covariance.errors
    return np.where((errors(after) < errors(before))[:, None], after, before)


def _verb(change: float, is_clear: bool, is_slight: bool) -> str:
    if is_slight:
        return "is nearly level, going"
    if not is_clear:
        return "goes, with no clear change,"
    return "rises" if change > 0 else "falls"


def _one_course(fitted: FittedCurve[Term], code: int, alpha: float, is_straight: bool) -> str:
    x = _places(fitted, code, is_straight)
    rows = _rows(fitted, code, x)
    values, kept = fitted.estimate(rows), list(range(len(x)))
    shares = _shares(fitted, values)
    if not is_straight:
        kept = _with_level_ends(x, shares, _turns(fitted, x, rows, alpha))
    places = [fitted.places()(own) for own in fitted.x.to_user(x[kept])]
    means, name = _means(fitted, values[kept]), fitted.x.name
    sign = -1 if fitted.fit.problem.family.link.is_decreasing else 1
    if len(kept) - 1 > _MOST_STRETCHES:
        low, high = np.argsort(sign * values[kept])[[0, -1]]
        return (
            f"rises and falls several times, between {means[low]} at {name} = {places[low]} and "
            f"{means[high]} at {places[high]}"
        )
    rows = _surer_side(fitted, code, x) if is_straight else rows
    changes, pvalues = _table(fitted, rows[kept], alpha).T
    is_clear = np.where(fitted.fit.is_exact, changes != 0, pvalues <= alpha)
    is_slight = np.abs(np.diff(shares[kept], axis=0)).max(axis=1) <= _LITTLE
    is_slight &= ~(is_clear & is_straight)
    verbs = [*map(_verb, sign * changes, is_clear, is_slight, strict=True)]
    phrases = list[str]()
    for j, verb in enumerate(verbs, 1):
        if not is_straight and verbs[j : j + 1] == [verb]:  # The next takes this one in.
            continue
        further = " further" * (is_straight and verbs[j - 2 : j - 1] == [verb] and " " not in verb)
        rate = ""
        if is_straight and fitted.has_trend(fitted.x):
            percent = fitted.as_percent(np.array(changes[j - 1] / (x[j] - x[j - 1])), fitted.x)
            rate = f" ({formats.number(float(percent), 2)}% per {fitted.time_unit(fitted.x)})"
        start = "" if phrases else f" from {means[0]} at {name} = {places[0]}"
        phrases.append(f"{verb}{further}{start} to {means[j]} at {places[j]}{rate}")
    first, last = fitted.nodes(code)[[0, -1]]
    is_short = np.ptp(x) < (1 - _BRIEF) * (last - first)
    return ", then ".join(phrases) + "; few rows lie outside that range" * bool(is_short)


def _condition(fitted: FittedTerm[Term]) -> str:
    if fitted.model.adjusted_for(fitted.term):
        return "with the other terms at their means, "
    return "for a typical subject, " * fitted.fit.problem.is_integrated


def range_sentence(fitted: FittedTerm[Term], predictor: Array) -> str:
    """The lowest and highest of a surface's values at the rows, and where they lie."""
    model, problem = fitted.model, fitted.fit.problem
    ends = [int(np.argmin(predictor)), int(np.argmax(predictor))]
    ends = ends[::-1] if problem.family.link.is_decreasing else ends
    columns = [(x, problem.points[x.key]) for x in fitted.term.axes]
    places = [
        ", ".join(
            f"{x.label} = {formats.position(x.to_user(own[i]), float(np.ptp(own)))}"
            for x, own in columns
        )
        for i in ends
    ]
    low, high = _means(fitted, predictor[ends])
    if low == high:
        return ""
    subject = _condition(fitted) + mean_words(model.data, model.response)
    return f"Over the data, {subject} runs from {low} ({places[0]}) to {high} ({places[1]})."


def course_sentences(fitted: FittedCurve[Term], alpha: float, is_straight: bool = False) -> str:
    """A curve that `is_straight` between its corners is described from one to the next."""
    model = fitted.model
    if len(fitted.levels) > _MOST_LEVELS or fitted.fit.is_saturated:
        return ""
    subject, sentences = mean_words(model.data, model.response), []
    for code in fitted.codes:
        level = f"for {fitted.by.label} = {fitted.levels[code]}, " if fitted.by else ""
        course = _one_course(fitted, code, alpha, is_straight)
        sentences.append(f"{level}{'it' if code else subject} {course}.")
    sentences[0] = f"{_condition(fitted)}{sentences[0]}"
    return " ".join(own[0].upper() + own[1:] for own in sentences)
