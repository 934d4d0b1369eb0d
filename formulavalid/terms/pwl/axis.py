"""Where breaks may lie: every segment holds enough rows, and enough distinct x."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.sorting import Sorting


@dataclass(frozen=True, eq=False)
class BreakAxis:
    """The training x of one continuous broken line. A row on a break counts on both sides.

    An inner segment holds `min_size` rows and an outer one `end_size`. Breaks lie `within` limits.
    A level's line has only those of the model's rows that the mask `members` marks.
    """

    sorting: Sorting
    min_size: int
    end_size: int
    grid: str | None = None
    within: tuple[float, float] = (-np.inf, np.inf)
    members: Array | None = field(default=None, kw_only=True)
    through_origin: bool = field(default=False, kw_only=True)

    @property
    def own_rows(self) -> Array | slice:
        return slice(None) if self.members is None else self.members

    def among_all(self, values: Array) -> Array:
        """Values on its own rows, with zeros on the model's others."""
        if self.members is None:
            return values
        found = np.zeros((len(self.members), *values.shape[1:]), values.dtype)
        found[self.members] = values
        return found

    @property
    def order_among_all(self) -> Array:
        """The model's numbers for its own rows, in the order of x."""
        order = self.sorting.order
        return order if self.members is None else np.flatnonzero(self.members)[order]

    @property
    def end(self) -> float:
        """Where the last segment stops."""
        return float(self.sorted[-1])

    @cached_property
    def centre(self) -> float:
        """Where the line may be taken as zero: the origin, or with an intercept, the mean."""
        return 0.0 if self.through_origin else float(self.x.mean())

    @property
    def origin_words(self) -> str:
        return " through the origin" if self.through_origin else ""

    @property
    def free_level(self) -> Array:
        """A constant column, where the model has none. How a line bends is judged without tying it
        to the origin."""
        return np.ones((len(self.x), int(self.through_origin)))

    @property
    def x(self) -> Array:
        return self.sorting.x

    @property
    def sorted(self) -> Array:
        return self.sorting.sorted

    @property
    def distinct(self) -> Array:
        return self.sorting.distinct

    @cached_property
    def knots(self) -> Array:
        """The grid's positions. With no grid, breaks may also lie between these."""
        if self.grid == "midpoints":
            return np.asarray(self.distinct[:-1] + np.diff(self.distinct) / 2)
        return (
            self.distinct
            if self.grid or not len(self.limits)
            else np.union1d(self.distinct, self.limits)
        )

    @property
    def limits(self) -> Array:
        """Those of `within` that lie inside the data, where a break may be held between two x."""
        return np.array([at for at in self.within if self.sorted[0] < at < self.sorted[-1]])

    def before(self, at: Array | float) -> Array:
        """The last x below each place."""
        return np.asarray(self.sorted[np.searchsorted(self.sorted, at) - 1])

    def _size(self, is_outer: Array) -> Array:
        return np.where(is_outer, self.end_size, self.min_size)

    def reach(self, start: Array) -> Array:
        """The first x at which a segment that begins at `start` may end; inf if there is none."""
        last = len(self.sorted) - 1
        first = np.searchsorted(self.sorted, start)
        second = np.searchsorted(self.sorted, self.sorted[np.minimum(first, last)], "right")
        end = np.maximum(first + self._size(start <= self.sorted[0]) - 1, second)
        return np.where(end <= last, self.sorted[np.minimum(end, last)], np.inf)

    def reach_back(self, end: Array) -> Array:
        """The last x at which a segment that stops at `end` may begin."""
        last = np.searchsorted(self.sorted, end, "right") - 1
        second = np.searchsorted(self.sorted, self.sorted[np.maximum(last, 0)]) - 1
        start = np.minimum(last - self._size(end >= self.end) + 1, second)
        return np.where(start >= 0, self.sorted[np.maximum(start, 0)], -np.inf)

    def room(self, held: Array) -> tuple[Array, Array]:
        """The lowest and highest place for one more break in each segment between `held` ones."""
        return self._room(held) if len(held) else self._whole_room

    @cached_property
    def _whole_room(self) -> tuple[Array, Array]:
        return self._room(np.empty(0))

    def _room(self, held: Array) -> tuple[Array, Array]:
        edges = np.concatenate([self.sorted[:1], np.sort(held), [self.end]])
        low, high = self.reach(edges[:-1]), self.reach_back(edges[1:])
        return np.maximum(low, self.within[0]), np.minimum(high, self.within[1])

    def admits(self, positions: Array, held: Array) -> Array:
        """Which of the sorted `positions` could be added to the `held` breaks."""
        admitted = np.zeros(len(positions), bool)
        for low, high in zip(*self.room(held), strict=True):
            admitted[
                np.searchsorted(positions, low) : np.searchsorted(positions, high, "right")
            ] = 1
        return admitted

    def packed(self, most: int) -> Array:
        """As many breaks as fit, up to `most`, each as far left as it may go."""
        breaks: list[float] = []
        while len(breaks) < most:
            low, high = self.room(np.array(breaks))
            knot = np.searchsorted(self.knots, low[-1])
            if knot == len(self.knots) or self.knots[knot] > high[-1]:
                break
            breaks.append(self.knots[knot])
        return np.array(breaks)

    def spread(self, count: int, phase: float = 0.0) -> Array:
        """About `count` knots, by rank and by distance, and closer together at the ends."""
        if len(self.knots) <= count:
            return self.knots
        low, high = (edge[0] for edge in self.room(np.empty(0)))
        first = np.searchsorted(self.knots, low)
        last = np.searchsorted(self.knots, high, "right") - 1
        half = max(count // 2, 2)
        steps = (np.arange(half) + (phase + 0.25) % 1) / half
        by_rank = first + np.round((last - first) * (1 - np.cos(np.pi * steps)) / 2).astype(int)
        steps = (np.arange(half) + (phase + 0.618) % 1) / half
        by_distance = np.searchsorted(self.knots, low + steps * (high - low))
        chosen = np.concatenate([[first, last], by_rank, by_distance])
        return np.asarray(self.knots[np.unique(np.clip(chosen, first, last))])

    def around(self, positions: Array, span: float, growth: float = 1.7) -> Array:
        """The knots next to `positions`, and ever sparser ones out to `span` knots away."""
        count = int(np.log(max(span, 2)) / np.log(growth)) + 2
        offsets = np.unique(np.round(growth ** np.arange(count)).astype(int))
        nearby = np.searchsorted(self.knots, positions)[:, None] + np.r_[0, offsets, -offsets]
        return np.asarray(self.knots[np.unique(np.clip(nearby, 0, len(self.knots) - 1))])


@dataclass(frozen=True, eq=False)
class JumpAxis(BreakAxis):
    """A break is the first x of the next segment, which needs two distinct x if it is `sloped`."""

    sloped: bool = True

    @property
    def end(self) -> float:
        return np.inf

    @cached_property
    def knots(self) -> Array:
        return self.distinct

    def reach(self, start: Array) -> Array:
        first, count = np.searchsorted(self.sorted, start), len(self.distinct)
        row = first + self._size(start <= self.sorted[0]) - 1
        full = np.searchsorted(self.distinct, self.sorted[np.minimum(row, len(self.x) - 1)]) + 1
        following = np.maximum(full, np.searchsorted(self.distinct, start) + 1 + self.sloped)
        return np.where(following < count, self.distinct[np.minimum(following, count - 1)], np.inf)

    def reach_back(self, end: Array) -> Array:
        row = np.searchsorted(self.sorted, end) - self._size(end >= self.end)
        full = np.searchsorted(self.distinct, self.sorted[np.maximum(row, 0)])
        start = np.minimum(full, np.searchsorted(self.distinct, end) - 1 - self.sloped)
        return np.where((row >= 0) & (start >= 0), self.distinct[np.maximum(start, 0)], -np.inf)
