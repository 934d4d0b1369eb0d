"""Dronov and Fomenko's J: how a two-class partition ranks among all of them."""

import math
from functools import lru_cache
from itertools import accumulate

import numpy as np
from scipy import special

from formulavalid.numerics.arrays import Array

# Up to here the counts are kept as whole numbers, so J is the correctly rounded fraction.
_EXACT_UP_TO = 500


@lru_cache(maxsize=_EXACT_UP_TO)
def _splits_within(n: int) -> list[int]:
    """Entry s + 1: the splits, the trivial one among them, within s mismatches of a given one."""
    counts = (math.comb(n, s) // (2 if 2 * s == n else 1) for s in range(n // 2 + 1))
    return [0, *accumulate(counts)]


def _log_binomial_tail(s: Array, n: Array) -> Array:
    """log P(X ≤ s) for X ~ Binomial(n, ½), also where it underflows."""
    tail = special.betainc(n - s, s + 1, 0.5)
    result = np.log(np.maximum(tail, 1e-280))
    far = np.flatnonzero(tail < 1e-280)
    s, n = s[far].astype(float), n[far].astype(float)
    log_top = -special.betaln(s + 1, n - s + 1) - np.log1p(n) - n * math.log(2)
    term, total, below = np.ones(len(far)), np.ones(len(far)), s.copy()
    while np.any(term > 1e-17):
        term *= np.maximum(below, 0) / (n - below + 1)
        total += term
        below -= 1
    result[far] = log_top + np.log(total)
    return np.asarray(result)


def j_scores(n: Array, mismatches: Array, smaller_class: Array) -> tuple[Array, Array, Array]:
    """J, the share of partitions at least as close as the indicator, and that share's log.

    `mismatches` is at most n/2. The split with an empty class is no partition, and lies
    `smaller_class` mismatches from the outcome. From n = 500 on, its share is below 1e-150.
    """
    n, mismatches = n.astype(np.int64), mismatches.astype(np.int64)
    log_close = math.log(2) + _log_binomial_tail(mismatches, n)
    log_empty = np.where(smaller_class <= mismatches, (1 - n) * math.log(2), -np.inf)
    with np.errstate(divide="ignore"):
        log_close += np.log1p(-np.minimum(np.exp(log_empty - log_close), 1))
    log_close = np.minimum(log_close, 0.0)
    close = np.exp(log_close)
    closer = 2 * special.betainc(n - mismatches + 1, np.maximum(mismatches, 1), 0.5)
    j = np.where(mismatches > 0, 1 - closer, 1.0)
    for i in np.flatnonzero(n <= _EXACT_UP_TO):
        within, s, total = _splits_within(int(n[i])), int(mismatches[i]), 2 ** int(n[i] - 1) - 1
        j[i] = (total - within[s] + int(smaller_class[i] < s)) / total
        close[i] = (within[s + 1] - int(smaller_class[i] <= s)) / total
        log_close[i] = math.log(close[i])
    return j, close, log_close
