"""Least squares on the other terms, and then on each of some columns in turn."""

import numpy as np

from formulavalid.inference.meat import row_variances
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, invert_upper, triangle


class Sequence:
    """The last of the `parts` holds those columns. `rss` and `dof` start with none of them."""

    def __init__(self, parts: list[Array], y: Array, root_w: Array | None = None) -> None:
        self.parts, self.y, self.root_w = parts, y, root_w
        upper, count = triangle([*parts, y[:, None]], root_w), parts[-1].shape[1]
        self.before = len(upper) - 1 - count
        self.inverse, self.scores = invert_upper(upper[:-1, :-1]), upper[:-1, -1]
        own = self.scores[self.before :]
        self.coef, self.sum_sq = own * np.diag(self.inverse)[self.before :], own**2
        self.rss = upper[-1, -1] ** 2 + np.append(np.cumsum(self.sum_sq[::-1])[::-1], 0.0)
        self.dof = len(y) - self.before - np.arange(count + 1.0)

    @classmethod
    def beside(cls, null: NullModel, columns: Array) -> Sequence:
        return cls([null.basis, null.whitened(columns)], null.resid)

    def basis(self, rows: slice) -> Array:
        """(columns, rows) of the orthonormal basis."""
        basis = self.inverse.T @ np.vstack([part[rows].T for part in self.parts])
        return np.asarray(basis if self.root_w is None else basis * self.root_w[rows])

    def hc3_squares(self) -> Array:
        """Each column's HC3 t² in the fit that ends with it, all in one pass over the rows."""
        size = len(self.scores)
        upto = np.triu(np.ones((size, size)))[:, self.before :].T
        variances = np.zeros(size - self.before)
        for rows in chunks(len(self.y), size, 1 << 15):
            basis = self.basis(rows)
            y = self.y[rows] if self.root_w is None else self.y[rows] * self.root_w[rows]
            resids = y - (upto * self.scores) @ basis
            basis *= basis
            squares = row_variances(resids, upto @ basis, "HC3")
            variances += np.einsum("ki,ki->k", basis[self.before :], squares)
        return np.asarray(self.sum_sq / np.maximum(variances, 1e-290))
