"""Cox's partial likelihood with Efron's (1977) ties, in a few passes over the rows.

Each event has a row of its own. The l-th of d events at one time sees the risk set with l/d of
their risks removed, and has their mean weight c. With D its total risk and x̄ its mean of x:

    log likelihood = Σ weight·η over the events − Σ c log D
    information    = Σ expected·xx′ over the rows − Σ c x̄x̄′

The first sum is the information of a Poisson model with the baseline hazard known, and the second
is what estimating that hazard takes from it.
"""

from functools import cached_property

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.rows import Rows
lazy from formulavalid.numerics.row_kernels import later_totals

# The working weight of a row that is in no event's risk set.
_NO_WEIGHT = 1e-12
# Past this log hazard ratio, the risks overflow.
_LARGEST = 700.0


class RiskSets:
    """A row is at risk after its `start`, up to and at its `stop`, within its stratum.

    The distinct moments of events are numbered by stratum and then by time. Each row is at risk
    from its `first` moment until before its `last`. `events` lists rows, in order of `moment`.
    """

    def __init__(self, start: Array, stop: Array, is_event: Array, strata: Array) -> None:
        self.start, self.stop, self.is_event, self.strata = start, stop, is_event, strata
        times = np.unique(stop[is_event])
        keys = [
            strata * (len(times) + 1) + np.searchsorted(times, own, "right")
            for own in (start, stop)
        ]
        moments = np.unique(keys[1][is_event])
        self.first, self.last = (np.searchsorted(moments, own, "right") for own in keys)
        events = np.flatnonzero(is_event)
        self.events = events[np.argsort(self.last[events], kind="stable")]
        self.moment = self.last[self.events] - 1
        self.ties = np.bincount(self.moment)
        self._starts = np.cumsum(self.ties) - self.ties
        earlier = np.arange(len(events)) - self._starts[self.moment]
        self.fraction = earlier / self.ties[self.moment]
        self.is_ever_at_risk = self.last > self.first
        self.ones = Rows.dense(np.ones((len(stop), 1)))
        self._leaving = Rows.indicators(self.last, len(self.ties) + 1)
        self._entering = (
            Rows.indicators(self.first, len(self.ties) + 1) if self.first.any() else None
        )
        self._tied = Rows.indicators(self.moment, len(self.ties))

    def by_moment(self, values: Array) -> Array:
        """Totals of values that each event has."""
        return np.add.reduceat(values, self._starts)

    def totals(self, rows: Rows, weights: Array) -> Array:
        """(events, columns): the weighted sums over each event's risk set."""
        changes = self._leaving.cross(rows, weights)
        if self._entering is not None:
            changes -= self._entering.cross(rows, weights)
        tied = changes  # Without ties, every fraction is zero.
        if len(self.ties) < len(self.events):
            tied = self._tied.cross(rows.take(self.events), weights[self.events])
        return later_totals(changes, tied, self.moment, self.fraction)


class Baseline:
    """The baseline hazard that is likeliest for one `predictor`."""

    def __init__(self, sets: RiskSets, weights: Array, predictor: Array) -> None:
        self.sets, self.predictor, self._weights = sets, predictor, weights
        self._centred = predictor - predictor.max()
        self._risks = weights * np.exp(self._centred) * sets.is_ever_at_risk
        self._observed = weights * sets.is_event
        self._counts = (sets.by_moment(weights[sets.events]) / sets.ties)[sets.moment]
        totals = sets.totals(sets.ones, self._risks)[:, 0]
        # Rounding could leave a risk set less than its own event's share of it.
        self._totals = np.maximum(
            totals, self._risks[sets.events] / sets.ties[sets.moment] + 1e-290
        )

    @property
    def loglike(self) -> float:
        if not np.abs(self.predictor).max() < _LARGEST:
            return -np.inf
        return float(self._observed @ self._centred - self._counts @ np.log(self._totals))

    def means(self, rows: Rows) -> Array:
        """(events, columns): x̄."""
        return np.asarray(self.sets.totals(rows, self._risks) / self._totals[:, None])

    def taken(self, rows: Rows) -> Array:
        """(events, columns): √c x̄, whose cross-products the baseline takes from the information."""
        return np.asarray(self.means(rows) * np.sqrt(self._counts)[:, None])

    def accrued(self, values: Array) -> Array:
        """(rows, columns): each event's `values`, shared out by the rows' chances of it."""
        sets, steps = self.sets, values * (self._counts / self._totals)[:, None]
        totals = np.cumsum(np.vstack([np.zeros(values.shape[1]), sets.by_moment(steps)]), axis=0)
        found = totals[sets.last] - totals[sets.first]
        found[sets.events] -= sets.by_moment(steps * sets.fraction[:, None])[sets.moment]
        return np.asarray(found * self._risks[:, None])

    def shared(self, columns: Array) -> Array:
        """`expected`·columns, less this, is the information matrix of η times the columns."""
        return self.accrued(self.means(Rows.dense(columns)))

    @cached_property
    def expected(self) -> Array:
        """Each row's weighted number of events."""
        return np.maximum(self.accrued(np.ones((len(self._counts), 1)))[:, 0], 0.0)

    @property
    def resid(self) -> Array:
        """Weighted martingale residuals, which are the scores of η."""
        return np.asarray(self._observed - self.expected)

    @property
    def working(self) -> tuple[Array, Array]:
        """The working response and weights of a Poisson model in which this hazard is known."""
        expected = np.maximum(self.expected, _NO_WEIGHT * self._weights)
        return self.predictor + self.resid / expected, expected

    def scores(self, columns: Array, over_time: Array | None = None) -> Array:
        """Each row's own part of the columns' scores, ∫(x − x̄)dM (Lin and Wei 1989). The columns
        may be multiplied by a function `over_time`, given at each event."""
        sets, means = self.sets, self.means(Rows.dense(columns))
        factors = np.ones((len(means), 1)) if over_time is None else over_time[:, None]
        found = self.accrued(means * factors) - columns * self.accrued(factors)
        centres = (sets.by_moment(means) / sets.ties[:, None])[sets.moment]
        found[sets.events] += (
            (columns[sets.events] - centres) * self._observed[sets.events, None] * factors
        )
        return np.asarray(found)

    def information(self, columns: Array, over_time: Array) -> Array:
        """With each event's part multiplied by its value of `over_time`."""
        taken, factors = self.taken(Rows.dense(columns)), over_time[:, None]
        return np.asarray(
            columns.T @ (columns * self.accrued(factors)) - taken.T @ (taken * factors)
        )
