"""Further breaks as an alternative to a null model."""

from itertools import combinations

import numpy as np

from formulavalid.inference.alternatives import Alternative, ratio_of
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.term import BrokenLine

_MOST_KNOTS, _CORNERS = 128, 12


def _bends(count: int, extra: int) -> Array:
    """Combinations of `count` hinges: each alone; for two more breaks, also ramps between two;
    for three, also tents."""
    identity = np.eye(count)
    corners = np.unique(np.linspace(0, count - 1, _CORNERS).round().astype(int))
    bends = list(identity)
    if extra > 1:
        bends += [identity[i] - identity[j] for i, j in combinations(corners, 2)]
    if extra > 2:
        triples = (t for t in combinations(range(len(corners)), 3) if t[1] - t[0] == t[2] - t[1])
        bends += [np.array([1, -2, 1]) @ identity[corners[list(triple)]] for triple in triples]
    return np.array(bends).reshape(-1, count).T


def more_breaks(null: NullModel, line: BrokenLine, held: Array, extra: int = 1) -> Alternative:
    """Up to `extra` breaks beside the `held` ones: the best of the candidates."""
    axis = line.axis
    knots = axis.spread(
        _MOST_KNOTS if null.whitening.is_by_row else int(np.clip(2e7 / null.nobs, 32, _MOST_KNOTS))
    )
    knots = knots[axis.admits(knots, held)]
    directions = Directions(null, HingeSet.at(axis, knots, None).block(knots))
    bends = _bends(len(knots), extra) if len(knots) else np.empty((0, 0))
    norms = np.einsum("jb,jb->b", bends, directions.gram() @ bends)
    kept = norms > 1e-11 * (directions.raw_squares @ np.abs(bends))
    directions.combine(bends[:, kept] / np.sqrt(norms[kept]))
    return Alternative(directions, lambda shares, dof: ratio_of(shares.max(axis=1), dof))
