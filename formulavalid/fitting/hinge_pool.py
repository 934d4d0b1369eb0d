"""Candidate breaks, with all their cross-products given the rest of the model."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from formulavalid.arrays import Array
from formulavalid.fitting.solution import Solution
from formulavalid.numerics import spectral
from formulavalid.numerics.hinges import HingeSet
from formulavalid.numerics.linalg import row_squares
from formulavalid.terms.base import Block
from formulavalid.terms.pwl import BrokenLine

# A break is named by its line's index and its position.
Break = tuple[int, float]


class HingePool:
    """Hinges at `knots[i]` for each of `lines`, against `base`, the fit without their breaks."""

    def __init__(self, base: Solution, lines: Sequence[BrokenLine], knots: Sequence[Array]) -> None:
        self.lines, self.weights = lines, base.weights
        pairs = zip(lines, knots, strict=True)
        self.sets = [HingeSet.at(line.axis, own, line.flat) for line, own in pairs]
        self.starts = list(accumulate((len(each.nodes) for each in self.sets), initial=0))
        self.nodes = np.concatenate([each.nodes for each in self.sets])
        self.gram = np.block([[self._cross(a, b) for b in self.sets] for a in self.sets])
        self.floor = 1e-12 * np.diag(self.gram) + 1e-290
        overlaps = [(each, base.overlap(Block(each.hats))) for each in self.sets]
        whitened = np.hstack([each.from_hats(own.T).T for each, (own, _) in overlaps])
        between = [each.from_hats(own.T).T for each, (_, own) in overlaps if own is not None]
        self.gram -= base.explained_gram(whitened, np.hstack(between) if between else None)
        self.products = self._against(base.resid[:, None]).ravel()
        self._slots, usable, following = [], [], []
        for line, each, start in zip(lines, self.sets, self.starts, strict=False):
            slots = np.repeat(each.nodes, 2)
            slots[1:-1:2] += np.diff(each.nodes) / 2
            past = np.searchsorted(line.axis.sorted, each.nodes[:-1], "right")
            allowed = np.ones(len(slots), bool)
            allowed[1:-1:2] = (line.axis.sorted[past] >= each.nodes[1:]) & (line.axis.grid is None)
            self._slots.append(slots)
            usable.append(allowed)
            following.append(2 * start + np.searchsorted(slots, line.axis.reach(slots)))
        self._usable, self._following = np.concatenate(usable), np.concatenate(following)

    def _cross(self, left: HingeSet, right: HingeSet) -> Array:
        return left.from_hats(right.from_hats(right.hats.cross(left.hats, self.weights)).T)

    def _against(self, resids: Array) -> Array:
        """The hinges' weighted products with each column of `resids`."""
        columns = Block.dense(resids).rows
        return np.vstack([s.from_hats(s.hats.cross(columns, self.weights)) for s in self.sets])

    def _index(self, found: Break) -> float:
        nodes = self.sets[found[0]].nodes
        return self.starts[found[0]] + float(np.interp(found[1], nodes, np.arange(len(nodes))))

    def _given(self, held: Sequence[Break]) -> tuple[Array, Array]:
        """The held breaks' orthonormal directions, against each hinge and the residual."""
        mixture = np.zeros((len(self.nodes), len(held)))
        for column, index in enumerate(map(self._index, held)):
            mixture[math.ceil(index), column] += index % 1
            mixture[int(index), column] += 1 - index % 1
        cross = self.gram @ mixture
        unit = np.sqrt(np.maximum(np.einsum("jk,jk->k", mixture, cross), self.floor @ mixture))
        values, vectors = spectral.directions(mixture.T @ cross / unit / unit[:, None])
        root = vectors / np.sqrt(values) / unit[:, None]
        return cross @ root, self.products @ mixture @ root

    def gain(self, breaks: Sequence[Break]) -> float:
        """The fall in RSS from breaks that lie on nodes, or between neighbouring ones."""
        return float(np.sum(self._given(breaks)[1] ** 2))

    def single_gains(self, held: Sequence[Break]) -> Array:
        """The further fall in RSS from each hinge, beside the `held` breaks."""
        loadings, scores = self._given(held)
        norms = np.diag(self.gram) - row_squares(loadings)
        products = self.products - loadings @ scores
        return np.where(norms > self.floor, products**2 / np.maximum(norms, self.floor), 0.0)

    def best(
        self,
        owners: Sequence[int],
        held: Sequence[Break] = (),
        near: Sequence[Break] = (),
    ) -> tuple[float, list[Break]]:
        """The best new breaks, one for each of the sorted line indices `owners`, beside `held`.

        With `near`, each stays within a few nodes of its counterpart there. Returns the total
        fall in RSS and all the breaks; the fall is negative if there is no room.
        """
        from formulavalid.numerics.hinge_subsets import best_subset

        gram, products, gain = self.gram, self.products, 0.0
        if held:
            loadings, scores = self._given(held)
            gram, products = gram - loadings @ loadings.T, products - loadings @ scores
            gain = float(scores @ scores)
        extra, indices = best_subset(gram, products, *self._limits(owners, held, near))
        if extra < 0:
            return -1.0, []
        positions = np.interp(indices, np.arange(len(self.nodes)), self.nodes)
        return gain + extra, sorted([*held, *zip(owners, map(float, positions), strict=True)])

    def gains(self, owners: Sequence[int], resids: Array) -> Array:
        """The best fall in RSS for each column of `resids`, in place of the base's residual."""
        from formulavalid.numerics.hinge_subsets import best_subset

        limits, columns = self._limits(owners, (), ()), self._against(resids).T.copy()
        return np.array([best_subset(self.gram, products, *limits)[0] for products in columns])

    def _limits(
        self, owners: Sequence[int], held: Sequence[Break], near: Sequence[Break]
    ) -> tuple[Array, Array, Array, Array, Array]:
        admitted = [
            line.axis.admits(slots, np.array([at for owner, at in held if owner == i]))
            for i, (line, slots) in enumerate(zip(self.lines, self._slots, strict=True))
        ]
        low = 2 * np.array([self.starts[i] for i in owners])
        high = 2 * np.array([self.starts[i + 1] for i in owners])
        if near:
            centres = 2 * np.array([int(self._index(found)) for found in near])
            low, high = np.maximum(low, centres - 24), np.minimum(high, centres + 26)
        return self.floor, self._usable & np.concatenate(admitted), self._following, low, high
