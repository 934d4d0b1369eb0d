"""The variance of a prediction, and the interval for a new observation round it."""

from typing import NamedTuple

import numpy as np

from formulavalid.data.formula.variables import NEW_LEVEL, NO_LEVEL, Points
from formulavalid.design.matrix import Design
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.linearised import with_tangents
from formulavalid.inference.covariance import Covariance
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


def subject_dof(fit: Fit) -> float:
    """The degrees of freedom of the variance between subjects."""
    subject = fit.solution.design.subject
    return fit.dof if subject is None else max(subject.levels - 1, 1)


def pooled_dof(parts: list[tuple[Array, Array | float]]) -> Array:
    """Of a sum of variances, each given with its own (Satterthwaite 1946)."""
    total = np.maximum(sum(variance for variance, _ in parts), 1e-290)
    return np.asarray(1 / (1e-12 + sum((variance / total) ** 2 / dof for variance, dof in parts)))


class PredictorVariances(NamedTuple):
    """The linear predictor's `own` variance and its `dof`; and that of the `subjects` over which
    it averages."""

    own: Array
    dof: Array | float
    subjects: Array


def predictor_variances(
    fit: Fit, covariance: Covariance, design: Design, points: Points
) -> PredictorVariances:
    at = fit.solution.mixed
    design = with_tangents(design, fit.problem.terms, points)
    unseen = sum(block.unseen for block in design.blocks) + np.zeros(design.nobs)
    averaged = sum(block.averaged for block in design.blocks) + np.zeros(design.nobs)
    subject, own_effects = design.subject if at else None, np.zeros(design.nobs)
    if subject is not None and at is not None:
        rows, own, q = subject.rows, Rows.dense(subject.values), subject.values.shape[1]
        own_effects = rows.sandwich(at.shrinkage.reshape(-1, q), own)
        between = own.sandwich(at.variances.subject, own)
        unseen += between * (subject.codes == NEW_LEVEL)
        averaged += between * (subject.codes == NO_LEVEL)

    def variances(root: Array) -> Array:
        found = _coefficient_variance(design, root)
        if subject is not None and (loadings := covariance.loadings) is not None:
            # A known subject's effects cancel part of the population's error.
            matrix = root @ root.T
            found += rows.sandwich(own_forms(loadings, matrix, q).reshape(-1, q), own)
            for block, span in design.parts:
                found -= 2 * rows.sandwich(loadings @ block.raw(matrix[span]).T, block.rows)
        return np.asarray(np.maximum(found, 0))

    # Each part with its degrees of freedom. The spread of subjects is known as well as their number
    # allows.
    parts = [
        (variances(covariance.root), covariance.dof(variances)),
        (fit.scale * own_effects, fit.dof),
        (fit.scale * unseen, subject_dof(fit)),
    ]
    total = np.asarray(sum(variance for variance, _ in parts))
    plain = not covariance.doubts and subject is None
    return PredictorVariances(
        total, parts[0][1] if plain else pooled_dof(parts), fit.scale * averaged
    )


def unfounded_upper(fit: Fit, predictor: Array, half: Array) -> Array:
    """Where the upper limit `predictor` + `half` of a rate is ruled out by a typical row."""
    problem = fit.problem
    if not problem.family.is_discrete:
        return np.zeros(len(predictor), bool)
    typical = float(np.median(problem.offset + np.log(problem.weights)))
    return problem.family.unfounded_upper(predictor + typical, half, fit.scale)
