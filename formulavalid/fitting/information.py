"""The likelihood's own information, where it is not that of the working linear model."""

from typing import NamedTuple

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.fitting.hazards import LOST, taken_from
from formulavalid.fitting.solution import Solution
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array

_STEP = 1e-4
# Effects that are known this well, on the link's scale, have as good as a normal posterior.
_NARROW = 0.1
# The most directions that are corrected, and the least information that any is left with.
_MOST_DIRECTIONS, _LEAST = 24, 0.05


class Information(NamedTuple):
    """In coordinates where the working model's information is I: the symmetric root of the true
    one's inverse, and the root of what estimating the subjects' covariance adds to that inverse."""

    inverse_root: Array
    drift: Array


def _inverse_root(values: Array, vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt(values) @ vectors.T)


def _directions(fit: Fit, linear: Solution) -> Array:
    """Orthonormal: those that move the unpenalised coefficients, then those least penalised."""
    assert linear.mixed is not None
    free = np.ones(len(linear.root), bool)
    free[: len(fit.solution.coef)] = ~linear.mixed.products.penalised
    columns = np.hstack([linear.root[free].T, np.linalg.eigh(linear.penalty_share)[1]])
    return np.asarray(np.linalg.qr(columns)[0][:, :_MOST_DIRECTIONS])


def _marginal(fit: Fit, linear: Solution) -> Information | None:
    """By differences of the marginal likelihood's slopes."""
    at, here = linear.mixed, fit.subject_posterior()
    if at is None or here.width < _NARROW:
        return None
    directions = _directions(fit, linear)
    columns = linear.design.dot(linear.root @ directions) * np.sqrt(fit.scale)
    moved = (fit.subject_posterior(_STEP * column).scores for column in columns.T)
    own = np.array([here.scores - scores for scores in moved]) @ columns / _STEP
    own = (own + own.T) / 2 + directions.T @ linear.penalty_share @ directions
    values, vectors = np.linalg.eigh(own)
    root = _inverse_root(np.maximum(values, _LEAST), vectors)

    # G = LL′, and L moves in its lower triangle, by units of its largest axis. A singular G can
    # still turn.
    size, free = len(at.variances.subject), at.products.correlated
    axes, sizes, _ = np.linalg.svd(fit.scale * at.variances.subject[:free, :free])
    axes = np.pad(axes, ((0, size - free), (0, 0)))
    half, unit = axes * np.sqrt(sizes), np.sqrt(sizes[0])
    moves = np.array(
        [unit * np.outer(axes[:, i], np.eye(free)[j]) for i in range(free) for j in range(i + 1)]
    )
    halves = half + _STEP * moves
    others = [fit.subject_posterior(change=own @ own.T - half @ half.T) for own in halves]
    cross = root @ columns.T @ np.transpose([here.scores - own.scores for own in others]) / _STEP
    slopes = (
        np.array([own.covariance_slope for own in others]) @ halves - here.covariance_slope @ half
    )
    among = np.einsum("iab,jab->ij", moves, slopes) / _STEP
    values, vectors = np.linalg.eigh((among + among.T) / 2 - cross.T @ cross)
    known = values > _LEAST  # A variance on its boundary is held there.
    drift = directions @ root @ cross @ (vectors[:, known] / np.sqrt(values[known]))
    change = directions @ (root - np.eye(len(root))) @ directions.T
    return Information(np.eye(len(directions)) + change, drift)


def true_information(fit: Fit, linear: Solution) -> Information | None:
    """`linear` is the fit with its breaks' tangents. None where the working model is right."""
    if fit.baseline is not None:
        taken = taken_from(fit.baseline, linear.design) @ linear.root
        size = taken.shape[1]
        values, vectors = spectral.directions(np.eye(size) - taken.T @ taken)
        kept = values > LOST
        return Information(_inverse_root(values[kept], vectors[:, kept]), np.empty((size, 0)))
    return _marginal(fit, linear) if fit.problem.is_integrated else None
