"""Counts: the Poisson and negative binomial families."""

from typing import ClassVar

import numpy as np
from scipy import special
lazy from scipy import stats

from formulavalid.data.formula.dataset import Dataset
from formulavalid.errors import FormulaValidError
from formulavalid.families.base import SIDES, Family, tails
from formulavalid.families.outcome import Outcome
from formulavalid.families.rare import is_rare
from formulavalid.numerics.arrays import Array

# From this expected count on, a Poisson count is as good as log-normal.
_LARGE_COUNT = 100
# The usual rule for when an expected count is large enough to be read on its own.
_READABLE_COUNT = 5
# A Poisson mean of this size gives a zero one time in forty.
_RULED_OUT = -np.log(0.025)
# An interval of a hundredfold each way, beyond which the normal approximation is not trusted.
_WIDE = np.log(100)


def _above_zero(mean: Array) -> Array:
    """Far from the last event a mean may underflow, and statsmodels would divide 0 by 0."""
    return mean if mean.all() else np.where(mean == 0, 1e-290, mean)


class Counts(Family):
    """The dispersion is estimated, but never below 1."""

    is_discrete = True
    ratios: ClassVar = {"log": "rate ratio"}

    @property
    def title(self) -> str:
        return self.name.replace("poisson", "Poisson")

    def read(self, data: Dataset, positive: object) -> Outcome:
        return self._checked(data, super().read(data, positive))

    def _checked(self, data: Dataset, outcome: Outcome) -> Outcome:
        label, y = data.response_label, outcome.y
        data.refuse(y < 0, label, "negative", "Counts must be zero or more.")
        if y.max() == self.mean_range[0] or y.min() == self.mean_range[1]:
            raise FormulaValidError(
                f"{label!r} has the same outcome in every row, so nothing can be fitted."
            )
        return outcome

    def scale_bounds(self, outcome: Outcome) -> tuple[float, float]:
        # A single event cannot be overdispersed, however its Pearson residuals may look.
        return 1.0, 1.0 if self.is_binary(outcome.y) and np.max(outcome.trials) <= 1 else np.inf

    def is_binary(self, y: Array) -> bool:
        return bool(np.all((y == 0) | (y == 1)))

    def start(self, y: Array, weights: Array) -> Array:
        return self.link.predictor(y + 0.1 * min(float(y.mean()), 1.0))

    def _linearised(self, predictor: Array) -> tuple[Array, Array]:
        mean = np.maximum(self.link.mean(predictor), 1e-15)  # Where statsmodels' links clip.
        return mean, self.stock.link.deriv(mean)

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        return float(self.stock.loglike(y, _above_zero(mean), weights))

    def deviance(self, y: Array, mean: Array, weights: Array) -> float:
        return super().deviance(y, _above_zero(mean), weights)

    def row_deviances(self, y: Array, expected: Array, weights: Array) -> Array:
        return super().row_deviances(y, _above_zero(expected), weights)

    def _tails(self, scale: Array, alpha: float, critical: Array) -> Array:
        """(2, rows). An estimated dispersion moves them out, as far as t lies beyond the normal."""
        return np.where(scale > 1, special.ndtr(SIDES * critical), tails(alpha))

    def noise_limits(
        self, mean: Array, weights: Array, scale: Array, alpha: float, critical: Array
    ) -> Array:
        noise, ends = scale * self.variance(mean) / weights, self._tails(scale, alpha, critical)
        limits = np.where(
            mean > 0, mean * np.exp(stats.norm.ppf(ends) * np.sqrt(noise) / mean), 0.0
        )
        # A rate with weights is a count over its weight.
        small = np.flatnonzero((mean > 0) & (mean * weights < _LARGE_COUNT * scale))
        counts, share = (
            (mean * weights)[small],
            np.minimum(mean / (noise * weights), 1 - 1e-9)[small],
        )
        limits[:, small] = (
            stats.nbinom.ppf(ends[:, small], counts * share / (1 - share), share) / weights[small]
        )
        return np.asarray(limits - mean)

    def unfounded_upper(self, predictor: Array, half: Array, scale: float) -> Array:
        """Among rows without events, the likelihood is flat below the estimate and falls steeply
        above it. A symmetric interval then reaches counts that one empty row would rule out."""
        expected = predictor - np.log(scale)
        absurd = (expected < 0) & (half > _WIDE) & (expected + half > np.log(_RULED_OUT))
        return np.asarray(absurd & self.link.is_log)

    def rare_rates(self, predictor: Array, weights: Array) -> Array | None:
        mean = self._linearised(predictor)[0]
        rates = np.maximum(weights * self.variance(mean), 1e-15)
        if not (rows := is_rare(rates)).any():
            return None
        is_up = (mean < self.mean_range[1] / 2) != self.link.is_decreasing
        return np.asarray(np.where(is_up, rates, -rates) * rows)

    def size_power(self, working_weights: Array) -> int:
        # From a mean of 2 on, a count's mean deviation is within 5% of a normal's.
        return 1 if np.quantile(working_weights, 0.1) >= 2 else 2

    def is_sparse(self, working_weights: Array) -> bool:
        return bool(np.median(working_weights) < _READABLE_COUNT)
