"""How many resamples the kernels hold side by side."""


def held_lanes(rows: int) -> int:
    """How many permutations to hold side by side: as many as stay in the processor's cache."""
    return min(2**20 // rows, 64) if rows <= 2**17 else 1


def kernel_lanes(rows: int, count: int) -> int | None:
    """The kernels' argument for `count` lanes. Small data never need the one-lane versions."""
    return None if held_lanes(rows) == count == 1 else count
