"""Matrices with a few non-zeros in each row, and their cross-products in one pass."""

from dataclasses import dataclass

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, times
lazy from formulavalid.numerics.row_kernels import cross, dot, sandwich

_NO_SHIFT = np.empty(0, np.int32)


@dataclass(frozen=True)
class Rows:
    """An (n, width) matrix whose row i holds ``values[i]`` in columns ``first[i] + offsets``.

    `first` is empty for a dense matrix.
    """

    values: Array
    first: Array
    offsets: Array
    width: int

    @classmethod
    def dense(cls, values: Array) -> Rows:
        return cls(values, _NO_SHIFT, np.arange(values.shape[1]), values.shape[1])

    @classmethod
    def banded(cls, values: Array, first: Array, width: int) -> Rows:
        return cls(values, first.astype(np.int32, copy=False), np.arange(values.shape[1]), width)

    @classmethod
    def indicators(cls, codes: Array, width: int) -> Rows:
        """A column per level; a row with a negative code is zero."""
        return cls.banded((codes >= 0).astype(float)[:, None], np.maximum(codes, 0), width)

    @property
    def is_dense(self) -> bool:
        return len(self.first) != len(self.values)

    def _starts(self) -> Array:
        return np.zeros(len(self.values), np.int32) if self.is_dense else self.first

    def take(self, rows: Array | slice) -> Rows:
        first = self.first if self.is_dense else self.first[rows]
        if isinstance(rows, slice) or rows.dtype == bool or not self.values.flags.c_contiguous:
            return Rows(self.values[rows], first, self.offsets, self.width)
        return Rows(self.values.take(rows, axis=0), first, self.offsets, self.width)  # Quicker.

    def by_level(self, codes: Array, levels: int) -> Rows:
        """A copy of the columns for each level, zero outside that level's rows."""
        first = (codes * self.width + self._starts()).astype(np.int32)
        return Rows(self.values, first, self.offsets, self.width * levels)

    def tensor(self, other: Rows) -> Rows:
        """The row-wise Kronecker product."""
        values = self.values[:, :, None] * other.values[:, None, :]
        offsets = (self.offsets[:, None] * other.width + other.offsets).ravel()
        first = (self._starts() * other.width + other._starts()).astype(np.int32)
        return Rows(values.reshape(-1, len(offsets)), first, offsets, self.width * other.width)

    def cross(self, other: Rows, weights: Array) -> Array:
        """``self.T @ diag(weights) @ other``."""
        if self.is_dense and other.is_dense:
            return np.asarray(self.values.T @ (other.values * weights[:, None]))
        product = np.zeros((self.width, other.width))
        cross(*self._parts(), *other._parts(), weights, product)
        return product

    def against(self, values: Array) -> Array:
        """``self.T @ values``, for a matrix."""
        if self.is_dense:
            return np.asarray(self.values.T @ values)
        return self.cross(Rows.dense(values), np.ones(len(values)))

    def sandwich(self, middle: Array, other: Rows) -> Array:
        """The diagonal of ``self @ middle @ other.T``."""
        forms = np.zeros(len(self.values))
        if self.is_dense and other.is_dense:
            for rows in chunks(len(forms), other.width):
                forms[rows] = np.einsum("ij,ij->i", self.values[rows] @ middle, other.values[rows])
        else:
            sandwich(*self._parts(), *other._parts(), np.ascontiguousarray(middle), forms)
        return forms

    def dot(self, coefs: Array) -> Array:
        """``self @ coefs``, for a vector or a matrix."""
        if self.is_dense and self.width == coefs.ndim == 1:  # BLAS is slow at one column.
            return np.asarray(self.values[:, 0] * coefs)
        if self.is_dense or not len(self.values):
            return times(self.values, coefs[: self.values.shape[1]])
        product = np.zeros((len(self.values), coefs[0].size))
        dot(*self._parts(), np.ascontiguousarray(coefs).reshape(self.width, -1), product)
        return product[:, 0] if coefs.ndim == 1 else product

    def _parts(self) -> tuple[Array, Array, Array]:
        """Other layouts would each compile the kernels again."""
        values = np.ascontiguousarray(self.values, float)
        return values if values.flags.writeable else values.copy(), self.first, self.offsets
