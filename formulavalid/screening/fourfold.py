"""Exact tests and intervals for many 2 × 2 tables at once.

A table is (a, b, c, d): rows are indicator present and absent, columns outcome positive and
negative.
"""

import math

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel


@kernel
def count_tables(values: Array, outcome: Array) -> Array:
    """Tabulate each row of `values` (indicators, n) against a 0/1 `outcome`, skipping NaN.

    Columns of the result: the lowest and highest value, the rows seen, the positive ones among
    them, the rows at the highest value, the positive ones among those, and rows in between.
    """
    result = np.zeros((len(values), 7))
    for j in range(len(values)):
        column = values[j]
        low, high = np.inf, -np.inf
        # Two values are known after a few rows; the counting loop then checks for a third.
        for i in range(len(column)):
            low = column[i] if column[i] < low else low
            high = column[i] if column[i] > high else high
            if low < high:
                break
        seen = positive = top = both = bottom = 0
        for i in range(len(column)):
            present, is_top = column[i] == column[i], column[i] == high
            seen += present
            positive += present & outcome[i]
            top += is_top
            both += is_top & outcome[i]
            bottom += column[i] == low
        others = seen - top - bottom if low < high else 0
        for k, value in enumerate((low, high, 1.0 * seen, 1.0 * positive, 1.0 * top, 1.0 * both)):
            result[j, k] = value
        result[j, 6] = others
    return result


@kernel
def _step(a: float, b: float, c: float, d: float, shift: float, direction: float) -> float:
    """P(a + shift + direction)/P(a + shift), for fixed margins and odds ratio 1."""
    if direction > 0:
        return (b - shift) * (c - shift) / ((a + shift + 1) * (d + shift + 1))
    return (a + shift) * (d + shift) / ((b - shift + 1) * (c - shift + 1))


@kernel
def _log_density(a: float, b: float, c: float, d: float) -> float:
    cells = math.lgamma(a + 1) + math.lgamma(b + 1) + math.lgamma(c + 1) + math.lgamma(d + 1)
    rows = math.lgamma(a + b + 1) + math.lgamma(c + d + 1)
    columns = math.lgamma(a + c + 1) + math.lgamma(b + d + 1)
    return rows + columns - cells - math.lgamma(a + b + c + d + 1)


@kernel
def _walk(
    a: float, b: float, c: float, d: float, odds: float, direction: float
) -> tuple[float, float]:
    """Σ P and Σ P·shift over the tables beyond this one, relative to its own P."""
    term, total, moment, shift = 1.0, 0.0, 0.0, 0.0
    factor = odds if direction > 0 else 1 / odds
    while 1e-17 * (1 + total) < term < 1e280:
        term *= _step(a, b, c, d, shift, direction) * factor
        shift += direction
        total += term
        moment += term * shift
    return total, moment


@kernel
def _lower_limit(a: float, b: float, c: float, d: float, tail: float) -> float:
    """The odds ratio at which a first cell of `a` or more has probability `tail`."""
    if a == 0 or d == 0:
        return 0.0
    spread = math.sqrt(1 / (a + 0.5) + 1 / (b + 0.5) + 1 / (c + 0.5) + 1 / (d + 0.5))
    log_odds = math.log(a * d / ((b + 0.5) * (c + 0.5))) - 2 * spread
    for _ in range(100):  # Newton's method on the log odds of the tail, which is monotone.
        above, above_moment = _walk(a, b, c, d, math.exp(log_odds), 1.0)
        below, below_moment = _walk(a, b, c, d, math.exp(log_odds), -1.0)
        miss = math.log((1 + above) / below) - math.log(tail / (1 - tail))
        log_odds -= miss / (above_moment / (1 + above) - below_moment / below)
        if abs(miss) < 1e-7:
            break
    return math.exp(log_odds)


@kernel
def exact_inference(tables: Array, alpha: float) -> Array:
    """(m, 3): the log of Fisher's two-sided p, and the exact limits of the odds ratio."""
    result = np.zeros((len(tables), 3))
    for i in range(len(tables)):
        a, b, c, d = tables[i, 0], tables[i, 1], tables[i, 2], tables[i, 3]
        result[i, 1] = _lower_limit(a, b, c, d, alpha / 2)
        result[i, 2] = 1 / _lower_limit(b, a, d, c, alpha / 2)
        if _step(a, b, c, d, 0.0, -1.0) > 1:
            a, b, c, d = b, a, d, c
        # The table now lies at or below the mode. Climb over the mode, in logs, to the first
        # table that is no likelier.
        level, shift, limit = 0.0, 0.0, min(b, c)
        total = 1 + _walk(a, b, c, d, 1.0, -1.0)[0]
        while shift < limit:
            level += math.log(_step(a, b, c, d, shift, 1.0))
            shift += 1
            if level <= 1e-9:
                beyond = _walk(a + shift, b - shift, c - shift, d + shift, 1.0, 1.0)[0]
                total += math.exp(level) * (1 + beyond)
                break
        result[i, 0] = min(_log_density(a, b, c, d) + math.log(total), 0.0)
    return result


def ratio_interval(
    hits: Array, size: Array, other_hits: Array, other_size: Array, z: float
) -> Array:
    """(2, m): Koopman's (1984) score limits for (hits/size) / (other_hits/other_size)."""

    def score(ratio: Array) -> Array:
        linear = ratio * (size + other_hits) + hits + other_size
        quadratic, constant = ratio * (size + other_size), hits + other_hits
        root = np.sqrt(np.maximum(linear**2 - 4 * quadratic * constant, 0))
        other = 2 * constant / (linear + root)
        variance = ratio * other * ((1 - ratio * other) / size + ratio * (1 - other) / other_size)
        gap = hits / size - ratio * other_hits / other_size
        return np.asarray(gap / np.sqrt(np.maximum(variance, 1e-300)))

    targets = np.array([[z], [-z]])
    middle, width = np.zeros((2, len(hits))), 32.0
    for _ in range(44):
        width /= 2
        middle += np.where(score(np.exp(middle)) > targets, width, -width)
    lower, upper = np.exp(middle)
    return np.array([np.where(hits == 0, 0, lower), np.where(other_hits == 0, np.inf, upper)])
