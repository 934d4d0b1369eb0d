"""The variance of a prediction, and the covariance of a new observation round it."""

import numpy as np

from formulavalid.data.formula.variables import NEW_LEVEL, NO_LEVEL, Points
from formulavalid.design.matrix import Design
from formulavalid.families.base import SIDES
from formulavalid.fitting.fit import Fit
from formulavalid.inference.wald import Covariance, with_tangents
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, row_squares
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import own_forms

NO_UPPER_LIMIT = (
    "there are too few events nearby to bound the rate from above, so that limit is missing."
)


def _coefficient_variance(design: Design, root: Array) -> Array:
    if all(block.rows.is_dense for block in design.blocks):
        parts = (
            row_squares(design.to_array(rows) @ root) for rows in chunks(design.nobs, len(root))
        )
        return np.concatenate([np.empty(0), *parts])
    variance = np.zeros(design.nobs)
    banded = [(b.rows, b.raw(root[span])) for b, span in design.parts]
    for i, (left, left_root) in enumerate(banded):
        for j, (right, right_root) in enumerate(banded[i:]):
            variance += left.sandwich((2 if j else 1) * left_root @ right_root.T, right)
    return variance


def predictor_variances(
    fit: Fit, covariance: Covariance, design: Design, points: Points
) -> tuple[Array, Array]:
    """The variance of the linear predictor, and that of the subjects it averages over."""
    at = fit.solution.mixed
    design = with_tangents(design, fit.problem.terms, points)
    variance = _coefficient_variance(design, covariance.root)
    unseen = sum(block.unseen for block in design.blocks) + np.zeros(design.nobs)
    averaged = sum(block.averaged for block in design.blocks) + np.zeros(design.nobs)
    if (subject := design.subject) is not None and at is not None:
        rows, own, q = subject.rows, Rows.dense(subject.values), subject.values.shape[1]
        matrix, loadings = covariance.root @ covariance.root.T, covariance.loadings
        assert loadings is not None
        # A known subject's effects carry their own error, and cancel part of the population's.
        effects = fit.scale * at.shrinkage + own_forms(loadings, matrix, q)
        variance += rows.sandwich(effects.reshape(-1, q), own)
        for block, span in design.parts:
            variance -= 2 * rows.sandwich(loadings @ block.raw(matrix[span]).T, block.rows)
        between = own.sandwich(at.variances.subject, own)
        unseen += between * (subject.codes == NEW_LEVEL)
        averaged += between * (subject.codes == NO_LEVEL)
    return np.maximum(variance + fit.scale * unseen, 0), fit.scale * averaged


def unfounded_upper(fit: Fit, predictor: Array, half: Array) -> Array:
    """Where the upper limit `predictor` + `half` of a rate is ruled out by a typical row."""
    problem = fit.problem
    if not problem.family.is_discrete:
        return np.zeros(len(predictor), bool)
    typical = float(np.median(problem.offset + np.log(problem.weights)))
    return problem.family.unfounded_upper(predictor + typical, half, fit.scale)


def observation_interval(
    fit: Fit, predictor: Array, limits: Array, weights: Array, critical: float, alpha: float
) -> Array:
    """(2, rows). On each side, the mean's `limits` and the noise add in quadrature."""
    family = fit.problem.family
    mean = family.link.mean(predictor)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        noise = family.noise_limits(mean, weights, fit.scale, alpha, critical)
        return np.asarray(
            np.clip(mean + SIDES * np.hypot(limits - mean, noise), *family.mean_range)
        )
