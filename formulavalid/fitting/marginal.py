"""The maximum of the marginal likelihood, in a generalised model with subjects.

Each step solves the linear mixed model that has the same slopes as that likelihood, in the
coefficients and in the variances. Where the steps stand still, both are at their maximum.
"""

from dataclasses import replace

import numpy as np

from formulavalid.fitting.mixed.likelihood import Variances
from formulavalid.fitting.mixed.sums import Sums
from formulavalid.fitting.mixed.variance_search import VarianceSearch
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.fitting.subject_posterior import SubjectPosterior
from formulavalid.numerics.arrays import Array

_ITERATIONS, _TOLERANCE = 300, 1e-5


def maximise(problem: Problem, start: Solution) -> tuple[Array, Array, Variances, bool]:
    """The last working response and weights, the variances, and whether they converged."""
    design, at, effects = start.design, start.mixed, start.effects
    subject, y, weights = design.subject, start.y, start.weights
    assert at is not None and subject is not None and effects is not None
    predictor, scale, variances = design.dot(start.coef), at.scale, at.variances
    unit = np.abs(predictor).max() if problem.family.link.has_units else 1.0
    for _ in range(_ITERATIONS):
        covariance = scale * variances.subject
        own = SubjectPosterior(
            problem, subject, predictor + problem.offset, covariance, scale, effects
        )
        if not np.all(np.isfinite(own.scores) & (own.weights > 0)):
            break
        y = predictor + subject.rows.dot(own.effects.ravel()) + own.scores / own.weights
        weights = scale * own.weights / problem.noise.precision(np.ones(len(y)))
        sums = Sums.of(problem, design, y, scale * own.weights)
        products = replace(
            sums.products, reml=False, scale_bounds=(scale, scale), tilt=scale * own.tilt
        )
        search = VarianceSearch(products, problem.terms)
        if np.isinf((at := search.step(variances)).objective):
            break
        before, predictor = predictor, design.dot(at.coef + sums.shift)
        scale, variances, effects = float(sums.products.profiled(at.q)[0]), at.variances, own.mode
        spreads = np.sqrt(np.abs([np.diag(covariance), scale * np.diag(variances.subject)]))
        if max(np.abs(predictor - before).max(), np.ptp(spreads, axis=0).max()) < _TOLERANCE * unit:
            return y, weights, search.settled(at).variances, True
    return y, weights, variances, False
