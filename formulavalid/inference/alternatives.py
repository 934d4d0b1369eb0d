"""Kinds of departure from a null model, each with its way of pooling squared scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.inference.null_model import Directions, NullModel, block_columns
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import independent, invert_upper, upper_factor
from formulavalid.numerics.subject_blocks import square_root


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


def random_columns(null: NullModel, block: Block) -> Alternative:
    """Random effects of unknown size: their likelihood ratio, with t² for each z².

    Taking the best size makes the test as alert to fine wiggles as to a broad bend.
    """
    directions = Directions(null, block_columns(block), block.width)
    values = directions.diagonalise()
    shares, log_dets = spectral.profile(values, spectral.ratio_grid(values, 0.5))
    return Alternative(directions, lambda squares: (squares @ shares.T - log_dets).max(axis=1))
