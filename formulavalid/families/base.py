"""What a family owns: its response, dispersion, likelihood, working model and noise."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
lazy from scipy import stats
lazy from statsmodels.genmod.families import Family as StockFamily

from formulavalid.data.formula.dataset import Dataset
from formulavalid.errors import FormulaValidError
from formulavalid.families.link import Link
from formulavalid.families.outcome import Outcome, read_outcome
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.risk_sets import Baseline

type _Stock = StockFamily

SIDES = np.array([[-1.0], [1.0]])


class Words(NamedTuple):
    """What a report calls the family's quantities."""

    deviance: str = "deviance"
    misfit: str = "likelihood"
    scale: str = "dispersion"
    explained: str = "share explained"
    gain: str = "fall in deviance"
    sequential_tests: str = "Analysis of deviance"
    predictor: str = "linear predictor"
    residual: str = "Pearson residual"


@dataclass(frozen=True)
class Family:
    """A generalised linear model on statsmodels' family `stock`. By default the response is
    continuous, its mean positive, and its dispersion free."""

    name: str
    link: Link
    stock: _Stock

    words: ClassVar[Words] = Words()
    # The model is linear in y itself, so it needs no iteration, and residuals can be permuted.
    is_linear: ClassVar[bool] = False
    # The variance does not depend on the mean, and the errors are taken for normal.
    is_normal: ClassVar[bool] = False
    # y is a number of events: the deviance has no units, and a mean can run to zero at no cost.
    is_discrete: ClassVar[bool] = False
    # A baseline hazard takes the place of the intercept, and ties the rows' likelihoods together.
    has_baseline: ClassVar[bool] = False
    estimates_theta: ClassVar[bool] = False
    ratios: ClassVar[dict[str, str]] = {"log": "ratio of means"}
    mean_range: ClassVar[tuple[float, float]] = (0.0, np.inf)

    @property
    def title(self) -> str:
        return self.name

    @property
    def parameters(self) -> str:
        """A sentence on the family's own parameters, if it has any."""
        return ""

    @property
    def ratio(self) -> str:
        """What the exponential of a difference in the predictor is called, if it is a ratio."""
        return self.ratios.get(self.link.name, "")

    @property
    def ratio_plural(self) -> str:
        return self.ratio.replace("ratio", "ratios")

    @property
    def theta(self) -> float:
        """The negative binomial's."""
        return np.nan

    def with_theta(self, theta: float) -> Family:
        raise NotImplementedError

    def estimation(self, how: str) -> str:
        """What follows "The model was fitted", where it was fitted by `how`."""
        return f"with the {self.title} family and {self.link.name} link, by {how}"

    def predictor_label(self, response: str) -> str:
        return self.link.applied_to(response)

    def mean_label(self, response: str) -> str:
        return response

    def check_request(self, data: Dataset) -> None:
        """Refuse a left side or an option that the family has no use for."""
        if len(data.syntax.left) > 1:
            raise FormulaValidError(
                "The formula needs one response. For a sum, write I(a + b) ~ ..."
            )
        if "trials" in data.options:
            raise FormulaValidError("trials needs family='binomial' and one column of successes.")

    def event_label(self, data: Dataset, positive: Hashable) -> Hashable:
        """The option `positive`, as far as the whole table must settle it."""
        return positive

    def without_empty(self, data: Dataset) -> Dataset:
        """Without the rows whose response holds no information."""
        return data

    def read(self, data: Dataset, positive: object) -> Outcome:
        return read_outcome(data, data.syntax.left[0], positive)

    def on_rows(self, data: Dataset, outcome: Outcome) -> Family:
        """With whatever else its likelihood must know of the rows."""
        return self

    def shares_likelihood(self, other: Family) -> bool:
        """Whether two models of one response can be compared."""
        return type(self) is type(other)

    def baseline(self, weights: Array, predictor: Array) -> Baseline | None:
        return None

    def scale_bounds(self, outcome: Outcome) -> tuple[float, float]:
        """Between which values the dispersion is estimated."""
        return 0.0, np.inf

    def variance(self, mean: Array) -> Array | float:
        return np.asarray(self.stock.variance(mean))

    def start(self, y: Array, weights: Array) -> Array:
        """A predictor near the data from which to iterate."""
        if np.all(y > 0):
            return self.link.predictor(y)
        return self.link.predictor(np.maximum(self.stock.starting_mu(y), np.abs(y).mean() / 10))

    def working(self, y: Array, weights: Array, predictor: Array) -> tuple[Array, Array]:
        """The response and weights of the linear model that approximates this one.

        Their product with the working residual is each row's score contribution.
        """
        with np.errstate(all="ignore"):
            mean, stretch = self._linearised(predictor)
            return predictor + (y - mean) * stretch, weights / (stretch**2 * self.variance(mean))

    def _linearised(self, predictor: Array) -> tuple[Array, Array | float]:
        """The mean, and d predictor / d mean."""
        return self.link.mean(predictor), 1 / self.link.slope(predictor)

    def expected(self, mean: Array, weights: Array) -> Array:
        """What each y is expected to be."""
        return mean

    def standardised(self, y: Array, expected: Array, weights: Array) -> Array:
        """Pearson's residuals."""
        return np.asarray(
            (y - expected) * np.sqrt(weights / np.maximum(self.variance(expected), 1e-300))
        )

    def row_deviances(self, y: Array, expected: Array, weights: Array) -> Array:
        return np.asarray(self.stock.resid_dev(y, expected, weights) ** 2)

    def effective_rows(self, y: Array) -> float:
        """The size of the sample, for the BIC."""
        return len(y)

    def deviance(self, y: Array, mean: Array, weights: Array) -> float:
        """Infinite where a mean is not one that the family can have."""
        low, high = self.mean_range
        with np.errstate(all="ignore"):
            valid = np.all(np.isfinite(mean)) and low <= mean.min() and mean.max() <= high
            return float(self.stock.deviance(y, mean, weights)) if valid else np.inf

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        return float(self.stock.loglike(y, mean, weights, scale=max(scale, 1e-30)))

    def noise_limits(
        self, mean: Array, weights: Array, scale: Array, alpha: float, critical: Array
    ) -> Array:
        """(2, rows): how far an observation may lie from a known mean, by a law with the family's
        two moments. `critical` is the t quantile that goes with `alpha`."""
        shapes = (mean**2 / (scale * self.variance(mean) / weights)).astype(np.float32)
        shapes, which = np.unique(shapes, return_inverse=True)
        return np.asarray(mean * (stats.gamma.ppf(tails(alpha), shapes) / shapes)[:, which] - mean)

    def unfounded_upper(self, predictor: Array, half: Array, scale: float) -> Array:
        """Where the limit `predictor` + `half`, for a row of weight 1, is one that the data
        themselves rule out."""
        return np.zeros(len(predictor), bool)

    def is_sparse(self, working_weights: Array) -> bool:
        """Whether single rows say so little that figures should average them in bins."""
        return False

    def rare_rates(self, predictor: Array, weights: Array) -> Array | None:
        """The `rates` that `families.rare` describes."""
        return None

    def size_power(self, working_weights: Array) -> int:
        """The power of |residual| whose mean shows the variance. The first is less swayed by
        outliers, but holds only if the errors keep their shape as the mean changes."""
        return 1

    def is_binary(self, y: Array) -> bool:
        return False


def tails(alpha: float) -> Array:
    """(2, 1): the probabilities at the ends of an interval."""
    return np.asarray(0.5 + SIDES * (0.5 - alpha / 2))
