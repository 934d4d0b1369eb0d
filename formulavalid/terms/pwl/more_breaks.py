"""Further breaks as an alternative to a null model."""

from itertools import combinations

import numpy as np

from formulavalid.inference.alternatives import Alternative, ratio_of
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.axis import BreakAxis, JumpAxis
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.jump_pool import JumpSet
from formulavalid.terms.pwl.term import BrokenLine

# A jump is less like its neighbours than a kink is, so more places are tried.
_MOST_KNOTS, _MOST_JUMPS, _CORNERS = 128, 200, 12
_ALIASED = 1e-11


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


def candidates(null: NullModel, axis: BreakAxis, held: Array) -> Array:
    """Places for one more break. Fewer are tried where each costs a pass over many rows."""
    most = _MOST_JUMPS if isinstance(axis, JumpAxis) else _MOST_KNOTS
    if not null.is_by_row:
        most = int(np.clip(2e7 / null.nobs / len(null.errors.scenarios), 32, most))
    knots = axis.spread(most)
    return np.asarray(knots[axis.admits(knots, held)])


def hinge_directions(
    null: NullModel, axis: BreakAxis, knots: Array, extra: int = 1, flat: str | None = None
) -> Directions:
    """Unit directions for up to `extra` kinks at the `knots`."""
    directions = Directions(null, HingeSet.at(axis, knots, flat).block(knots))
    bends = _bends(len(knots), extra) if len(knots) else np.empty((0, 0))
    norms = np.einsum("jb,jb->b", bends, directions.gram() @ bends)
    kept = norms > _ALIASED * (directions.raw_squares @ np.abs(bends))
    directions.combine(bends[:, kept] / np.sqrt(norms[kept]))
    return directions


def jump_directions(null: NullModel, axis: BreakAxis, knots: Array, sloped: bool) -> Directions:
    """A unit direction for a jump at each knot; if it is `sloped`, an orthonormal pair."""
    if not len(knots):
        return hinge_directions(null, axis, knots)
    size, directions = 1 + sloped, Directions(null, JumpSet.at(axis, knots, sloped).block)
    grams = np.einsum("jajb->jab", directions.gram().reshape(-1, size, len(knots), size))
    values, vectors = np.linalg.eigh(grams)
    kept = values[:, 0] > _ALIASED * directions.raw_squares.reshape(-1, size).max(axis=1)
    mixture = np.zeros((len(knots), size, int(kept.sum()), size))
    mixture[kept, :, np.arange(kept.sum())] = vectors[kept] / np.sqrt(values[kept, None])
    directions.combine(mixture.reshape(size * len(knots), -1))
    return directions


def best_of(directions: Directions, size: int = 1) -> Alternative:
    """The best candidate, each of which has `size` directions."""

    def ratio(shares: Array, dof: float) -> Array:
        each = shares if size == 1 else shares[:, ::2] + shares[:, 1::2]
        return ratio_of(each.max(axis=1), dof)

    return Alternative(directions, ratio)


def more_breaks(null: NullModel, line: BrokenLine, held: Array, extra: int = 1) -> Alternative:
    """The best of the candidates beside the `held` breaks. A continuous line may gain `extra`."""
    knots = candidates(null, line.axis, held)
    if line.has_jumps:
        directions = jump_directions(null, line.axis, knots, line.has_slopes)
        return best_of(directions, 1 + line.has_slopes)
    return best_of(hinge_directions(null, line.axis, knots, extra))
