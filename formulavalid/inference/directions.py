"""The directions in which a null model may be wrong."""

from dataclasses import replace

import numpy as np

from formulavalid.dependence.clusters import cluster_sums
from formulavalid.design.blocks import Block
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares, row_squares
from formulavalid.numerics.rows import Rows

# Up to this many rows, dense columns are as quick as sparse ones.
_FEW_ROWS = 500


class Directions:
    """A block's columns, whitened, with the null model projected out.

    Many sparse rows that need only be weighted stay sparse, and are projected when they are used.
    `raw_squares` holds the columns' squared lengths before the projection.
    """

    def __init__(self, null: NullModel, block: Block) -> None:
        self.null, self._weights = null, null.ones
        self._overlap = np.zeros((null.basis.shape[1], block.width))
        self._taken = np.empty((0, block.width))
        self._gram: Array | None = None
        if block.rows.is_dense or null.nobs <= _FEW_ROWS or not null.is_by_row:
            values = null.whitened(block.to_array())
            self.raw_squares, self._block = (
                column_squares(values),
                Block.dense(null.project(values)),
            )
            self._taken = null.taken(self._block.to_array())
            return
        rows = block.rows.take(null.order)
        if not null.is_unweighted:
            rows = replace(rows, values=rows.values * null.root_w[:, None])
        self._block = Block(rows, block.transform)
        raw, self._overlap = self._cross(self), self.against(null.basis).T
        self.raw_squares, self._gram = np.diag(raw), raw - self._overlap.T @ self._overlap

    @property
    def width(self) -> int:
        return self._block.width

    def rows(self, rows: Array | slice = slice(None)) -> Array:
        values = self._block.take(rows).to_array()
        return values - self.null.basis[rows] @ self._overlap if self._overlap.any() else values

    def unprojected(self, rows: Array) -> tuple[Block, Array]:
        """Some rows as a block that stays sparse if they are many, and the coefficients of the null
        model's basis that are still to be taken from it."""
        if len(rows) <= _FEW_ROWS:
            return Block.dense(self.rows(rows)), np.zeros_like(self._overlap)
        block = self._block.take(rows)
        return Block.dense(block.to_array()) if block.rows.is_dense else block, self._overlap

    def row_squares(self) -> Array:
        """Each row's sum of squares."""
        block, basis = self._block, Rows.dense(self.null.basis)
        if block.rows.is_dense:
            return row_squares(self.rows())
        raw, overlap = block.raw(np.eye(self.width)), self._overlap
        found = block.rows.sandwich(raw @ raw.T, block.rows)
        found -= block.rows.sandwich(2 * raw @ overlap.T, basis)
        found += basis.sandwich(overlap @ overlap.T, basis)
        return found

    def dot(self, coefs: Array) -> Array:
        return np.asarray(self._block.dot(coefs) - self.null.basis @ (self._overlap @ coefs))

    def gram(self, other: Directions | None = None) -> Array:
        """The cross-products with `other`, or with itself, which are kept."""
        if other is not None and other is not self:
            return self._cross(other)
        if self._gram is None:
            self._gram = self._cross(self)
        return self._gram.copy()

    def _cross(self, other: Directions) -> Array:
        gram = self._block.cross(other._block, self._weights) - self._overlap.T @ other._overlap
        return np.asarray(gram - self._taken.T @ other._taken)

    def against(self, values: Array) -> Array:
        """Products with whitened columns."""
        products = self._block.against(values)
        return (
            products - self._overlap.T @ (self.null.basis.T @ values)
            if self._overlap.any()
            else products
        )

    def by_cluster(self, units: Array, values: Array) -> Array:
        """(clusters, directions): each cluster's products with one whitened column."""
        clusters = Block(Rows.indicators(units, int(units.max()) + 1))
        fitted = cluster_sums(units, self.null.basis, values) @ self._overlap
        return np.asarray(clusters.cross(self._block, values) - fitted)

    def combine(self, mixture: Array) -> None:
        """Replace the columns by these combinations of them."""
        self._block, self._overlap = self._block.combined(mixture), self._overlap @ mixture
        self._taken = self._taken @ mixture
        self._gram = None if self._gram is None else mixture.T @ self._gram @ mixture

    def diagonalise(self, most: int) -> Array:
        """Turn the columns into at `most` so many orthonormal eigenvectors; give the
        eigenvalues."""
        values, vectors = spectral.directions(
            self.gram(), 1e-3 * float(self.raw_squares.max(initial=0))
        )
        self.combine(spectral.signed(vectors[:, :most]) / np.sqrt(values[:most]))
        return values[:most]


def joint_gram(parts: list[Directions]) -> Array:
    upper = {(i, j): parts[i].gram(parts[j]) for j in range(len(parts)) for i in range(j + 1)}
    places = range(len(parts))
    return np.block([[upper[i, j] if i <= j else upper[j, i].T for j in places] for i in places])
