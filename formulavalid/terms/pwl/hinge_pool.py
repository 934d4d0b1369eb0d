"""Candidate breaks, with all their cross-products given the rest of the model."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.fitting.solution import Solution
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.term import BrokenLine
lazy from formulavalid.terms.pwl.hinge_subsets import best_subset

# A break is named by its line's index and its position.
Break = tuple[int, float]


class HingePool:
    """Hinges at `nodes[i]` for each of `lines`, with the rest of the model projected out.

    `gram` and `products` are their cross-products with each other and with the residual, and
    `raw_squares` their squared lengths before the projection.
    Without `between`, breaks lie on nodes.
    """

    def __init__(
        self,
        lines: Sequence[BrokenLine],
        nodes: list[Array],
        gram: Array,
        products: Array,
        raw_squares: Array,
        between: bool = True,
    ) -> None:
        self._lines, self.gram, self.products = lines, gram, products
        self.floor = 1e-12 * raw_squares + 1e-290
        self.starts = list(accumulate(map(len, nodes), initial=0))
        self.nodes = np.concatenate(nodes)
        self._slots, usable, following = [], [], []
        for line, own, start in zip(lines, nodes, self.starts, strict=False):
            slots = np.repeat(own, 2)
            slots[1:-1:2] += np.diff(own) / 2
            past = np.searchsorted(line.axis.sorted, own[:-1], "right")
            allowed = np.ones(len(slots), bool)
            allowed[1:-1:2] = (line.axis.sorted[past] >= own[1:]) & (
                between and line.axis.grid is None
            )
            allowed[-1] = False
            self._slots.append(slots)
            usable.append(allowed)
            following.append(2 * start + np.searchsorted(slots, line.axis.reach(slots)))
        self._usable, self._following = np.concatenate(usable), np.concatenate(following)

    @classmethod
    def against(
        cls, base: Solution, lines: Sequence[BrokenLine], knots: Sequence[Array]
    ) -> HingePool:
        """Hinges at `knots` and at the ends of the data, given `base`, the fit without breaks."""
        sets = [
            HingeSet.at(line.axis, own, line.flat) for line, own in zip(lines, knots, strict=True)
        ]
        hats = [(each, *base.weighted(Block(each.hats))) for each in sets]
        gram = np.block(
            [
                [a.from_hats(b.from_hats(Block(b.hats).cross(own, weights)).T) for b in sets]
                for a, own, weights in hats
            ]
        )
        raw_squares = np.diag(gram).copy()
        overlaps = [(each, base.overlap(Block(each.hats))) for each in sets]
        whitened = np.hstack([each.from_hats(own.T).T for each, (own, _) in overlaps])
        between = [each.from_hats(own.T).T for each, (_, own) in overlaps if own is not None]
        gram -= base.explained_gram(whitened, np.hstack(between) if between else None)
        resid = base.weighted(Block.dense(base.resid[:, None]))
        products = np.vstack([each.from_hats(Block(each.hats).cross(*resid)) for each in sets])
        return cls(lines, [each.nodes for each in sets], gram, products.ravel(), raw_squares)

    def _index(self, found: Break) -> float:
        start, stop = self.starts[found[0] : found[0] + 2]
        return float(np.interp(found[1], self.nodes[start:stop], np.arange(start, stop)))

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
        self, owners: Sequence[int], held: Sequence[Break] = (), near: Sequence[Break] = ()
    ) -> tuple[float, list[Break]]:
        """The best new breaks, one for each of the sorted line indices `owners`, beside `held`.

        With `near`, each stays within a few nodes of its counterpart there. Returns the total
        fall in RSS and all the breaks; the fall is negative if there is no room.
        """
        gram, products, gain = self.gram, self.products, 0.0
        if held:
            loadings, scores = self._given(held)
            gram, products = gram - loadings @ loadings.T, products - loadings @ scores
            gain = float(scores @ scores)
        extra, indices = best_subset(gram, products, *self._limits(owners, held, near), False)
        if extra < 0:
            return -1.0, []
        positions = np.interp(indices, np.arange(len(self.nodes)), self.nodes)
        return gain + extra, sorted([*held, *zip(owners, map(float, positions), strict=True)])

    def gains(self, owners: Sequence[int], products: Array) -> Array:
        """The best fall in RSS for each column of `products`, in place of the residual's."""
        limits = self._limits(owners, (), ())
        return np.array(
            [best_subset(self.gram, own, *limits, False)[0] for own in products.T.copy()]
        )

    def _limits(
        self, owners: Sequence[int], held: Sequence[Break], near: Sequence[Break]
    ) -> tuple[Array, Array, Array, Array, Array]:
        admitted = [
            line.axis.admits(slots, np.array([at for owner, at in held if owner == i]))
            for i, (line, slots) in enumerate(zip(self._lines, self._slots, strict=True))
        ]
        low = 2 * np.array([self.starts[i] for i in owners])
        high = 2 * np.array([self.starts[i + 1] for i in owners])
        if near:
            centres = 2 * np.array([int(self._index(found)) for found in near])
            low, high = np.maximum(low, centres - 24), np.minimum(high, centres + 26)
        return self.floor, self._usable & np.concatenate(admitted), self._following, low, high
