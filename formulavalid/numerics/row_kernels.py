"""Compiled loops behind `Rows`. Indices are unsigned, which spares a test for negative ones."""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import row_kernel, side_by_side

# From this many dense columns on, it pays to take them side by side.
_MANY = 8


@row_kernel
def cross(
    left: Array,
    left_first: Array,
    left_offsets: Array,
    right: Array,
    right_first: Array,
    right_offsets: Array,
    weights: Array,
    product: Array,
) -> None:
    """Add the weighted cross-product of two row-sparse matrices to `product`."""
    for i in range(len(weights)):
        top = left_first[i] if len(left_first) else 0
        start = right_first[i] if len(right_first) else 0
        for a in range(len(left_offsets)):
            value, row = weights[i] * left[i, a], np.uint64(top + left_offsets[a])
            if len(right_offsets) >= _MANY and not len(right_first):
                for b in side_by_side(len(right_offsets)):
                    product[row, b] += value * right[i, b]
                continue
            for b in range(len(right_offsets)):
                product[row, np.uint64(start + right_offsets[b])] += value * right[i, b]


@row_kernel
def sandwich(
    left: Array,
    left_first: Array,
    left_offsets: Array,
    right: Array,
    right_first: Array,
    right_offsets: Array,
    middle: Array,
    forms: Array,
) -> None:
    """Add left[i] @ middle @ right[i] to each entry of `forms`."""
    for i in range(len(forms)):
        top = left_first[i] if len(left_first) else 0
        start = right_first[i] if len(right_first) else 0
        for a in range(len(left_offsets)):
            total, row = 0.0, np.uint64(top + left_offsets[a])
            for b in range(len(right_offsets)):
                total += middle[row, np.uint64(start + right_offsets[b])] * right[i, b]
            forms[i] += left[i, a] * total


@row_kernel
def dot(values: Array, first: Array, offsets: Array, coefs: Array, product: Array) -> None:
    """Add a row-sparse matrix times `coefs` to `product`."""
    columns = coefs.shape[1]
    for i in range(len(values)):
        if columns == 1:
            total = 0.0
            for a in range(len(offsets)):
                total += values[i, a] * coefs[np.uint64(first[i] + offsets[a]), 0]
            product[i, 0] += total
            continue
        for a in range(len(offsets)):
            value, row = values[i, a], np.uint64(first[i] + offsets[a])
            for b in side_by_side(columns):
                product[i, b] += value * coefs[row, b]


@row_kernel
def later_totals(changes: Array, tied: Array, moment: Array, fraction: Array) -> Array:
    """(events, columns): the sum of the `changes` after each event's `moment`, less its `fraction`
    of that moment's `tied` sums. It overwrites `changes`."""
    width = changes.shape[1]
    for at in range(len(changes) - 2, 0, -1):
        for b in side_by_side(width):
            changes[at, b] += changes[at + 1, b]
    found = np.empty((len(moment), width))
    for i in range(len(moment)):
        at = moment[i]
        for b in side_by_side(width):
            found[i, b] = changes[at + 1, b] - fraction[i] * tied[at, b]
    return found


@row_kernel
def piecewise(
    x: Array, origin: float, spacing: float, pieces: Array, last: int, values: Array, first: Array
) -> None:
    """Find each x's interval between equally spaced knots, and evaluate `pieces` on it.

    `pieces` (m, degree + 1) holds polynomials in the position within the interval, highest first.
    """
    for i in range(len(x)):
        position = (x[i] - origin) / spacing
        first[i] = min(max(int(position), 0), last)
        position -= first[i]
        for a in range(pieces.shape[0]):
            total = 0.0
            for power in range(pieces.shape[1]):
                total = total * position + pieces[a, power]
            values[i, a] = total
