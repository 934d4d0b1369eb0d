"""Times to an event: Cox's proportional hazards. y is the event, and the mean a hazard ratio."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.outcomes import has_natural_event, positive_level
from formulavalid.data.formula.scope import Expression
from formulavalid.data.formula.survival import strata_terms, survival_codes
from formulavalid.errors import FormulaValidError, listing
from formulavalid.families.base import Family, Words
from formulavalid.families.outcome import Outcome, numbers_of
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.risk_sets import Baseline, RiskSets

# Times this close, as a share of their mean, differ only by rounding. R's survival has it too.
_TIED = 1.5e-8
_ADVICE = {
    "weights": "Use sampling_weights or freq_weights.",
    "exposure": "Its times are the exposure.",
    "trials": "For repeated rows, use freq_weights.",
    "time": "Its times go in Surv().",
}


def _times(data: Dataset) -> tuple[Array, Array]:
    """Each row's start and stop."""
    codes = survival_codes(data.syntax)[:-1]
    times, labels = [numbers_of(data, code) for code in codes], [*map(data.scope.label, codes)]
    dated = [data.scope.column(Expression(code)).kind == "date" for code in codes]
    if sum(dated) == 1:
        raise FormulaValidError(
            f"{labels[dated.index(True)]!r} holds dates. Give the time since the start of "
            "follow-up, or dates for both the start and the stop."
        )
    for values, label in zip(times, labels, strict=True):
        data.refuse(
            (values < 0) & (not any(dated)), label, "negative", "Times must be zero or more."
        )
    distinct, places = np.unique(times, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > _TIED * np.abs(distinct).mean()
    *start, stop = distinct[is_new][np.cumsum(is_new) - 1][places].reshape(len(codes), -1)
    if not start:
        return np.full(len(stop), -np.inf), stop
    data.refuse(
        stop <= start[0],
        labels[1],
        f"not after {labels[0]!r}",
        "Correct those rows or leave them out.",
    )
    return start[0], stop


def _strata(data: Dataset) -> Array:
    found = np.zeros(len(data.index), np.int64)
    for code in (code for codes in strata_terms(data.syntax).values() for code in codes):
        labels = data.scope.column(Expression(code)).labels()
        found = pd.factorize(found * len(labels.categories) + labels.codes, sort=True)[0]
    return found


@dataclass(frozen=True)
class Cox(Family):
    sets: RiskSets | None = None

    words = Words(
        deviance="−2 log partial likelihood",
        misfit="partial likelihood",
        predictor="log hazard ratio",
        residual="deviance residual",
    )
    is_discrete = True
    has_baseline = True
    ratios: ClassVar = {"log": "hazard ratio"}

    @property
    def title(self) -> str:
        return "Cox"

    def estimation(self, how: str) -> str:
        return f"as a Cox model with Efron's (1977) ties, by {how}"

    def predictor_label(self, response: str) -> str:
        return self.words.predictor

    def mean_label(self, response: str) -> str:
        return self.ratio

    def check_request(self, data: Dataset) -> None:
        for option, advice in _ADVICE.items():
            if option in data.options:
                raise FormulaValidError(f"A Cox model takes no {option}=. {advice}")
        super().check_request(data)

    def event_label(self, data: Dataset, positive: Hashable) -> Hashable:
        """A group with no events could not tell its one code from an event's."""
        code = survival_codes(data.syntax)[-1]
        known = replace(
            data, columns={name: data.columns[name] for name in data.scope.columns_in(code)}
        ).complete("drop")
        column, label = known.scope.column(Expression(code)), data.scope.label(code)
        labels = column.labels()
        if positive is None and (column.kind != "label" or column.written_numbers):
            values = column.numbers(label, known.index)
            # As in R, 1 is censored where 2 is the event.
            event = 2 if values.max() == 2 and values.min() >= 1 else 1
            remedy = f"If it has several outcomes, name the event, as in '{label} == 2'."
            known.refuse(
                (values != event) & (values != event - 1), label, "neither 0 nor 1", remedy
            )
            return labels.categories[-1] if values.max() == event else event
        if positive is None and not (has_natural_event(labels) and len(labels.categories) > 1):
            raise FormulaValidError(
                f"{label!r} has the labels {listing(labels.categories)}. Name the event with "
                "positive=."
            )
        found: Hashable = labels.categories[positive_level(label, labels, positive)]
        return found

    def read(self, data: Dataset, positive: object) -> Outcome:
        code = survival_codes(data.syntax)[-1]
        labels = data.scope.column(Expression(code)).labels()
        y = np.asarray(labels.categories == positive, float)[labels.codes]
        data.refuse(
            np.full(len(y), not y.any()),
            data.scope.label(code),
            "censored",
            "A Cox model needs events.",
        )
        return Outcome(y, None if positive == 1 else str(positive))

    def on_rows(self, data: Dataset, outcome: Outcome) -> Family:
        return replace(self, sets=RiskSets(*_times(data), outcome.y > 0, _strata(data)))

    def scale_bounds(self, outcome: Outcome) -> tuple[float, float]:
        return 1.0, 1.0

    def shares_likelihood(self, other: Family) -> bool:
        ours, theirs = self.sets, other.sets if isinstance(other, Cox) else None
        if ours is None or theirs is None:
            return False
        strata = np.array_equal(*(pd.factorize(own.strata)[0] for own in (ours, theirs)))
        return strata and np.array_equal([ours.start, ours.stop], [theirs.start, theirs.stop])

    def baseline(self, weights: Array, predictor: Array) -> Baseline:
        assert self.sets is not None
        return Baseline(self.sets, weights, predictor)

    def variance(self, mean: Array) -> Array:
        return mean

    def start(self, y: Array, weights: Array) -> Array:
        return np.zeros(len(y))

    def working(self, y: Array, weights: Array, predictor: Array) -> tuple[Array, Array]:
        return self.baseline(weights, predictor).working

    def expected(self, mean: Array, weights: Array) -> Array:
        return np.asarray(self.baseline(weights, np.log(mean)).expected / weights)

    def standardised(self, y: Array, expected: Array, weights: Array) -> Array:
        """Deviance residuals, since an early event's Pearson residual is huge as a rule."""
        return np.asarray(np.sign(y - expected) * np.sqrt(self.row_deviances(y, expected, weights)))

    def row_deviances(self, y: Array, expected: Array, weights: Array) -> Array:
        return np.asarray(2 * weights * np.maximum(special.kl_div(y, expected), 0))

    def deviance(self, y: Array, mean: Array, weights: Array) -> float:
        if not np.all((mean > 0) & np.isfinite(mean)):
            return np.inf
        return -2 * self.baseline(weights, np.log(mean)).loglike

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        return -self.deviance(y, mean, weights) / 2

    def effective_rows(self, y: Array) -> float:
        return float(y.sum())

    def noise_limits(
        self, mean: Array, weights: Array, scale: Array, alpha: float, critical: Array
    ) -> Array:
        """A hazard ratio is never observed."""
        return np.full((2, len(mean)), np.nan)

    def is_sparse(self, working_weights: Array) -> bool:
        return True

    def is_binary(self, y: Array) -> bool:
        return True
