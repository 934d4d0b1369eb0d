"""Kinds of departure from a null model, each with its likelihood ratio."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import independent, invert_upper, square_root, upper_factor


@dataclass(frozen=True)
class Alternative:
    """Unit `directions`, and the `ratio` that they give: twice the gain in log likelihood.

    Its arguments are the share of the residual sum of squares along each direction, (resamples,
    directions), and the residuals' degrees of freedom. What the best rival explains counts against
    the other alternatives.
    """

    directions: Directions
    ratio: Callable[[Array, float], Array]
    is_rival: bool = False


def ratio_of(explained: Array, dof: float) -> Array:
    """For a share of the residual sum of squares that free coefficients explain."""
    return np.asarray(-dof * np.log1p(-np.minimum(explained, 1 - 1e-16)))


def free_columns(null: NullModel, columns: Array) -> Alternative:
    """Unpenalised columns. Only the space that they span matters."""
    directions = Directions(null, Block.dense(columns))
    gram = directions.gram()
    outside = np.diag(gram) > 1e-16 * directions.raw_squares
    unit = np.sqrt(np.where(outside, np.diag(gram), np.inf))
    upper = upper_factor(square_root(gram / unit / unit[:, None]).T) * outside
    kept = independent(upper, 1e-6)
    inverse = invert_upper(upper_factor(upper[:, kept]))
    directions.combine(np.diag(1 / unit)[:, kept] @ inverse)
    return Alternative(directions, lambda shares, dof: ratio_of(shares.sum(axis=1), dof))


def random_columns(null: NullModel, block: Block, averaged: bool = True) -> Alternative:
    """Random effects of unknown size, over whose logarithm the likelihood is `averaged`, or else
    maximised.

    Leaving the size open makes the test as alert to fine wiggles as to a broad bend.
    """
    directions = Directions(null, block)
    values = directions.diagonalise(max(2 * null.dof // 3, 1))  # The rest show the errors' size.
    profile = spectral.profile(values, spectral.ratio_grid(values, 0.5))

    def ratio(shares: Array, dof: float) -> Array:
        halves = spectral.likelihood_ratio(shares, 1.0, dof, *profile) / 2
        best = halves.max(axis=1)
        if not averaged:
            return np.asarray(2 * best)
        return np.asarray(2 * (best + np.log(np.mean(np.exp(halves - best[:, None]), axis=1))))

    return Alternative(directions, ratio)
