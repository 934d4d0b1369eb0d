"""The variance of a prediction, and the spread of a new observation round it."""

import numpy as np

from formulavalid.arrays import Array
from formulavalid.fitting.design import Design
from formulavalid.fitting.problem import Fit
from formulavalid.fitting.subjects import own_forms
from formulavalid.fitting.uncertainty import uncertainty, with_tangents
from formulavalid.formula.variables import NEW_LEVEL, NO_LEVEL, Points
from formulavalid.numerics.linalg import chunks, row_squares
from formulavalid.numerics.rows import Rows

# From this expected count on, a Poisson count is as good as log-normal.
_LARGE_COUNT = 100


def _coefficient_variance(design: Design, root: Array) -> Array:
    if all(block.rows.is_dense for block in design.blocks):
        parts = (
            row_squares(design.to_array(rows) @ root) for rows in chunks(design.nobs, len(root))
        )
        return np.concatenate([np.empty(0), *parts])
    variance, banded = (
        np.zeros(design.nobs),
        [(b.rows, b.raw(root[span])) for b, span in design.parts],
    )
    for i, (left, left_root) in enumerate(banded):
        for j, (right, right_root) in enumerate(banded[i:]):
            variance += left.sandwich((2 if j else 1) * left_root @ right_root.T, right)
    return variance


def predictor_variances(fit: Fit, design: Design, points: Points) -> tuple[Array, Array]:
    """The variance of the linear predictor, and that of the subjects it averages over."""
    spread, at = uncertainty(fit), fit.solution.mixed
    design = with_tangents(design, fit.problem.terms, points)
    variance = _coefficient_variance(design, spread.root)
    unseen = sum(block.unseen for block in design.blocks) + np.zeros(design.nobs)
    averaged = sum(block.averaged for block in design.blocks) + np.zeros(design.nobs)
    if (subject := design.subject) is not None and at is not None:
        rows, own, q = subject.rows, Rows.dense(subject.values), subject.values.shape[1]
        covariance = spread.root @ spread.root.T
        # A known subject's effects carry their own error, and cancel part of the population's.
        effects = fit.scale * at.shrinkage + own_forms(spread.loadings, covariance, q)
        variance += rows.sandwich(effects.reshape(-1, q), own)
        for block, span in design.parts:
            variance -= 2 * rows.sandwich(
                spread.loadings @ block.raw(covariance[span]).T, block.rows
            )
        between = own.sandwich(at.variances.subject, own)
        unseen += between * (subject.codes == NEW_LEVEL)
        averaged += between * (subject.codes == NO_LEVEL)
    return np.maximum(variance + fit.scale * unseen, 0), fit.scale * averaged


def observation_interval(
    fit: Fit, predictor: Array, variance: Array, weights: Array, critical: float, alpha: float
) -> Array:
    """(2, rows). Outside the Gaussian family, quantiles of a law with the right two moments."""
    family, sides = fit.problem.family, np.array([[-1.0], [1.0]])
    mean, tails = family.mean(predictor), 0.5 + sides * (0.5 - alpha / 2)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        noise = fit.scale * family.variance(mean) / weights
        total = noise + variance * family.slope(predictor) ** 2
        if family.name == "gaussian":
            return np.asarray(mean + sides * critical * np.sqrt(total))
        from scipy import stats

        if family.name == "binomial":
            trials, size = np.maximum(np.round(weights), 1), mean * (1 - mean) / total - 1
            plain = (total < 1.1 * mean * (1 - mean) / trials) | (size <= 0)
            counted = stats.binom.ppf(tails, trials, mean) / trials
            spread = stats.beta.ppf(tails, mean * size, (1 - mean) * size)
            return np.asarray(np.where(plain, counted, spread))
        relative = total / mean**2
        if not family.is_count:
            return np.asarray(stats.gamma.ppf(tails, 1 / relative, scale=mean * relative))
        ends = np.where(mean > 0, mean * np.exp(sides * critical * np.sqrt(relative)), 0.0)
        small = np.flatnonzero((mean > 0) & (mean < _LARGE_COUNT * fit.scale))
        share = np.minimum(mean / total, 1 - 1e-9)[small]
        ends[:, small] = stats.nbinom.ppf(tails, mean[small] * share / (1 - share), share)
        return ends
