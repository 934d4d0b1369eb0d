"""`monotone` and `constraint`: does the curve really turn, and does it keep its stated shape?

A smoothed curve overshoots a plateau, and so may turn where the truth does not. These tests use the
unpenalised means of bins along x, which rise if the truth does, and are convex if it is.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from formulavalid.dependence.description import test_note
from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design, penalty_spans
from formulavalid.design.term import Columns
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.landmarks import extreme
from formulavalid.fitting.coefficients import solve_linear
from formulavalid.fitting.fit import Fit
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Detail, Inapplicable, TestResult
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares
from formulavalid.numerics.rows import Rows
from formulavalid.reporting import formats
from formulavalid.terms.ps.fitted import FittedSmooth
from formulavalid.terms.ps.shapes import SHAPES, Shape

_MOST_BINS, _FEWEST_BINS, _ROWS_PER_BIN, _FEWEST_ROWS = 16, 5, 12, 3
# A turn shows in a figure if it goes back by this share of the curve's range.
_VISIBLE = 0.05
_METHOD = "Departures from a shape were tested by the largest contrast among means in bins."


class _Bins(NamedTuple):
    """One level's: each bin's mean x and weight, and the contrasts of their means."""

    centres: Array
    weights: Array
    contrasts: Array


def _bin_codes(x: Array) -> Array:
    """Narrower towards the ends, where a turn has the least room."""
    starts, counts = np.unique(x, return_counts=True)
    count = int(np.clip(len(x) // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
    if len(starts) > count:
        even = np.linspace(0, 1, count + 1)[1:-1]
        edges = np.clip(
            len(x) * (even + (1 - np.cos(np.pi * even))) / 3, _FEWEST_ROWS, len(x) - _FEWEST_ROWS
        )
        firsts = np.searchsorted(np.cumsum(counts) - counts / 2, np.append(0, edges), "right")
        starts = starts[np.unique(firsts[firsts < len(starts)])]
    return np.searchsorted(starts[1:], x, "right")


def _binned(fitted: FittedSmooth) -> tuple[FittedModel, list[_Bins]]:
    """The working model with a mean and a slope in each bin, in place of the curve."""
    fit, term, at = fitted.fit, fitted.term, fitted.fit.solution
    x, found = fit.problem.points[term.x.key], []
    # Each row has its bin's two cells. A column is the sum of those that it lists.
    values, cells, count = np.ones((len(x), 2)), np.empty(len(x), np.int32), 0
    columns: list[Array] = []
    for code in fitted.codes:
        rows = fitted.level_rows(code)
        own = _bin_codes(x[rows])
        weights = np.bincount(own, at.weights[rows])
        centres = np.bincount(own, at.weights[rows] * x[rows]) / weights
        values[rows, 1], cells[rows] = (x[rows] - centres[own]) / np.ptp(x), count + 2 * own
        is_wide = [len(np.unique(x[rows][own == i][:50])) > 2 for i in range(len(centres))]
        means, count = count + 2 * np.arange(len(centres)), count + 2 * len(centres)
        found.append((centres, weights, len(columns)))
        columns += [*means[1:, None], *(means[is_wide, None] + 1)]
        columns += [means] if code > 0 and term.own_means else []
    sums = np.column_stack([np.bincount(own, minlength=count) for own in columns]).astype(float)
    binned = Columns(term.label, Block(Rows.banded(values, cells, count), sums))
    problem, variances = fit.problem.replacing(binned), at.variances
    assert variances is not None
    lam = np.delete(variances.lam, penalty_spans(fit.problem.terms)[fit.problem.terms.index(term)])
    design = Design.at(problem.terms, problem.points)
    other = Fit(
        problem, solve_linear(problem, design, at.y, at.weights, replace(variances, lam=lam), False)
    )
    if other.is_saturated:
        raise Inapplicable("There are too few rows to test the curve's course.")
    first, size = other.span(binned).start, len(other.solution.coef)
    levels = []
    for centres, weights, start in found:
        contrasts = np.eye(len(centres), size, first + start - 1)
        contrasts[0] = 0  # The others are measured from the first.
        levels.append(_Bins(centres, weights, contrasts))
    return replace(fitted.model, errors=fitted.errors.of(other)), levels


def _run_contrasts(bins: _Bins, order: int) -> tuple[Array, Array]:
    """For each run of bins: its ends, and the contrast of its slope (order 1) or its bend."""
    ends = [(i, j) for i, j in combinations(range(len(bins.centres)), 2) if j - i >= order]
    mixtures = np.zeros((len(ends), len(bins.centres)))
    for row, (i, j) in zip(mixtures, ends, strict=True):
        x, root_w = bins.centres[i : j + 1], np.sqrt(bins.weights[i : j + 1])
        basis, upper = np.linalg.qr(
            np.vander((x - x[0]) / np.ptp(x), order + 1, True) * root_w[:, None]
        )
        row[i : j + 1] = basis[:, -1] * np.sign(upper[-1, -1]) * root_w
    return bins.centres[np.array(ends, int).reshape(-1, 2)], mixtures @ bins.contrasts


def _largest(root: Array, key: int, start: int, count: int) -> Array:
    return np.asarray(
        (np.random.default_rng([key, start]).standard_normal((count, root.shape[1])) @ root.T).max(
            axis=1
        )
    )


def _breach(
    model: FittedModel, levels: list[_Bins], shape: Shape, settings: Settings
) -> TestResult:
    """The clearest run that breaks the rule, against a curve that only just keeps it everywhere.
    `details` has the run's `start` and `end`."""
    ends, contrasts = map(
        np.vstack, zip(*(_run_contrasts(own, shape.order) for own in levels), strict=True)
    )
    if not len(contrasts):
        raise Inapplicable("There are too few values of x to test the curve's course.")
    table = wald_table(model.fit, model.covariance, -shape.sign * contrasts, settings.alpha)
    # Each t as the normal score with its tail.
    scores = -np.sign(table["statistic"]) * special.ndtri(np.maximum(table["pvalue"] / 2, 1e-300))
    root = contrasts @ model.covariance.root[: contrasts.shape[1]]
    root /= np.sqrt(row_squares(root) + 1e-290)[:, None]
    best = int(np.argmax(scores))
    found = monte_carlo(
        f"the curve is {shape.name}",
        float(scores[best]),
        partial(_largest, root),
        settings.named(shape.name),
        1,
        root.size,
        1_000,
    )
    details: dict[str, Detail] = {"start": float(ends[best, 0]), "end": float(ends[best, 1])}
    return replace(found, details=details, method=_METHOD, note=test_note(model.errors))


def _trend(fitted: FittedSmooth, alpha: float) -> str:
    """A sentence on the straight line that is nearest the curve over the data."""
    x = np.quantile(fitted.fit.problem.points[fitted.x.key], np.linspace(0.005, 0.995, 100))
    slope = (x - x.mean()) / np.sum((x - x.mean()) ** 2) @ fitted.rows(fitted.points_at(x), 0)[0]
    row = wald_table(fitted.fit, fitted.model.covariance, slope[None], alpha).iloc[0]
    if not row["pvalue"] <= alpha:
        return ""
    family = fitted.fit.problem.family
    size, lower, upper = (formats.number(row[name], 3) for name in ("estimate", "lower", "upper"))
    verb = "rises" if (row["estimate"] > 0) != family.link.is_decreasing else "falls"
    scale = family.link.scale_words
    what = family.mean_label("the response").removeprefix("the ")
    return (
        f"Overall, the {what} {verb}, with a slope{scale} of {size} ({lower} to {upper}) per "
        f"{fitted.x.unit}."
    )


def _turn(fitted: FittedSmooth, sign: float, alpha: float) -> str:
    """A sentence on the predictor's lowest point (`sign` 1) or its highest, if that is clear."""
    if not (found := extreme(fitted, 0, sign, alpha)).interior:
        return ""
    at, lower, upper = (fitted.places()(fitted.x.to_user(own)) for own in found[:3])
    word = "lowest" if (sign > 0) != fitted.fit.problem.family.link.is_decreasing else "highest"
    level = formats.percent(1 - alpha)
    return f" It is {word} at {fitted.x.name} = {at} ({level} interval {lower} to {upper})."


def monotone(fitted: FittedSmooth, settings: Settings) -> TestResult:
    """It must both rise and fall, so the p-value is the larger of those two. With `by`, it is the
    smallest level's, times their number."""
    model, levels = _binned(fitted)
    pairs = [
        [_breach(model, [own], SHAPES[name], settings) for name in ("increasing", "decreasing")]
        for own in levels
    ]
    each = [max(pair, key=lambda own: own.pvalue) for pair in pairs]
    best, alpha = min(each, key=lambda own: own.pvalue), settings.alpha
    result = replace(
        best, null="the curve never turns", pvalue=min(len(each) * best.pvalue, 1.0), details={}
    )
    if fitted.by is not None:
        turning = [
            str(level)
            for level, own in zip(fitted.levels, each, strict=True)
            if len(each) * own.pvalue <= alpha
        ]
        which = f"{fitted.by.label} = {formats.series(turning)}" if turning else ""
        finding = f"For {which}, the curve both rises and falls ({result.p_text})."
        return replace(result, finding=finding if turning else "")
    if result.pvalue <= alpha:
        fall, rise = (float(own.details["start"]) for own in pairs[0])
        finding = f"The curve really turns: it both rises and falls ({result.p_text})."
        return replace(result, finding=finding + _turn(fitted, 1 if fall < rise else -1, alpha))
    values = fitted.estimate(fitted.rows(fitted.level_points(0), 0)[0])
    rise, fall = (np.max(sign * values - np.minimum.accumulate(sign * values)) for sign in (1, -1))
    doubt = f"The fitted curve turns, but one that never does is not ruled out ({result.p_text})."
    is_visible = min(rise, fall) > _VISIBLE * max(rise, fall)
    decided = fitted.decisions.get(alpha)
    trend = "" if decided and decided.conclusion == "supported" else _trend(fitted, alpha)
    return replace(result, finding=" ".join(filter(None, [trend, doubt * bool(is_visible)])))


def constraint(fitted: FittedSmooth, settings: Settings) -> TestResult:
    shape, x = fitted.term.shape, fitted.x
    assert shape is not None
    result = _breach(*_binned(fitted), shape.under(fitted.fit.problem.family.link), settings)
    start, end = (fitted.places()(x.to_user(result.details[name])) for name in ("start", "end"))
    finding = (
        f"But the data contradict shape={shape.name!r} ({result.p_text}): the mean {shape.breach} "
        f"between {x.name} = {start} and {end}. Do not rely on this fit; leave shape out."
        if result.pvalue <= settings.alpha
        else f"The data do not contradict shape={shape.name!r} ({result.p_text})."
    )
    return replace(result, finding=finding)
