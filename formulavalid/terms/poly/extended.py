"""A polynomial fit's normal equations in twice the working precision (Dekker 1971).

A number is a pair (high, low) whose sum holds about 32 digits.
"""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel

Pair = tuple[float, float]


@kernel
def _add(a: Pair, b: Pair) -> Pair:
    total = a[0] + b[0]
    part = total - a[0]
    error = (a[0] - (total - part)) + (b[0] - part) + a[1] + b[1]
    high = total + error
    return high, error - (high - total)


@kernel
def _multiply(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    big_a, big_b = 134217729.0 * a[0], 134217729.0 * b[0]
    top_a, top_b = big_a - (big_a - a[0]), big_b - (big_b - b[0])
    rest_a, rest_b = a[0] - top_a, b[0] - top_b
    error = ((top_a * top_b - product) + top_a * rest_b + rest_a * top_b) + rest_a * rest_b
    return product, error + a[0] * b[1] + a[1] * b[0]


@kernel
def normal_residual(
    x: Array, centre: float, spread: float, others: Array, y: Array, weights: Array, coefs: Array
) -> Array:
    """V′W(y − V coefs) as pairs, where V = [1, t, t², ..., others] and `coefs` is (columns, 2)."""
    size = len(coefs)
    powers = size - others.shape[1]
    result, row = np.zeros((size, 2)), np.zeros((size, 2))
    for i in range(len(x)):
        t = _multiply(_add((x[i], 0.0), (-centre, 0.0)), (1 / spread, 0.0))
        power, resid = (1.0, 0.0), (y[i], 0.0)
        for k in range(size):
            value = power if k < powers else (others[i, k - powers], 0.0)
            row[k, 0], row[k, 1] = value
            resid = _add(resid, _multiply(value, (-coefs[k, 0], -coefs[k, 1])))
            power = _multiply(power, t)
        resid = _multiply(resid, (weights[i], 0.0))
        for k in range(size):
            term = _multiply((row[k, 0], row[k, 1]), resid)
            result[k, 0], result[k, 1] = _add((result[k, 0], result[k, 1]), term)
    return result
