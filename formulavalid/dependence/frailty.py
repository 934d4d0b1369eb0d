"""A model of the few clusters of a Cox model: each multiplies its rows' hazards by a frailty.

Two to five clusters say little of their own covariance, and the model may be wrong. So the
covariance of the scores is taken as the mean of the two.
"""

from dataclasses import dataclass

import numpy as np

from formulavalid.dependence.clusters import cluster_sums
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.risk_sets import Baseline


@dataclass(frozen=True)
class Frailties:
    """Some columns' `information`, and the `pulls` (clusters, columns) of each log frailty on their
    scores. The clusters have `expected` events, and their log frailties the sample `variance`."""

    information: Array
    pulls: Array
    expected: Array
    variance: float

    @classmethod
    def of(cls, baseline: Baseline, units: Array, columns: Array) -> Frailties:
        informed = baseline.expected[:, None] * columns - baseline.shared(columns)
        expected = np.bincount(units, baseline.expected) + 0.5  # A cluster may have no events.
        logs = np.log1p(np.bincount(units, baseline.resid) / expected)
        pulls = cluster_sums(units, informed, np.ones(len(units)))
        return cls(columns.T @ informed, pulls, expected, float(logs @ logs) / (len(logs) - 1))

    @property
    def between(self) -> Array:
        """What the frailties add to the scores' covariance."""
        return np.asarray(self.variance * self.pulls.T @ self.pulls)

    @property
    def dof(self) -> float:
        """The differences among the clusters that fitting the columns leaves."""
        inverse = np.linalg.pinv(self.information, 1e-10, hermitian=True)
        taken = np.sum(self.pulls @ inverse * self.pulls / self.expected[:, None])
        return max(len(self.expected) - 1 - float(taken), 1.0)
