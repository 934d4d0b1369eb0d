"""One pass over a series for the correlation R = share·ρ^|Δt| + (1 − share)·I.

That is a first-order autoregression observed with noise, so the Kalman filter factors R⁻¹ = W′W.
`order` lists the rows in time, and `decay[i]` is ρ^Δt from the row before: 1 at a tie, and 0
where a new series starts. Values are (n, columns), in the rows' own order.
"""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import row_kernel, side_by_side


@row_kernel
def gains(decay: Array, share: float) -> tuple[Array, Array]:
    """Each step's Kalman gain, and 1 over the standard deviation of its innovation."""
    gain, precision = np.empty(len(decay)), np.empty(len(decay))
    state = 0.0
    for i in range(len(decay)):
        state = decay[i] ** 2 * state + share * (1 - decay[i] ** 2)
        total = state + 1 - share
        gain[i], precision[i] = state / total, 1 / np.sqrt(total)
        state *= 1 - gain[i]
    return gain, precision


@row_kernel
def whiten(values: Array, order: Array, decay: Array, gain: Array, precision: Array) -> Array:
    """W @ values: the standardised innovations."""
    result, level = np.empty_like(values), np.zeros(values.shape[1])
    for i in range(len(order)):
        row = order[i]
        for j in side_by_side(len(level)):
            expected = decay[i] * level[j]
            surprise = values[row, j] - expected
            result[row, j], level[j] = surprise * precision[i], expected + gain[i] * surprise
    return result


@row_kernel
def whiten_transposed(
    values: Array, order: Array, decay: Array, gain: Array, precision: Array
) -> Array:
    """W′ @ values."""
    result, carried = np.empty_like(values), np.zeros(values.shape[1])
    for i in range(len(order) - 1, -1, -1):
        row = order[i]
        for j in side_by_side(len(carried)):
            result[row, j] = values[row, j] * precision[i] + gain[i] * carried[j]
            carried[j] = decay[i] * (carried[j] - result[row, j])
    return result


@row_kernel
def earlier_sums(values: Array, order: Array, decay: Array) -> Array:
    """Σ ρ^Δt·values over the rows before each one."""
    result, total = np.empty_like(values), np.zeros(values.shape[1])
    for i in range(len(order)):
        row = order[i]
        for j in side_by_side(len(total)):
            result[row, j] = decay[i] * total[j]
            total[j] = result[row, j] + values[row, j]
    return result
