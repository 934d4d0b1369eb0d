"""The hinges of one variable: a scan over all of them, or the cross-products of some."""

from dataclasses import dataclass

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.lanes import kernel_lanes
from formulavalid.numerics.rows import Rows
from formulavalid.terms.pwl.axis import BreakAxis
lazy from formulavalid.terms.pwl import hinge_scan
lazy from formulavalid.terms.pwl.hinge_scan import best_break, explained


def pivot(axis: BreakAxis, flat: str | None) -> float:
    """Hinges left of this point open to the left, (B − x)₊, and the others to the right."""
    return {"left": -np.inf, "right": np.inf}[flat] if flat else axis.centre


@dataclass(frozen=True)
class HingeScan:
    """Every place for one break, given a null `basis` whose rows are sorted by x."""

    x: Array
    root_w: Array
    basis: Array
    geometry: Array
    split: int
    reach: float

    @classmethod
    def prepare(cls, axis: BreakAxis, root_w: Array, basis: Array, flat: str | None) -> HingeScan:
        x, basis = axis.sorted, np.ascontiguousarray(basis)
        split = min(int(np.searchsorted(x, pivot(axis, flat))), len(x) - 1)
        admitted = axis.admits(x, np.empty(0))
        whole_gap = admitted[:-1] & admitted[1:]
        inner = np.concatenate([admitted[1 : split + 1], admitted[split:-1]])
        candidate = whole_gap if axis.grid == "midpoints" else inner
        allowed = candidate.astype(np.uint8) + (whole_gap & (axis.grid is None))
        allowed *= x[1:] != x[:-1]
        reach = 0.5 if axis.grid == "midpoints" else 1.0
        geometry = hinge_scan.hinge_geometry(x, root_w, basis, allowed, split, reach)
        return cls(x, root_w, basis, geometry, split, reach)

    def best_break(self, resid: Array) -> float:
        return best_break(self.x, self.root_w, resid, self.geometry, self.split, self.reach)[1]

    def explained(self, samples: Array) -> Array:
        """The sum of squares that the best broken line explains in each column; overwrites."""
        shape = self.geometry, self.split, self.reach
        return explained(
            self.x, self.root_w, self.basis, samples, *shape, kernel_lanes(*samples.shape)
        )


@dataclass(frozen=True)
class HingeSet:
    """Hinges at `nodes`, which span the data. Each is a sum of the nodes' hat functions, so
    their cross-products follow from a pass over two non-zeros per row."""

    nodes: Array
    hats: Rows
    split: int

    @classmethod
    def at(cls, axis: BreakAxis, knots: Array, flat: str | None) -> HingeSet:
        nodes = np.unique(np.concatenate([axis.sorted[[0, -1]], knots]))
        starts = np.searchsorted(axis.sorted, nodes)
        starts[-1] = len(axis.x)
        cells = np.repeat(np.arange(len(nodes) - 1, dtype=np.int32), np.diff(starts))[
            axis.sorting.rank
        ]
        values = np.empty((len(cells), 2))
        np.divide(axis.x - nodes[cells], np.diff(nodes)[cells], out=values[:, 1])
        np.subtract(1, values[:, 1], out=values[:, 0])
        split = int(np.searchsorted(nodes, pivot(axis, flat)))
        return cls(
            nodes, Rows.banded(axis.among_all(values), axis.among_all(cells), len(nodes)), split
        )

    def block(self, knots: Array) -> Block:
        """The hinges at some of the nodes."""
        hinges = self.from_hats(np.eye(len(self.nodes))).T
        return Block(self.hats, hinges[:, np.searchsorted(self.nodes, knots)])

    def from_hats(self, products: Array) -> Array:
        """Cross-products with the hats (first axis) as cross-products with the hinges."""
        gaps, result = np.diff(self.nodes)[:, None], np.zeros_like(products)
        for step, count in ((1, self.split), (-1, len(self.nodes) - self.split)):
            if count > 1:
                totals = np.cumsum(products[::step][: count - 1], axis=0)
                totals *= gaps[::step][: count - 1]
                np.cumsum(totals, axis=0, out=result[::step][1:count])
        return result
