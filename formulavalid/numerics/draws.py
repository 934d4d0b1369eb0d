"""Random permutations, as pure functions of a key and the resample's number.

Nothing depends on which thread or machine makes a draw, or on what was drawn before it.
The generator is SplitMix64 (Steele, Lea and Flood 2014). Resamples lie side by side in the
last axis, so that loops over them vectorise.
"""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel, row_kernel, side_by_side

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
# Half of the bits choose a place, since processors multiply that many side by side.
_HALF = np.uint64(32)


@kernel
def _bits(stream: np.uint64, position: int) -> np.uint64:
    z = stream + np.uint64(position + 1) * _STEP
    z ^= z >> np.uint64(30)
    z *= _FIRST
    z ^= z >> np.uint64(27)
    z *= _SECOND
    z ^= z >> np.uint64(31)
    return z


@row_kernel
def permutations(values: Array, key: int, start: int, lanes: int | None) -> Array:
    """(n, lanes): shuffles number `start`, `start` + 1, ... of `values`.

    Here and in the other kernels, None means one lane, and compiles to loops that are far faster
    for it. That serves data too large to hold many resamples.
    """
    count = 1 if lanes is None else lanes
    shuffled = np.empty((len(values), count))
    cells, numbers = shuffled.reshape(-1), np.arange(count)
    streams, targets = np.empty(count, np.uint64), np.empty(count, np.uint32)
    for lane in side_by_side(count):
        streams[lane] = _bits(np.uint64(key), start + numbers[lane])
    for i in range(len(values)):
        choices = np.uint64(i + 1)
        for lane in side_by_side(count):
            targets[lane] = (_bits(streams[lane], i) >> _HALF) * choices >> _HALF
        value = values[i]
        for lane in side_by_side(count):
            target = np.uint64(targets[lane] * np.int64(count) + numbers[lane])
            shuffled[i, lane] = cells[target]
            cells[target] = value
    return shuffled
