"""The scores of permuted residuals on many rows, drawn without a pass over them.

Sums of very many permuted values are normal (Hájek 1961), with moments that follow from the
columns' cross-products. A column may rest on a few rows, so those still draw real residuals.
"""

import numpy as np
from scipy.linalg import block_diag

from formulavalid.inference.directions import Directions, joint_gram
from formulavalid.inference.null_draws import thin_root, weightiest
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares

DRAWN_ROWS = 300


class PermutationLimit:
    """For the null model's basis, followed by the `parts`."""

    def __init__(self, null: NullModel, parts: list[Directions]) -> None:
        weights = row_squares(null.basis) + sum(own.row_squares() for own in parts)
        rows, ones = weightiest(weights, DRAWN_ROWS), np.ones((null.nobs, 1))
        self._columns = np.hstack([null.basis[rows], *(own.rows(rows) for own in parts)])
        self._sums = np.vstack([null.basis.T @ ones, *(own.against(ones) for own in parts)])[:, 0]
        gram = block_diag(np.eye(null.basis.shape[1]), *([joint_gram(parts)] if parts else []))
        # A permutation keeps the residuals' sum.
        self._columns -= self._sums / null.nobs
        gram -= np.outer(self._sums, self._sums) / null.nobs + self._columns.T @ self._columns
        self._rest = thin_root(gram, null.nobs)

    def scores(
        self, pool: Array, mean: float, spread: float, key: int, start: int, count: int
    ) -> Array:
        """(columns, count), for residuals with this `mean` and `spread`."""
        generator = np.random.default_rng([key, start])
        drawn = (generator.choice(pool, (count, len(self._columns))) - mean) @ self._columns
        rest = generator.standard_normal((count, len(self._rest))) @ self._rest
        return np.asarray((drawn + spread * rest + mean * self._sums).T)
