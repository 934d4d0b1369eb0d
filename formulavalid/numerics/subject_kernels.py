"""Compiled loops over subjects, whose blocks are too small for BLAS."""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import row_kernel, side_by_side


@row_kernel
def multiply(blocks: Array, matrices: Array) -> Array:
    """blocks[s] @ matrices[s]."""
    product = np.zeros(matrices.shape)
    for s in range(len(matrices)):
        for a in range(blocks.shape[1]):
            for b in range(blocks.shape[1]):
                value = blocks[s, a, b]
                for c in side_by_side(matrices.shape[2]):
                    product[s, a, c] += value * matrices[s, b, c]
    return product


@row_kernel
def row_products(left: Array, right: Array) -> Array:
    """left[s] @ right[s].T, which is known to be symmetric."""
    count, q, width = left.shape
    product = np.empty((count, q, q))
    for s in range(count):
        for a in range(q):
            for b in range(a + 1):
                total = 0.0
                for c in range(width):
                    total += left[s, a, c] * right[s, b, c]
                product[s, a, b] = product[s, b, a] = total
    return product


@row_kernel
def shrink(within: Array, half: Array) -> tuple[Array, float]:
    """L(I + L′WL)⁻¹L′ for each subject's W, and the sum of log|I + L′WL|, where L is `half`.

    With I + L′WL = CC′, the first is R′R for R = C⁻¹L′. Both are built a row at a time.
    """
    q, log_det = len(half), 0.0
    shrinkage, turned = np.zeros(within.shape), np.empty(q)
    lower, root = np.empty((q, q)), np.empty((q, q))
    for s in range(len(within)):
        pivots = 1.0
        for a in range(q):
            for i in range(q):
                total = 0.0
                for j in range(q):
                    total += within[s, i, j] * half[j, a]
                turned[i], root[a, i] = total, half[i, a]
            for b in range(a + 1):
                total = 1.0 * (a == b)
                for i in range(q):
                    total += turned[i] * half[i, b]
                for k in range(b):
                    total -= lower[a, k] * lower[b, k]
                if b < a:
                    lower[a, b] = total * lower[b, b]
                    for i in range(q):
                        root[a, i] -= lower[a, b] * root[b, i]
                else:  # It is at least 1 but for rounding. The diagonal is kept inverted.
                    lower[a, a] = 1 / np.sqrt(max(total, 1.0))
            pivots *= lower[a, a]
            for i in range(q):
                root[a, i] *= lower[a, a]
            for i in range(q):
                for j in range(q):
                    shrinkage[s, i, j] += root[a, i] * root[a, j]
        log_det -= 2 * np.log(pivots)
    return shrinkage, log_det
