"""The least-squares breaks of a linear model: proven where that is affordable."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinge_pool import Break, HingePool
from formulavalid.terms.pwl.hinges import HingeScan
from formulavalid.terms.pwl.term import BrokenLine

# Sets of breaks that are tried in full, and in each starting grid of the uncertified search.
EXHAUSTIVE, COARSE = 2e7, 2.5e5
_POOL, _TIGHT = 130, 200


def grid_size(total: int, sets: float) -> int:
    """How many knots give about this many sets of `total` breaks."""
    return int((sets * math.factorial(total)) ** (1 / total) + total / 2)


def _positions(breaks: Sequence[Break], line: int) -> Array:
    return np.array([at for owner, at in breaks if owner == line])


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
            return self._at_limits(self._scan()), True
        if self._is_affordable():
            pool = HingePool.against(
                self.base, self.lines, [line.axis.knots for line in self.lines]
            )
            return pool.best(self.owners)[1], True
        gain, breaks = max(map(self._refine, self._starts()), key=lambda end: end[0])
        return self._shaken(gain, breaks), False

    def _scan(self) -> list[Break]:
        (line,), base = self.lines, self.base
        order = line.axis.order_among_all
        root_w = np.sqrt(base.weights[order])
        if line.is_part:
            basis = base.design.take(order).dot(base.root)
        else:  # On all rows, one gather is quicker than one for each block.
            basis = base.design.dot(base.root).take(order, axis=0)
        basis *= root_w[:, None]
        scan = HingeScan.prepare(line.axis, root_w, basis, line.flat)
        position = scan.best_break(base.resid[order] * root_w)
        return [] if np.isnan(position) else [(0, position)]

    def _at_limits(self, found: list[Break]) -> list[Break]:
        """The scan passes over a gap that a limit of `within` cuts."""
        (line,) = self.lines
        if line.axis.grid or not len(line.axis.limits):
            return found
        knots = line.axis.around(np.append(line.axis.limits, _positions(found, 0)), 2)
        return HingePool.against(self.base, self.lines, [knots]).best(self.owners)[1]

    def _is_affordable(self) -> bool:
        total, most = len(self.owners), max(len(line.axis.distinct) for line in self.lines)
        if self.base.mixed is not None and most > 300:
            return False
        sets = math.prod(
            math.comb(len(line.axis.knots) * (1 if line.axis.grid else 2), line.count)
            for line in self.lines
        )
        promised = total <= 2 or (total <= 5 and most <= 60 and len(self.lines) == 1)
        return most <= 2000 and (promised or sets <= EXHAUSTIVE)

    def _pool(self, count: int, phase: float, breaks: Sequence[Break] = ()) -> HingePool:
        knots = []
        for i, line in enumerate(self.lines):
            own = _positions(breaks, i)
            nearby = line.axis.around(own, 2 * len(line.axis.knots) / count)
            knots.append(np.concatenate([line.axis.spread(count, phase), nearby]))
        return HingePool.against(self.base, self.lines, knots)

    def _starts(self) -> list[list[Break]]:
        total = len(self.owners)
        size = min(grid_size(total, COARSE) // len(self.lines), _POOL)
        phases = np.linspace(0, 1, 2 if total <= 3 else 4, endpoint=False)
        starts = [self._pool(size, phase).best(self.owners)[1] for phase in phases if total <= 8]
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

    def _tight_pool(self, held: Sequence[Break], turn: int) -> HingePool | None:
        """Knots a whole segment apart. Noise is best fitted by breaks as close as they may be."""
        knots = []
        for i, line in enumerate(self.lines):
            axis, stride = line.axis, max(line.axis.min_size - 1, 1)
            if len(axis.x) > _TIGHT * stride:
                return None
            spaced = np.searchsorted(
                axis.knots, axis.sorted[int(0.382 * turn * stride) % stride :: stride]
            )
            nearby = axis.around(_positions(held, i), 1)
            knots.append(np.append(axis.knots[np.minimum(spaced, len(axis.knots) - 1)], nearby))
        return HingePool.against(self.base, self.lines, knots)

    def _shaken(self, gain: float, breaks: list[Break]) -> list[Break]:
        """Set three breaks free at a time, refine whatever else they find, and polish the best."""
        triples = list(combinations(range(len(breaks)), 3))
        for turn in range(min(3 * len(triples), 24)):
            moving = triples[turn * max(len(triples) // 24, 1) % len(triples)]
            held = [found for i, found in enumerate(breaks) if i not in moving]
            pool = self._tight_pool(held, turn)
            if pool is None and not (held and turn < len(triples)):
                break
            pool = pool or self._pool(_POOL, 0.382 * turn, held)
            start = pool.best([breaks[i][0] for i in moving], held)[1]
            if start and (end := self._refine(start))[0] > gain + self.tolerance:
                gain, breaks = end
        span = max(len(line.axis.knots) for line in self.lines) / 20
        for _ in range(10):
            before, breaks = breaks, self.nearby(breaks, span)
            if breaks == before:
                break
        return breaks

    def _is_close(self, breaks: list[Break], other: list[Break]) -> bool:
        """Whether the breaks are within a grid step of a solution that is already refined."""
        knots = [self.lines[owner].axis.knots for owner, _ in breaks]
        return all(
            np.ptp(np.searchsorted(own, [at, theirs])) <= max(len(own) / _POOL, 2)
            for own, (_, at), (_, theirs) in zip(knots, breaks, other, strict=True)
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
            line.axis.around(_positions(breaks, i), span, 1.3) for i, line in enumerate(self.lines)
        ]
        pool = HingePool.against(self.base, self.lines, knots)
        return self._improve(pool, pool.gain(breaks), breaks)[1]


def placed(lines: Sequence[BrokenLine], breaks: list[Break], certified: bool) -> list[BrokenLine]:
    """The lines with their breaks in place."""
    return [line.placed(_positions(breaks, i), certified) for i, line in enumerate(lines)]
