"""Random permutations and signs, as pure functions of a key and the resample's number.

Nothing depends on which thread or machine makes a draw, or on what was drawn before it.
The generator is SplitMix64 (Steele, Lea and Flood 2014). Resamples lie side by side in the
last axis, so that loops over them vectorise.
"""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel
from formulavalid.numerics.scheduling import OBSERVED

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


@kernel
def _bits(stream: np.uint64, position: int) -> np.uint64:
    z = stream + np.uint64(position + 1) * _STEP
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return z ^ (z >> np.uint64(31))


@kernel
def permutations(values: Array, key: int, start: int, lanes: int | None) -> Array:
    """(n, lanes): shuffles number `start`, `start` + 1, ... of `values`.

    Here and in the other kernels, None means one lane, and compiles to loops that are far faster
    for it. That serves data too large to hold many resamples.
    """
    count = 1 if lanes is None else lanes
    shuffled = np.empty((len(values), count))
    streams = np.empty(count, np.uint64)
    targets = np.empty(count, np.uint64)
    for lane in range(count):
        streams[lane] = _bits(np.uint64(key), start + lane)
    for i in range(len(values)):
        width = (i + 1) * 2.0**-53
        for lane in range(count):
            uniform = np.int64(_bits(streams[lane], i) >> np.uint64(11))
            targets[lane] = min(int(uniform * width), i)
        value = values[i]
        for lane in range(count):
            target = targets[lane]
            shuffled[i, lane] = shuffled[target, lane]
            shuffled[target, lane] = value
    return shuffled


@kernel
def sign_flips(values: Array, first_row: int, key: int, start: int, count: int) -> Array:
    """(n, count): `values` under sign patterns `start`, `start` + 1, ...

    The key OBSERVED leaves the signs as they are.
    """
    flipped = np.empty((len(values), count))
    done = 0
    while done < count:
        # One 64-bit word serves a row in 64 resamples.
        word, bit = divmod(start + done, 64)
        lanes, offset = np.uint64(min(64 - bit, count - done)), np.uint64(done)
        stream = _bits(np.uint64(key), word)
        for i in range(len(values)):
            signs = (
                _bits(stream, first_row + i) if key != OBSERVED else ~np.uint64(0)
            ) >> np.uint64(bit)
            value = values[i]
            for lane in range(lanes):
                flipped[i, offset + lane] = value if (signs >> lane) & np.uint64(1) else -value
        done += min(64 - bit, count - done)
    return flipped
