"""A few points that stand for a whole distribution."""

import numpy as np

from formulavalid.numerics.arrays import Array

# Closer together towards the upper tail, which decides a small p-value.
_CUTS = (0.15, 0.35, 0.55, 0.75, 0.88, 0.95, 0.985, 0.998)


def representatives(weights: Array) -> list[tuple[float, int]]:
    """Cut ordered points into parts, and give each part's probability and median point."""
    weights = weights / weights.sum()
    parts, found = np.searchsorted(_CUTS, np.cumsum(weights) - weights / 2), []
    for part in np.unique(parts):
        members = np.flatnonzero(parts == part)
        totals = np.cumsum(weights[members])
        found.append((float(totals[-1]), int(members[np.searchsorted(totals, totals[-1] / 2)])))
    return found
