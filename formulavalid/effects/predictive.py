"""The variance of a prediction, and the spread of a new observation round it."""

import numpy as np

from formulavalid.data.formula.variables import NEW_LEVEL, NO_LEVEL, Points
from formulavalid.design.matrix import Design
from formulavalid.fitting.problem import Fit
from formulavalid.inference.wald import uncertainty, with_tangents
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, row_squares
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import own_forms

# From this expected count on, a Poisson count is as good as log-normal.
_LARGE_COUNT = 100
# A Poisson mean of this size gives a zero one time in forty.
_RULED_OUT = -np.log(0.025)
# An interval of a hundredfold each way, beyond which the normal approximation is not trusted.
_WIDE = np.log(100)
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


def unfounded_upper(fit: Fit, predictor: Array, half: Array) -> Array:
    """Where the upper limit `predictor` + `half` of a count's rate says nothing about the data.

    Among rows without events, the likelihood is flat below the estimate and falls steeply above
    it. A symmetric interval then reaches counts that one empty row alone would rule out.
    """
    problem = fit.problem
    if not problem.family.is_count or problem.family.link_name != "log":
        return np.zeros(len(predictor), bool)
    typical = float(np.median(problem.offset + np.log(problem.weights))) - np.log(fit.scale)
    expected = predictor + typical
    return np.asarray((expected < 0) & (half > _WIDE) & (expected + half > np.log(_RULED_OUT)))


def _noise_quantiles(fit: Fit, mean: Array, weights: Array, tails: Array) -> Array:
    """Of an observation round a known mean, from a law with the family's two moments."""
    from scipy import stats

    family = fit.problem.family
    noise = fit.scale * family.variance(mean) / weights
    if family.name == "binomial":
        trials, size = np.maximum(np.round(weights), 1), mean * (1 - mean) / noise - 1
        counted = stats.binom.ppf(tails, trials, mean) / trials
        spread = stats.beta.ppf(tails, mean * size, (1 - mean) * size)
        return np.asarray(np.where((fit.scale < 1.1) | ~(size > 0), counted, spread))
    if not family.is_count:
        shapes, which = np.unique((mean**2 / noise).astype(np.float32), return_inverse=True)
        return np.asarray(mean * (stats.gamma.ppf(tails, shapes) / shapes)[:, which])
    ends = np.where(mean > 0, mean * np.exp(stats.norm.ppf(tails) * np.sqrt(noise) / mean), 0.0)
    # A rate with weights is a count over its weight.
    small = np.flatnonzero((mean > 0) & (mean * weights < _LARGE_COUNT * fit.scale))
    counts, share = (mean * weights)[small], np.minimum(mean / (noise * weights), 1 - 1e-9)[small]
    ends[:, small] = stats.nbinom.ppf(tails, counts * share / (1 - share), share) / weights[small]
    return ends


def observation_interval(
    fit: Fit, predictor: Array, limits: Array, weights: Array, critical: float, alpha: float
) -> Array:
    """(2, rows). On each side, the mean's `limits` and the noise add in quadrature."""
    family, sides = fit.problem.family, np.array([[-1.0], [1.0]])
    mean = family.mean(predictor)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        own = limits - mean
        if family.name == "gaussian":
            return np.asarray(mean + sides * np.hypot(own, critical * np.sqrt(fit.scale / weights)))
        noise = _noise_quantiles(fit, mean, weights, 0.5 + sides * (0.5 - alpha / 2)) - mean
        ends = mean + sides * np.hypot(own, noise)
        return np.asarray(np.clip(ends, 0, 1 if family.name == "binomial" else None))
