"""The best set of several breaks, by exhaustive search of the hinges' Gram matrix.

A break lies on a knot j (slot 2j: one hinge) or between neighbouring x (slot 2j + 1). A hinge
between two neighbours is a mixture of theirs, so that slot fits both hinges freely and counts
only if their coefficients share a sign. Every optimum is one of these, so the search is exact.
"""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel


@kernel
def _positions(
    factor: Array, scores: Array, columns: Array, slots: Array, shares: Array, rank: int
) -> bool:
    """Fill `shares` with each break's place within its gap; False if one falls outside."""
    coefs = np.empty(rank)
    for depth in range(len(slots) - 1, -1, -1):
        for _ in range(1 + slots[depth] % 2):
            rank -= 1
            value = scores[rank]
            for later in range(rank + 1, len(coefs)):
                value -= factor[rank, columns[later]] * coefs[later]
            coefs[rank] = value / factor[rank, columns[rank]]
        shares[depth] = 0.0
        if slots[depth] % 2:
            if coefs[rank] * coefs[rank + 1] <= 0:
                return False
            shares[depth] = coefs[rank + 1] / (coefs[rank] + coefs[rank + 1])
    return True


@kernel
def best_subset(
    gram: Array,
    products: Array,
    floor: Array,
    usable: Array,
    following: Array,
    low: Array,
    high: Array,
    free_pairs: bool,
) -> tuple[float, Array]:
    """The largest fall in RSS (−1 if no set is allowed) and its breaks, as fractional knots.

    `gram` (J, J) and `products` (J) are the projected hinges' cross-products with each other and
    the residual; a pivot below `floor` (J) is rounding error. Break d takes a `usable` slot in
    [low[d], high[d]), and the break after slot s one from following[s] on. With `free_pairs`, an
    odd slot is simply two columns, whatever their signs.
    """
    size, count = len(products), len(low)
    # Row r of these holds the state after r hinges have been eliminated.
    factor = np.zeros((2 * count, size))
    diagonal, beside = np.zeros((2 * count, size)), np.zeros((2 * count, size))
    remaining = np.zeros((2 * count, size))
    for j in range(size):
        diagonal[0, j], remaining[0, j] = gram[j, j], products[j]
        beside[0, j] = gram[j, min(j + 1, size - 1)]
    scores, columns = np.zeros(2 * count), np.zeros(2 * count, np.int64)
    slots, ranks = np.zeros(count, np.int64), np.zeros(count, np.int64)
    gains, shares, answer = np.zeros(count), np.zeros(count), np.zeros(count)
    best, depth, last = -1.0, 0, count - 1
    slots[0] = low[0] - 1
    while depth >= 0:
        rank = ranks[depth]
        if depth == last:
            for slot in range(slots[last] + 1, high[last]):
                j = slot >> 1
                pivot = diagonal[rank, j]
                if not usable[slot] or pivot <= floor[j]:
                    continue
                gain = gains[last] + remaining[rank, j] ** 2 / pivot
                second = rest = 0.0
                if slot & 1:
                    ratio = beside[rank, j] / pivot
                    second = diagonal[rank, j + 1] - ratio * beside[rank, j]
                    rest = remaining[rank, j + 1] - ratio * remaining[rank, j]
                    if second <= floor[j + 1]:
                        continue
                    gain += rest * rest / second
                if gain <= best:
                    continue
                root = np.sqrt(pivot)
                columns[rank], factor[rank, j], scores[rank] = j, root, remaining[rank, j] / root
                if slot & 1:
                    factor[rank, j + 1] = beside[rank, j] / root
                    columns[rank + 1], factor[rank + 1, j + 1] = j + 1, np.sqrt(second)
                    scores[rank + 1] = rest / np.sqrt(second)
                slots[last] = slot
                if free_pairs or _positions(
                    factor, scores, columns, slots, shares, rank + 1 + (slot & 1)
                ):
                    best = gain
                    for d in range(count):
                        answer[d] = (slots[d] >> 1) + shares[d]
            depth -= 1
            continue
        slots[depth] += 1
        slot = slots[depth]
        if slot >= high[depth]:
            depth -= 1
            continue
        start = max(following[slot], low[depth + 1])
        if not usable[slot] or start >= high[depth + 1]:
            continue
        gain, full_rank = gains[depth], True
        for j in range(slot >> 1, (slot >> 1) + 1 + (slot & 1)):
            if diagonal[rank, j] <= floor[j]:
                full_rank = False
                break
            inverse = 1 / np.sqrt(diagonal[rank, j])
            score = remaining[rank, j] * inverse
            begin, end = np.uint64(j), np.uint64(size)  # Unsigned indices vectorise.
            for t in range(begin, end):
                factor[rank, t] = gram[j, t] * inverse
            for earlier in range(rank):
                loading = factor[earlier, j] * inverse
                for t in range(begin, end):
                    factor[rank, t] -= loading * factor[earlier, t]
            for t in range(begin, end):
                diagonal[rank + 1, t] = diagonal[rank, t] - factor[rank, t] ** 2
                remaining[rank + 1, t] = remaining[rank, t] - factor[rank, t] * score
            for t in range(begin, end - np.uint64(1)):
                product = factor[rank, t] * factor[rank, t + np.uint64(1)]
                beside[rank + 1, t] = beside[rank, t] - product
            columns[rank], scores[rank] = j, score
            gain += score * score
            rank += 1
        if full_rank:
            depth += 1
            ranks[depth], gains[depth], slots[depth] = rank, gain, start - 1
    return best, answer
