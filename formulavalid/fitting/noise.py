"""A covariance of the errors, up to scale: D^½ R D^½, with variances D and correlations R."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.numerics.arrays import Array
lazy from formulavalid.numerics.kalman import earlier_sums, gains, whiten, whiten_transposed


@dataclass(frozen=True, eq=False)
class Series:
    """The rows in `order` of time, with the `gaps` before them, in typical steps.

    A gap is 0 at a tie, and infinite where a new series starts.
    """

    order: Array
    gaps: Array


@dataclass(frozen=True, eq=False)
class Correlation:
    """A `share` of the variance is correlated as exp(−gap/`reach`), and the rest is white.

    With a reach of 0, that share is common to the rows at one time and to no others. With an
    infinite one, it is common to a whole series.
    """

    series: Series
    reach: float
    share: float

    @property
    def rho(self) -> float:
        """The correlated part's correlation across one typical step."""
        return float(np.exp(-1 / self.reach)) if self.reach else 0.0

    @property
    def _decay(self) -> Array:
        gaps = self.series.gaps
        if 0 < self.reach < np.inf:
            return np.asarray(np.exp(-gaps / self.reach))
        return (np.isfinite(gaps) if self.reach else gaps == 0).astype(float)

    @cached_property
    def _filter(self) -> tuple[Array, Array, Array, Array]:
        decay = self._decay
        return (self.series.order, decay, *gains(decay, self.share))

    @property
    def log_det(self) -> float:
        return -2 * float(np.log(self._filter[-1]).sum())

    def whiten(self, values: Array) -> Array:
        return whiten(np.require(values, float, ["C", "W"]), *self._filter)

    def solve(self, values: Array) -> Array:
        """R⁻¹ @ values."""
        return whiten_transposed(self.whiten(values), *self._filter)

    def form(self, values: Array) -> Array:
        """values′ R values."""
        values = np.require(values, float, ["C", "W"])
        lagged = values.T @ earlier_sums(values, *self._filter[:2])
        return np.asarray(values.T @ values + self.share * (lagged + lagged.T))


@dataclass(frozen=True, eq=False)
class Noise:
    """Row i has the variance scale × `variance[i]` / weight[i]. None stands for the textbook's."""

    variance: Array | None = None
    correlation: Correlation | None = None

    @property
    def is_plain(self) -> bool:
        return self.variance is None and self.correlation is None

    def precision(self, weights: Array) -> Array:
        return weights if self.variance is None else weights / self.variance

    def whiten(self, values: Array, weights: Array) -> Array:
        """Columns (n, m) in coordinates where the errors are independent, with equal variance."""
        values = values * np.sqrt(self.precision(weights))[:, None]
        return values if self.correlation is None else self.correlation.whiten(values)

    def solve(self, values: Array, weights: Array) -> Array:
        """The inverse covariance times `values`."""
        root = np.sqrt(self.precision(weights))[:, None]
        values = values * root
        return np.asarray(root * (self.correlation.solve(values) if self.correlation else values))

    def form(self, values: Array, weights: Array) -> Array:
        """The covariance of values′ @ errors."""
        values = values / np.sqrt(self.precision(weights))[:, None]
        return np.asarray(self.correlation.form(values) if self.correlation else values.T @ values)


PLAIN = Noise()
