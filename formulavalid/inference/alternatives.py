"""Kinds of departure from a null model, each with its way of pooling squared scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.inference.null_model import Directions, NullModel, block_columns
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import independent, invert_upper, upper_factor
from formulavalid.numerics.subject_blocks import square_root
from formulavalid.terms.pwl.hinges import hinge_columns
from formulavalid.terms.pwl.term import BrokenLine

_MOST_KNOTS, _CORNERS = 128, 12


@dataclass(frozen=True)
class Alternative:
    """Unit `directions`, and `pool`, which turns (resamples, directions) of t² into statistics."""

    directions: Directions
    pool: Callable[[Array], Array]


def free_columns(null: NullModel, columns: Array) -> Alternative:
    """Unpenalised columns: the sum of their t², after Gram–Schmidt."""
    directions = Directions(null, lambda rows: columns[rows], columns.shape[1])
    gram = directions.gram()
    outside = np.diag(gram) > 1e-16 * directions.raw_squares
    unit = np.sqrt(np.where(outside, np.diag(gram), np.inf))
    upper = upper_factor(square_root(gram / unit / unit[:, None]).T) * outside
    kept = independent(upper, 1e-6)
    inverse = invert_upper(upper_factor(upper[:, kept]))
    directions.combine(np.diag(1 / unit)[:, kept] @ inverse)
    return Alternative(directions, lambda squares: squares.sum(axis=1))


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
    """Up to `extra` breaks beside the `held` ones: the largest t² of any candidate."""
    axis = line.axis
    knots = axis.spread(int(np.clip(2e7 / null.nobs, 32, _MOST_KNOTS)))
    knots = knots[axis.admits(knots, held)]
    directions = Directions(null, partial(hinge_columns, axis, knots, None), len(knots))
    bends = _bends(len(knots), extra) if len(knots) else np.empty((0, 0))
    norms = np.einsum("jb,jb->b", bends, directions.gram() @ bends)
    kept = norms > 1e-11 * (directions.raw_squares @ np.abs(bends))
    directions.combine(bends[:, kept] / np.sqrt(norms[kept]))
    return Alternative(directions, lambda squares: squares.max(axis=1, initial=0.0))


def random_columns(null: NullModel, block: Block) -> Alternative:
    """Random effects of unknown size: their likelihood ratio, with t² for each z².

    Taking the best size makes the test as alert to fine wiggles as to a broad bend.
    """
    directions = Directions(null, block_columns(block), block.width)
    values = directions.diagonalise()
    shares, log_dets = spectral.profile(values, spectral.ratio_grid(values, 0.5))
    return Alternative(directions, lambda squares: (squares @ shares.T - log_dets).max(axis=1))
