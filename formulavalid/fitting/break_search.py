"""The least-squares breaks of a linear model: proven where that is affordable."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from formulavalid.arrays import Array
from formulavalid.fitting.hinge_pool import Break, HingePool
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.hinges import HingeScan
from formulavalid.terms.pwl import BrokenLine

# Sets of breaks that are tried in full, and in each starting grid of the uncertified search.
_EXHAUSTIVE, _COARSE = 2e7, 2.5e5
_POOL = 130


def grid_size(total: int, sets: float) -> int:
    """How many knots give about this many sets of `total` breaks."""
    return int((sets * math.factorial(total)) ** (1 / total) + total / 2)


class BreakSearch:
    """Places the breaks of `lines`; `base` is the model with those lines still straight."""

    def __init__(self, base: Solution, lines: Sequence[BrokenLine]) -> None:
        self.base, self.lines = base, lines
        self.owners = [i for i, line in enumerate(lines) for _ in range(line.count)]
        self.tolerance = 1e-11 * base.rss
        self._settled: list[list[Break]] = []

    def run(self) -> tuple[list[Break], bool]:
        """The breaks (none if no set is possible), and whether they are the proven optimum."""
        if len(self.owners) == 1 and self.base.mixed is None:
            return self._scan(), True
        if self._is_affordable():
            pool = HingePool.against(
                self.base, self.lines, [line.axis.knots for line in self.lines]
            )
            return pool.best(self.owners)[1], True
        ends = [self._refine(start) for start in self._starts()]
        return max(ends, key=lambda end: end[0])[1], False

    def _scan(self) -> list[Break]:
        (line,), base = self.lines, self.base
        order = line.axis.order
        root_w = np.sqrt(base.weights[order])
        basis = base.design.dot(base.root).take(order, axis=0)
        basis *= root_w[:, None]
        scan = HingeScan.prepare(line.axis, root_w, basis, np.empty(0), line.flat)
        position = scan.best_break(base.resid[order] * root_w)
        return [] if np.isnan(position) else [(0, position)]

    def _is_affordable(self) -> bool:
        total, most = len(self.owners), max(len(line.axis.distinct) for line in self.lines)
        if self.base.mixed is not None and most > 300:
            return False
        sets = math.prod(
            math.comb(len(line.axis.knots) * (1 if line.axis.grid else 2), line.count)
            for line in self.lines
        )
        promised = total <= 2 or (total <= 5 and most <= 60 and len(self.lines) == 1)
        return most <= 2000 and (promised or sets <= _EXHAUSTIVE)

    def _pool(self, count: int, phase: float, breaks: Sequence[Break] = ()) -> HingePool:
        knots = []
        for i, line in enumerate(self.lines):
            own = np.array([at for owner, at in breaks if owner == i])
            nearby = line.axis.around(own, 2 * len(line.axis.knots) / count)
            knots.append(np.concatenate([line.axis.spread(count, phase), nearby]))
        return HingePool.against(self.base, self.lines, knots)

    def _starts(self) -> list[list[Break]]:
        total = len(self.owners)
        size = min(grid_size(total, _COARSE) // len(self.lines), _POOL)
        starts = [self._pool(size, phase).best(self.owners)[1] for phase in (0, 0.5) if total <= 8]
        greedy: list[Break] = []
        pool = self._pool(_POOL, 0.25)
        for owner in self.owners:
            greedy = pool.best([owner], greedy)[1]
        starts = [start for start in [*starts, greedy] if len(start) == total]
        packed = [
            (i, at) for i, line in enumerate(self.lines) for at in line.axis.packed(line.count)
        ]
        return starts or [packed]

    def _refine(self, breaks: list[Break]) -> tuple[float, list[Break]]:
        """Move breaks until none can do better, on knots that crowd ever closer round them."""
        gain = -1.0
        for turn in range(100):
            if any(self._is_close(breaks, other) for other in self._settled):
                break
            pool = self._pool(_POOL, 0.382 * turn, breaks)
            before = pool.gain(breaks)
            gain, breaks = self._improve(pool, before, breaks)
            if gain <= before + self.tolerance:
                self._settled.append(breaks)
                break
        return gain, breaks

    def _is_close(self, breaks: list[Break], other: list[Break]) -> bool:
        """Whether the breaks are within two knots of a solution that is already refined."""
        return all(
            np.ptp(np.searchsorted(self.lines[owner].axis.knots, [at, theirs])) <= 2
            for (owner, at), (_, theirs) in zip(breaks, other, strict=True)
        )

    def _improve(
        self, pool: HingePool, gain: float, breaks: list[Break]
    ) -> tuple[float, list[Break]]:
        """Move each three neighbours a little, then each two breaks anywhere."""
        total = len(breaks)
        triples = [tuple(range(i, i + 3)) for i in range(total - 2)]
        for moving in [*triples, *combinations(range(total), min(total, 2))]:
            free = [breaks[i] for i in moving]
            held = [found for i, found in enumerate(breaks) if i not in moving]
            new_gain, new = pool.best([owner for owner, _ in free], held, free * (len(free) == 3))
            if new_gain > gain + self.tolerance:
                gain, breaks = new_gain, new
        return gain, breaks

    def nearby(self, breaks: list[Break], span: float) -> list[Break]:
        """Better breaks within `span` knots of these, or the same ones."""
        knots = [
            line.axis.around(np.array([at for owner, at in breaks if owner == i]), span, 1.3)
            for i, line in enumerate(self.lines)
        ]
        pool = HingePool.against(self.base, self.lines, knots)
        return self._improve(pool, pool.gain(breaks), breaks)[1]


def placed(lines: Sequence[BrokenLine], breaks: list[Break], certified: bool) -> list[BrokenLine]:
    """The lines with their breaks in place."""

    def own(index: int) -> Array:
        return np.array([at for owner, at in breaks if owner == index])

    return [line.placed(own(i), certified) for i, line in enumerate(lines)]
