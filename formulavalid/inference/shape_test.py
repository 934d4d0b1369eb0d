"""The deciding tests' engine: a likelihood ratio on whitened data, with a resampled null.

The p-value is averaged over the error model's scenarios, by giving each its share of the resamples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from formulavalid.dependence.description import test_note
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.inference.alternatives import Alternative
from formulavalid.inference.directions import Directions, joint_gram
from formulavalid.inference.null_draws import (
    RESAMPLED_ROWS,
    DesignDraws,
    Events,
    Multipliers,
    NullDraws,
    Permutations,
    Rotations,
)
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import spans

type Departure = Callable[[NullModel], Alternative]

_BATCH_CELLS, _TEXTBOOK_RESAMPLES, _CENTRING = 150_000, 999, 100
# A p-value of 0.05 gives one of 0.15 in this many resamples less than once in a million.
_PILOT, _FAR_ABOVE = 199, 3


@dataclass(frozen=True)
class _Trial:
    """The statistic under one scenario: the observed `shares`, and `draws` of them.

    It is the sum of the `ratios`, less the largest of the `rivals` among them; or with `centres`, a
    smooth maximum of their excess over those.
    """

    ratios: list[tuple[Callable[[Array, float], Array], slice]]
    dof: float
    shares: Array
    draws: NullDraws
    rivals: Array
    parts: list[Directions]
    centres: Array | None = None

    def each(self, shares: Array) -> Array:
        return np.array([ratio(shares[:, span], self.dof) for ratio, span in self.ratios])

    def _statistics(self, shares: Array) -> Array:
        each = self.each(shares)
        if self.centres is None:
            return np.asarray(
                each[~self.rivals].sum(axis=0) - each[self.rivals].max(axis=0, initial=0)
            )
        return np.asarray(2 * np.logaddexp.reduce((each - self.centres) / 2, axis=0))

    @property
    def observed(self) -> float:
        return float(self._statistics(self.shares[None])[0])

    def draw(self, key: int, start: int, count: int) -> Array:
        return self._statistics(self.draws.shares(key, start, count))


def _trial(
    null: NullModel, departures: Sequence[Departure], any_one: bool, normal: bool = False
) -> _Trial:
    """With `normal`, the null distribution is the textbook's."""
    alternatives = [found for own in departures if (found := own(null)).directions.width]
    if not alternatives:
        raise Inapplicable("The other terms leave no room for a departure of this kind.")
    parts = [each.directions for each in alternatives]
    places = spans([own.width for own in parts])
    ratios = [(each.ratio, span) for each, span in zip(alternatives, places, strict=True)]
    squares = np.vstack([own.against(null.resid[:, None]) for own in parts])[:, 0] ** 2
    total = null.rss
    draws: NullDraws
    if normal:
        draws = Rotations(joint_gram(parts), null.dof)
    elif (units := null.errors.sandwich_units) is None:
        draws = Events(null, parts) if null.fit.problem.is_survival else Permutations(null, parts)
    elif null.fit.problem.survey is None:
        draws = Multipliers(null, parts, null.units(units))
    else:
        draws = DesignDraws(null, parts, null.units(units))
        total = draws.total
    trial = _Trial(
        ratios,
        null.dof,
        squares / total,
        draws,
        np.array([own.is_rival for own in alternatives]),
        parts,
    )
    return _centred(trial) if any_one else trial


def _centred(trial: _Trial) -> _Trial:
    """A search gains more by chance than a single column, so each is measured from its own null."""
    usual = np.median(trial.each(trial.draws.shares(0, 0, _CENTRING)), axis=1, keepdims=True)
    return replace(trial, centres=usual)


def _mixed(trials: list[tuple[range, float, _Trial]], key: int, start: int, count: int) -> Array:
    """Each trial draws the resamples in its range, shifted to one observed value."""
    found = []
    for own, shift, trial in trials:
        if (first := max(own.start, start)) < (stop := min(own.stop, start + count)):
            found.append(trial.draw(key, first, stop - first) + shift)
    return np.concatenate(found)


def nothing_left(null: NullModel, words: str) -> TestResult | None:
    """The result where the null model fits to rounding error."""
    if null.dof < 2:
        raise Inapplicable("There are too few rows beyond the simpler model's parameters.")
    return TestResult.exact_fit(words) if null.is_exact else None


def _method(errors: ErrorModel, count: int) -> str:
    if errors.fit.problem.survey is not None:
        how = "draws from the design-based distribution of its scores"
    elif errors.sandwich_units is None:
        how = (
            "fresh draws of its events"
            if errors.fit.problem.is_survival
            else "permutations of its whitened residuals"
        )
    else:
        how = (
            f"wild resamples of the {'rows' if errors.rows.units is None else 'clusters'}' "
            "residuals"
        )
    return (
        "The simpler model was tested by a likelihood ratio under the model of the errors, "
        f"against {count:,} {how}."
    )


def _resampled(
    null: NullModel, trials: Callable[[int], _Trial], words: str, settings: Settings
) -> TestResult:
    """Each scenario's trial gets its share of the resamples."""
    rows = min(null.nobs, RESAMPLED_ROWS)
    total, shares = settings.resamples(rows), [own.probability for own in null.errors.scenarios]
    ends = np.round(total * np.cumsum([0, *shares])).astype(int)
    used = [(range(*own), trials(j)) for j, own in enumerate(pairwise(ends)) if own[1] > own[0]]
    median = next(trial for own, trial in used if total // 2 in own)
    shifted = [(own, median.observed - trial.observed, trial) for own, trial in used]
    batch = int(np.clip(_BATCH_CELLS // max(rows, len(median.shares)), 250, 2_500))
    cost = rows * (10 + (len(median.shares) + null.basis.shape[1]) / 3)
    return monte_carlo(
        words, median.observed, partial(_mixed, shifted), settings, rows, cost, batch
    )


def shape_test(
    null: NullModel,
    departures: Sequence[Departure],
    words: str,
    settings: Settings,
    any_one: bool = False,
    with_textbook: bool = True,
) -> TestResult:
    """Test `null`, described by `words`, against all the departures at once, or `any_one`.

    Only a test that leads to a conclusion needs the textbook's p-value beside its own.
    """
    if exact := nothing_left(null, words):
        return exact
    scenarios, rows = null.errors.scenarios, min(null.nobs, RESAMPLED_ROWS)
    total = settings.resamples(rows)

    @cache
    def trials(j: int) -> _Trial:
        """Columns are large, and only the textbook's scenario needs them again."""
        trial = _trial(null.under(scenarios[j]), departures, any_one)
        return trial if scenarios[j].is_plain else replace(trial, parts=[])

    pilot = _PILOT if settings.stops_early and total > 2 * _PILOT else total
    found = _resampled(null, trials, words, replace(settings, n_resamples=pilot))
    if pilot < total and found.pvalue < _FAR_ABOVE * max(settings.alpha, 0.05):
        found = _resampled(null, trials, words, replace(settings, n_resamples=total))
    found = replace(
        found, note=test_note(null.errors), method=_method(null.errors, found.n_resamples)
    )
    if found.pvalue <= settings.alpha or not with_textbook:
        return found
    is_textbook = scenarios[0].is_plain and null.fit.problem.survey is None
    textbook = trials(0) if is_textbook else _trial(null, departures, any_one, normal=True)
    if is_textbook:
        textbook = replace(textbook, draws=Rotations(joint_gram(textbook.parts), null.dof))
        textbook = _centred(textbook) if any_one else textbook
    extreme = np.sum(textbook.draw(0, 0, _TEXTBOOK_RESAMPLES) >= textbook.observed)
    pvalue, explained = (
        (extreme + 1) / (_TEXTBOOK_RESAMPLES + 1),
        -np.expm1(-textbook.observed / null.dof),
    )
    return replace(found, textbook_pvalue=pvalue, explained=explained)
