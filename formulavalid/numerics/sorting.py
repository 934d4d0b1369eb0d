"""The order of the rows along one variable, or along several."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.numerics.arrays import Array


def sort_with_order(values: Array) -> tuple[Array, Array]:
    """The order that sorts finite `values`, and the values in that order.

    NumPy sorts several times faster than it argsorts, so each value carries its row's number in
    its last bits. Values that differ only there are left to a sort that is quick on nearly sorted
    data.
    """
    last_bits = (1 << len(values).bit_length()) - 1
    # The bits of floats from zero up sort as the floats do.
    order = np.subtract(values, values.min(initial=0), dtype=float).view(np.int64)
    order &= ~last_bits
    order |= np.arange(len(values))
    order.sort()
    order &= last_bits
    ordered = values[order]
    if np.any(ordered[1:] < ordered[:-1]):
        mended = np.argsort(ordered, kind="stable")
        return order[mended], ordered[mended]
    return order, ordered


@dataclass(frozen=True, eq=False)
class Sorting:
    """One sort of x, made when it is first needed."""

    x: Array

    @cached_property
    def _both(self) -> tuple[Array, Array]:
        return sort_with_order(self.x)

    @property
    def order(self) -> Array:
        return self._both[0]

    @property
    def sorted(self) -> Array:
        return self._both[1]

    @cached_property
    def rank(self) -> Array:
        rank = np.empty(len(self.x), np.int64)
        rank[self.order] = np.arange(len(self.x))
        return rank

    @cached_property
    def _is_first(self) -> Array:
        """Whether each sorted value differs from the one before it."""
        return np.append(True, self.sorted[1:] != self.sorted[:-1])

    @property
    def starts(self) -> Array:
        """Where each distinct value begins among the sorted ones."""
        return np.flatnonzero(self._is_first)

    @property
    def counts(self) -> Array:
        return np.diff(self.starts, append=len(self.x))

    @cached_property
    def distinct(self) -> Array:
        return self.sorted if self._is_first.all() else np.asarray(self.sorted[self._is_first])


def stacked_order(keys: list[Array]) -> Array:
    """The order that sorts by the first key, then breaks ties by the next ones."""
    order, ordered = sort_with_order(keys[0])
    changes = ordered[1:] != ordered[:-1]
    for key in keys[1:]:
        if changes.all():
            break
        tied = np.flatnonzero(~(np.append(True, changes) & np.append(changes, True)))
        run = np.append(0, np.cumsum(changes))[tied]
        ranks = np.unique(key[order[tied]], return_inverse=True)[1]
        order[tied] = order[tied][np.argsort(run * len(tied) + ranks)]
        ordered = key[order]
        changes |= ordered[1:] != ordered[:-1]
    return order
