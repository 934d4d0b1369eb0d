"""`cut(x)`: the cut-point with the largest χ², and a p-value that allows for the search."""

from typing import NamedTuple, NoReturn

import numpy as np
from scipy import special

from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.rows import Rows
from formulavalid.screening.j_scores import Sample

# Each side keeps this share of the rows (Miller and Siegmund 1982).
_LEAST_SHARE = 0.1
_MOST_CUTS, _RESAMPLES, _DRAWN_CELLS = 1_000, 9_999, 2_000_000


def cut(*arguments: object, **options: object) -> NoReturn:
    raise FormulaValidError("cut() takes one number and stands alone, as in 'ill ~ cut(age)'.")


class Search(NamedTuple):
    """The best `cutpoint`, among so many `candidates`. `level` is the alpha at which each cut's own
    interval must be taken for all of them to hold at once. `shown` is the cut-point in the
    user's terms, such as a date."""

    cutpoint: float
    candidates: int
    pvalue: float
    is_floor: bool
    level: float
    shown: object = np.nan


def _candidates(x: Array, weights: Array) -> Array:
    distinct, codes = np.unique(x, return_inverse=True)
    below = np.cumsum(np.bincount(codes, weights))[:-1] / weights.sum()
    balance = np.minimum(below, 1 - below)
    found = distinct[:-1][balance >= min(_LEAST_SHARE - 1e-9, balance.max(initial=0))]
    return np.asarray(
        found[
            np.unique(
                np.linspace(0, len(found) - 1, min(len(found), _MOST_CUTS)).round().astype(int)
            )
        ]
    )


def best_cut(x: Array, outcome: Array, sample: Sample, alpha: float) -> Search | None:
    """None if x or the outcome never varies. The null distribution comes from permuting the
    outcomes within strata, or in a survey from the design. Its seed is fixed."""
    known, survey = ~np.isnan(x), sample.survey
    weights = (
        next(
            (own for own in (sample.weights, sample.frequencies) if own is not None),
            np.ones(len(x)),
        )
        * known
    )
    if not known.any() or not len(cuts := _candidates(x[known], weights[known])):
        return None
    bins = Rows.indicators(np.searchsorted(cuts, np.nan_to_num(x)), len(cuts) + 1)
    strata = np.zeros(len(x), int) if sample.strata is None else sample.strata
    levels = Rows.indicators(strata, int(strata.max()) + 1)
    sizes, events = (levels.cross(bins, own) for own in (weights, weights * outcome))
    totals, positives = (own.sum(axis=1, keepdims=True) for own in (sizes, events))
    rates, below = positives / np.maximum(totals, 1e-290), np.cumsum(sizes, axis=1)[:, :-1]
    shares, expected = below / np.maximum(totals, 1e-290), np.sum(rates * below, axis=0)
    finite = 1.0 if survey is not None else totals / np.maximum(totals - 1, 1)
    variances = np.sum(finite * totals * rates * (1 - rates) * shares * (1 - shares), axis=0)
    if not variances.any():
        return None
    spreads = np.sqrt(np.where(variances > 0, variances, np.inf))
    observed = np.abs(np.cumsum(events.sum(axis=0))[:-1] - expected) / spreads
    generator = np.random.default_rng(0)
    count = int(np.clip(_DRAWN_CELLS // np.count_nonzero(sizes), 999, _RESAMPLES))
    if survey is None:
        draws = np.zeros((count, len(cuts) + 1))
        for size, own in zip(sizes.astype(np.int64), positives[:, 0], strict=True):
            draws[:, size > 0] += (
                generator.multivariate_hypergeometric(size[size > 0], int(own), count) if own else 0
            )
        scores = np.cumsum(draws, axis=1)[:, :-1] - expected
    else:
        units = Rows.indicators(survey.units, survey.dof + survey.strata)
        resid = np.cumsum(units.cross(bins, weights * (outcome - rates[0, 0])), axis=1)
        spread = np.linalg.qr(survey.spread(resid[:, :-1] - resid[:, -1:] * shares), mode="r")
        scores = generator.standard_normal((count, len(spread))) @ spread
        scores *= np.sqrt(survey.dof / generator.chisquare(survey.dof, (count, 1)))
    largest = np.max(np.abs(scores) / spreads, axis=1)
    extreme = int(np.sum(largest >= observed.max() * (1 - 1e-9)))
    critical = np.quantile(
        np.max(np.abs(scores) / (scores.std(axis=0) + 1e-290), axis=1), 1 - alpha
    )
    level = float(np.clip(2 * special.ndtr(-critical), alpha / len(cuts), alpha))
    return Search(
        float(cuts[np.argmax(observed)]), len(cuts), (extreme + 1) / (count + 1), not extreme, level
    )
