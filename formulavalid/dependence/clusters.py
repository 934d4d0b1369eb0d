"""Sums over clusters, from which their own scores show their variance."""

from collections.abc import Callable

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares, upper_factor
from formulavalid.numerics.rows import Rows

# A cluster with less leverage than this is restored by one factor for all its rows.
_SLIGHT = 0.02
# From this leverage on, a direction is fitted to one cluster alone.
_WHOLE = 1 - 1e-8


def cluster_sums(units: Array, values: Array, weights: Array) -> Array:
    """(clusters, columns): the weighted sums of `values`."""
    return Rows.indicators(units, int(units.max()) + 1).cross(Rows.dense(values), weights)


def _hat_eigenvectors(blocks: Array) -> tuple[Array, Array]:
    """Of BB′ for each cluster's rows B, with their eigenvalues."""
    if blocks.shape[1] > blocks.shape[2]:
        vectors, singular, _ = np.linalg.svd(blocks, full_matrices=False)
        return vectors, singular**2
    values, vectors = np.linalg.eigh(blocks @ blocks.transpose(0, 2, 1))
    return vectors, np.maximum(values, 0)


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
        order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
        starts, heavy = np.cumsum(sizes) - sizes, self._leverage > _SLIGHT
        for size in np.unique(sizes[heavy]):
            rows = order[starts[(sizes == size) & heavy, None] + np.arange(size)]
            self._parts.append((rows, *_hat_eigenvectors(basis[rows])))

    def _summed(self, factor: Callable[[Array], Array]) -> Array:
        """Σ B′ f(H) B over the clusters, for a function of the eigenvalues of H."""
        total = np.zeros((self._basis.shape[1],) * 2)
        for rows, vectors, values in self._parts:
            factors = factor(values)
            if not (used := factors.any(axis=0)).any():
                continue
            roots = vectors[..., used] * np.sqrt(factors[:, None, used])
            own = (roots.mT @ self._basis[rows]).reshape(-1, len(total))
            total += own.T @ own
        return total

    @property
    def squared(self) -> Array:
        return self._summed(lambda values: values * (values < _WHOLE))

    @property
    def unseen(self) -> Array:
        return self._summed(lambda values: 1.0 * (values >= _WHOLE))

    def restored(self, resid: Array) -> Array:
        """Residuals with the covariance that each cluster's errors had before the fit:
        (I − H)^(−1/2) of them, cluster by cluster (Bell and McCaffrey 2002)."""
        result = resid / np.sqrt(1 - np.minimum(self._leverage, _SLIGHT) / 2)[self._units]
        for rows, left, values in self._parts:
            growth = (values < _WHOLE) / np.sqrt(1 - np.minimum(values, _WHOLE))
            along = np.einsum("gik,gi->gk", left, resid[rows]) * (growth - 1)
            result[rows] = resid[rows] + np.einsum("gik,gk->gi", left, along)
        return np.asarray(result)

    def weightiest(self, count: int) -> list[Array]:
        """R with R′R = M, for each of the clusters with the most leverage."""
        chosen = np.argsort(-self._leverage.round(12), kind="stable")[:count]
        return [upper_factor(self._basis[self._units == unit]) for unit in chosen]
