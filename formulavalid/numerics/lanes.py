"""How many resamples the kernels hold side by side."""

from formulavalid.numerics.compiled import is_interpreted


def held_lanes(rows: int) -> int:
    """How many permutations to hold side by side: as many as stay in the processor's cache."""
    if is_interpreted(rows):  # Each of Python's steps should then do as much as it can.
        return 2_500
    if rows <= 256:  # With fewer, calls are so short that threads queue for the interpreter.
        return 256
    return min(2**20 // rows, 64) if rows <= 2**17 else 1


def kernel_lanes(rows: int, count: int) -> int | None:
    """The kernels' argument for `count` lanes. Small data never need the one-lane versions."""
    return None if held_lanes(rows) == count == 1 else count
