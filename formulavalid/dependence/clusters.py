"""Sums over clusters, from which their own scores show their variance."""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares, upper_factor
from formulavalid.numerics.rows import Rows

# A cluster with less leverage than this is restored by one factor for all its rows.
_SLIGHT = 0.02


def cluster_sums(units: Array, values: Array, weights: Array) -> Array:
    """(clusters, columns): the weighted sums of `values`."""
    return Rows.indicators(units, int(units.max()) + 1).cross(Rows.dense(values), weights)


class ClusterFits:
    """How far a model fits each cluster's own errors. Its hat matrix is `basis` @ `basis`.T.

    With M the cross-products of a cluster's rows of the basis, `squared` is ΣM² over the
    clusters that matter. `unseen` spans what is fitted to one cluster alone, and so leaves no
    residual from which to judge it.
    """

    def __init__(self, units: Array, basis: Array) -> None:
        self._units, self._basis = units, basis
        self._leverage = np.bincount(units, row_squares(basis))
        self._parts: list[tuple[Array, Array, Array]] = []
        self.squared, self.unseen = np.zeros((2, basis.shape[1], basis.shape[1]))
        order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
        starts, heavy = np.cumsum(sizes) - sizes, self._leverage > _SLIGHT
        for size in np.unique(sizes[heavy]):
            rows = order[starts[(sizes == size) & heavy, None] + np.arange(size)]
            left, singular, right = np.linalg.svd(basis[rows], full_matrices=False)
            room, right = 1 - singular**2, right.reshape(-1, basis.shape[1])
            seen = room > 1e-8
            self._parts.append((rows, left, np.where(seen, np.maximum(room, 1e-8) ** -0.5, 0.0)))
            self.squared += right.T @ (right * (singular**4 * seen).reshape(-1, 1))
            self.unseen += right[~seen.ravel()].T @ right[~seen.ravel()]

    def restored(self, resid: Array) -> Array:
        """Residuals with the covariance that each cluster's errors had before the fit:
        (I − H)^(−1/2) of them, cluster by cluster (Bell and McCaffrey 2002)."""
        result = resid / np.sqrt(1 - np.minimum(self._leverage, _SLIGHT) / 2)[self._units]
        for rows, left, growth in self._parts:
            along = np.einsum("gik,gi->gk", left, resid[rows]) * (growth - 1)
            result[rows] = resid[rows] + np.einsum("gik,gk->gi", left, along)
        return np.asarray(result)

    def weightiest(self, count: int) -> list[Array]:
        """R with R′R = M, for each of the clusters with the most leverage."""
        chosen = np.argsort(-self._leverage.round(12), kind="stable")[:count]
        return [upper_factor(self._basis[self._units == unit]) for unit in chosen]
