"""The best partition of sorted rows into segments, by dynamic programming (Bellman 1961)."""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel


@kernel
def best_partition(edges: Array, sums: Array, following: Array, count: int, sloped: bool) -> Array:
    """The cells at which `count` new segments begin; empty if there is no room.

    Cell j begins at `edges[j]`. `sums` (cells, 5) holds its Σw, Σwy, Σwx, Σwx² and Σwxy, with x
    measured from that edge. A segment that begins at cell j must reach up to cell following[j].
    """
    size = len(edges)
    # The largest sum of squares that k segments explain in the cells before j.
    best, starts = (
        np.full((size + 1, count + 2), -np.inf),
        np.zeros((size + 1, count + 2), np.int64),
    )
    best[0, 0] = 0.0
    for first in range(size):
        w = wy = wx = wxx = wxy = 0.0
        for j in range(first, size):
            shift = edges[j] - edges[first]
            w += sums[j, 0]
            wy += sums[j, 1]
            if sloped:
                wx += sums[j, 2] + shift * sums[j, 0]
                wxx += sums[j, 3] + shift * (2 * sums[j, 2] + shift * sums[j, 0])
                wxy += sums[j, 4] + shift * sums[j, 1]
            if j + 1 < following[first] and j + 1 < size:
                continue
            gain = wy * wy / w
            if sloped:
                gain += (wxy - wx * wy / w) ** 2 / (wxx - wx * wx / w)
            for k in range(count + 1):
                if best[first, k] + gain > best[j + 1, k + 1]:
                    best[j + 1, k + 1], starts[j + 1, k + 1] = best[first, k] + gain, first
    found, end = np.zeros(count if best[size, count + 1] > -np.inf else 0, np.int64), size
    for k in range(len(found), 0, -1):
        end = starts[end, k + 1]
        found[k - 1] = end
    return found
