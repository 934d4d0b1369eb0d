"""Candidate jumps, and how much each would add to a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.rows import Rows
from formulavalid.terms.pwl.axis import BreakAxis
from formulavalid.terms.pwl.term import BrokenLine
lazy from formulavalid.terms.pwl.hinge_subsets import best_subset

# A column with less than this share of its norm outside the model is rounding error.
_ALIASED = 1e-10


@dataclass(frozen=True)
class JumpSet:
    """The `size` columns of a jump at each knot: a step, and perhaps x times that step.

    Each is a sum over the `cells` between the knots. The first `split` knots take the rows on
    their left, and the others those on their right, with x measured from that end. That makes no
    difference beside a line, and the shorter column loses no digits when the line is taken out.
    """

    cells: Rows
    size: int
    split: int

    @classmethod
    def at(cls, axis: BreakAxis, knots: Array, sloped: bool) -> JumpSet:
        size, (low, high) = 1 + sloped, axis.sorted[[0, -1]]
        starts = np.searchsorted(axis.sorted, knots)
        split = int(np.searchsorted(starts, len(axis.x) / 2))
        counts = np.diff(starts, prepend=0, append=len(axis.x))
        cells = np.repeat(np.arange(len(knots) + 1), counts)[axis.sorting.rank]
        values = np.ones((len(cells), size))
        if sloped:
            values[:, 1] = (axis.x - np.where(cells < split, low, high)) / (high - low)
        return cls(Rows.banded(values, cells * size, (len(knots) + 1) * size), size, split)

    def from_cells(self, products: Array) -> Array:
        """Cross-products with the cells' columns (first axis) as those with the jumps'."""
        own = products.reshape(-1, self.size, products.shape[1])
        left, right = own[: self.split], own[: self.split : -1]
        sums = np.concatenate([np.cumsum(left, axis=0), np.cumsum(right, axis=0)[::-1]])
        return sums.reshape(-1, products.shape[1])

    @property
    def block(self) -> Block:
        return Block(self.cells, self.from_cells(np.eye(self.cells.width)).T)


def can_scan(base: Solution) -> bool:
    """Whether every place can be tried in one pass, as it can where the rows are uncorrelated."""
    return base.design.subject is None and base.noise.correlation is None


class JumpPool:
    """Jumps of `line` at the `knots`, with the model `base` projected out."""

    def __init__(self, base: Solution, line: BrokenLine, knots: Array) -> None:
        self._base, self._line, self.knots = base, line, knots
        self._set = own = JumpSet.at(line.axis, knots, line.has_slopes)
        self._cells = Block(own.cells)
        resid = base.weighted(Block.dense(base.resid[:, None]))
        self._products = own.from_cells(self._cells.cross(*resid))[:, 0]
        whitened, between = base.overlap(self._cells)
        self._whitened = own.from_cells(whitened.T).T
        self._between = None if between is None else own.from_cells(between.T).T

    @cached_property
    def _grams(self) -> tuple[Array, Array]:
        """The columns' squared lengths, and their cross-products once the model is taken out."""
        raw = self._cells.cross(*self._base.weighted(self._cells))
        raw = self._set.from_cells(self._set.from_cells(raw).T)
        return np.diag(raw), raw - self._base.explained_gram(self._whitened, self._between)

    def _own_grams(self) -> tuple[Array, Array]:
        """The same for each knot's own columns: (knots, size) and (knots, size, size)."""
        base, own, shape = self._base, self._set, (len(self.knots), self._set.size)
        if not can_scan(base):
            squares, gram = self._grams
            return squares.reshape(shape), np.einsum("jajb->jab", gram.reshape(*shape, *shape))
        raw = own.cells.cross(Rows.dense(own.cells.values), base.noise.precision(base.weights))
        raw = own.from_cells(raw).reshape(*shape, own.size)
        whitened = self._whitened.T.reshape(*shape, -1)
        return np.einsum("jaa->ja", raw), raw - np.einsum("jap,jbp->jab", whitened, whitened)

    def gains(self) -> Array:
        """The fall in RSS from one jump at each knot; −1 where it cannot be estimated."""
        squares, grams = self._own_grams()
        products, floors = self._products.reshape(squares.shape), _ALIASED * squares
        first = np.where(grams[:, 0, 0] > floors[:, 0], grams[:, 0, 0], np.nan)
        gains = products[:, 0] ** 2 / first
        if self._set.size == 2:
            ratios = grams[:, 0, 1] / first
            second = grams[:, 1, 1] - ratios * grams[:, 0, 1]
            rest = products[:, 1] - ratios * products[:, 0]
            gains += rest**2 / np.where(second > floors[:, 1], second, np.nan)
        return np.where(np.isnan(gains), -1.0, gains)

    def best(self, count: int) -> Array:
        """The best set of jumps, by trying them all; none if there is no room."""
        axis, size, (squares, gram) = self._line.axis, self._set.size, self._grams
        # The kernel has two slots for each column: that one alone, and that one with the next.
        slots, total = 2 * size * np.arange(len(self.knots)) + size - 1, 2 * len(gram)
        usable, following = np.zeros(total, bool), np.zeros(total, np.int64)
        usable[slots] = axis.admits(self.knots, np.empty(0))
        following[slots] = 2 * size * np.searchsorted(self.knots, axis.reach(self.knots))
        limits = np.zeros(count, np.int64), np.full(count, total)
        gain, columns = best_subset(
            gram, self._products, _ALIASED * squares, usable, following, *limits, True
        )
        return np.empty(0) if gain < 0 else self.knots[columns.astype(int) // size]
