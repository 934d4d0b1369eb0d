"""Yes/no outcomes, and successes among trials."""

import copy
from typing import ClassVar

import numpy as np
lazy from scipy import stats

from formulavalid.data.formula.dataset import Dataset
from formulavalid.errors import FormulaValidError
from formulavalid.families.counts import Counts
from formulavalid.families.outcome import Outcome, numbers_of, read_outcome
from formulavalid.numerics.arrays import Array

# Below this dispersion, the binomial's own quantiles are used for a new observation.
_NEARLY_BINOMIAL = 1.1


class Binomial(Counts):
    """y is a proportion, and its trials are a factor of the weights."""

    mean_range = (0.0, 1.0)
    ratios: ClassVar = {"logit": "odds ratio", "log": "risk ratio", "cloglog": "hazard ratio"}

    def mean_label(self, response: str) -> str:
        return f"probability of {response}"

    def check_request(self, data: Dataset) -> None:
        if len(data.syntax.left) > 2:
            super().check_request(data)
        if "trials" in data.options and len(data.syntax.left) > 1:
            raise FormulaValidError("trials needs family='binomial' and one column of successes.")

    def without_empty(self, data: Dataset) -> Dataset:
        if len(data.syntax.left) == 1:
            return data
        successes, failures = (numbers_of(data, code) for code in data.syntax.left)
        return data.without((successes == 0) & (failures == 0), "zero trials")

    def read(self, data: Dataset, positive: object) -> Outcome:
        y, event, _ = read_outcome(data, data.syntax.left[0], positive, two_valued=True)
        label, left, trials = data.response_label, data.syntax.left, data.numbers("trials")
        if len(left) == 2:
            failures = numbers_of(data, left[1])
            data.refuse(failures < 0, data.scope.label(left[1]), "negative")
            trials = y + failures
        if trials is None:
            remedy = "For counts, give trials=. For two other codes, name the event with positive=."
            data.refuse(y > 1, label, "above 1", remedy)
            weights = data.numbers("weights")
            if weights is not None and np.any(weights != 1) and self.is_binary(y):
                raise FormulaValidError(
                    f"Each row of {label!r} is a single yes or no, whose variance weights= cannot "
                    "change. For a survey's weights, use sampling_weights=. If they count how "
                    "often each row occurs, use freq_weights=."
                )
            return self._checked(data, Outcome(y, event))
        data.refuse(y < 0, label, "negative", "Counts must be zero or more.")
        data.refuse(y > trials, label, "more than the number of trials")
        return self._checked(data, Outcome(y / trials, event, trials))

    def start(self, y: Array, weights: Array) -> Array:
        return self.link.predictor((weights * y + 0.5) / (weights + 1))

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        stock = copy.copy(self.stock)
        stock.n = trials
        return float(stock.loglike(y, mean, weights / trials))

    def noise_limits(
        self, mean: Array, weights: Array, scale: Array, alpha: float, critical: Array
    ) -> Array:
        trials, ends = np.maximum(np.round(weights), 1), self._tails(scale, alpha, critical)
        size = mean * (1 - mean) / (scale * self.variance(mean) / weights) - 1
        counted = stats.binom.ppf(ends, trials, mean) / trials
        # The nearest whole count is the quantile of a count with this shape.
        dispersed = np.round(trials * stats.beta.ppf(ends, mean * size, (1 - mean) * size)) / trials
        return np.asarray(
            np.where((scale < _NEARLY_BINOMIAL) | ~(size > 0), counted, dispersed) - mean
        )
