"""The least-squares places of one line's jumps: proven where that is affordable."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from formulavalid.fitting.coefficients import solve_working
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinge_pool import Break
from formulavalid.terms.pwl.jump_pool import JumpPool, can_scan
from formulavalid.terms.pwl.search import COARSE, EXHAUSTIVE, grid_size
from formulavalid.terms.pwl.term import BrokenLine
lazy from formulavalid.terms.pwl.partition import best_partition

# The most places that are partitioned exactly, and how many stand for more.
_PARTITIONED, _THINNED = 10_000, 1_500
# The most columns whose cross-products are all held, and the most places where rows are correlated.
_COLUMNS, _POOL = 2_000, 200
_RUNNERS_UP = 8


def jump_critical(alpha: float) -> float:
    """The rise in χ² at which the interval of a jump's place ends (Siegmund 1988)."""
    return float(-2 * np.log(1 - np.sqrt(1 - alpha)))


def _places(breaks: list[Break]) -> Array:
    return np.array([at for _, at in breaks])


def _breaks(places: Array) -> list[Break]:
    return [(0, float(at)) for at in np.sort(places)]


class JumpSearch:
    """Places the jumps of `line`, in the working linear model of `at`."""

    def __init__(self, problem: Problem, at: Solution, line: BrokenLine) -> None:
        self._problem, self._at, self._line, self._axis = problem, at, line, line.axis

    def _with(self, places: Array) -> Solution:
        line = self._line.with_count(len(places)).placed(places)
        return solve_working(self._problem.replacing(line), self._at)

    @cached_property
    def _base(self) -> Solution:
        return self._with(np.empty(0))

    def _admitted(self, knots: Array) -> Array:
        return np.asarray(knots[self._axis.admits(knots, np.empty(0))])

    def gains(self, held: Array, near: Array) -> tuple[Array, Array]:
        """The places for one more jump beside the `held` ones, and the fall in RSS at each.

        Where not all can be tried, they crowd round those that it is `near`.
        """
        axis, base = self._axis, self._with(held) if len(held) else self._base
        knots = axis.knots
        if not can_scan(base) and len(knots) > 2 * _POOL:
            knots = np.union1d(axis.spread(_POOL), axis.around(near, len(knots) / 8, 1.25))
        knots = knots[axis.admits(knots, held)]
        gains = JumpPool(base, self._line, knots).gains() if len(knots) else knots
        return knots[gains >= 0], gains[gains >= 0]

    def run(self) -> tuple[list[Break], bool]:
        """The breaks (none if no set is possible), and whether they are the proven optimum."""
        count, base, knots = self._line.count, self._base, self._admitted(self._axis.knots)
        if count == 1:
            places, gains = self.gains(np.empty(0), np.empty(0))
            best = places[[np.argmax(gains)]] if len(gains) else places
            return _breaks(best if can_scan(base) else self._moved(best)), can_scan(base)
        is_alone = base.mixed is None and base.design.width == 1 + self._line.has_slopes
        if is_alone and len(knots) <= _PARTITIONED:
            return _breaks(self._partition(base.resid)), True
        columns = len(knots) * (1 + self._line.has_slopes)
        if columns <= (_COLUMNS if can_scan(base) else 2 * _POOL) and (
            math.comb(len(knots), count) <= EXHAUSTIVE
        ):
            return _breaks(JumpPool(base, self._line, knots).best(count)), True
        coarse = self._admitted(self._axis.spread(min(grid_size(count, COARSE), _POOL)))
        starts = [self._partition(base.resid), JumpPool(base, self._line, coarse).best(count)]
        ends = [end for start in starts if len(start) for end in self._refined(start)]
        return _breaks(min(ends, key=lambda end: end[0])[1]) if ends else [], False

    def _partition(self, y: Array) -> Array:
        """The best breaks for `y`, as if there were no other terms."""
        axis, weights = self._axis, self._at.noise.precision(self._at.weights)
        knots = self._admitted(axis.knots)
        knots = knots if len(knots) <= _PARTITIONED else self._admitted(axis.spread(_THINNED))
        edges = np.append(axis.sorted[0], knots)
        cells = np.searchsorted(knots, axis.x, "right")
        x = axis.x - edges[cells]
        sums = [np.bincount(cells, weights * own) for own in (1, y, x, x * x, x * y)]
        following = np.searchsorted(edges, axis.reach(edges))
        line = self._line
        return np.asarray(
            edges[
                best_partition(edges, np.column_stack(sums), following, line.count, line.has_slopes)
            ]
        )

    def _moved(self, places: Array, span: float = np.inf) -> Array:
        """Move each break in turn to its best place within `span` knots, until none moves."""
        places, knots, still = places.copy(), self._axis.knots, 0
        for turn in range(20 * len(places)):
            j = turn % len(places)
            options, gains = self.gains(np.delete(places, j), places[[j]])
            distances = np.searchsorted(knots, options) - np.searchsorted(knots, places[j])
            gains[np.abs(distances) > span] = -1
            still += 1
            if gains.max(initial=-1) > gains[distances == 0].max(initial=0) * (1 + 1e-10):
                places[j], still = options[np.argmax(gains)], 0
            if still == len(places):
                break
        return np.sort(places)

    def _refined(self, places: Array) -> Iterator[tuple[float, Array]]:
        """Ever better breaks with their RSS: moved one by one, and then partitioned afresh with
        the other terms held."""
        last, position = np.inf, [t.label for t in self._problem.terms].index(self._line.label)
        for _ in range(10):
            try:
                places = self._moved(places)
                found = self._with(places)
            except Unidentified:
                return
            if found.rss >= last:
                return
            yield (last := found.rss), places
            own = found.design.blocks[position].dot(found.coef[found.design.spans[position]])
            if not len(places := self._partition(found.resid + own)):
                return

    def nearby(self, breaks: list[Break], span: float) -> list[Break]:
        """Better breaks within `span` knots of these, or the same ones."""
        return _breaks(self._moved(_places(breaks), span))

    def runners_up(self, breaks: list[Break]) -> Iterator[list[Break]]:
        """These breaks with one of them at another good place. The profile of a jump is jagged, so
        a working model may rank its best few places wrongly."""
        places = _places(breaks)
        for j in range(len(places)):
            others = np.delete(places, j)
            options, gains = self.gains(others, places[[j]])
            for at in options[np.argsort(-gains)[:_RUNNERS_UP]]:
                if at != places[j]:
                    yield _breaks(np.append(others, at))
