"""The maximum of the marginal likelihood, in a generalised model with subjects.

Each step solves the linear mixed model that has the same slopes as that likelihood, in the
coefficients and in the variances. Where the steps stand still, both are at their maximum.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulavalid.fitting.mixed.likelihood import Variances
from formulavalid.fitting.mixed.sums import Sums
from formulavalid.fitting.mixed.variance_search import VarianceSearch
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.fitting.subject_posterior import SubjectPosterior
from formulavalid.numerics.arrays import Array

_ITERATIONS, _TOLERANCE, _LEAST_SHARE = 300, 1e-5, 0.1


class Optimum(NamedTuple):
    """The last working response and weights, with the variances and the dispersion."""

    y: Array
    weights: Array
    variances: Variances
    scale: float
    converged: bool


def _relaxed(share: float, last: Array, move: Array) -> float:
    """The share of a step to take, by Aitken's rule. The working model may think the likelihood
    flatter than it is, and full steps would then swing to and fro."""
    change = move - last
    return float(np.clip(-share * (last @ change) / (change @ change + 1e-290), _LEAST_SHARE, 1.0))


def maximise(problem: Problem, start: Solution) -> Optimum:
    """A free dispersion is the posterior mean of Pearson's χ², over its degrees of freedom."""
    design, at, effects = start.design, start.mixed, start.effects
    subject, y, weights = design.subject, start.y, start.weights
    assert at is not None and subject is not None and effects is not None
    predictor, scale, variances = design.dot(start.coef), at.scale, at.variances
    unit = np.abs(predictor).max() if problem.family.link.has_units else 1.0
    share, last = 1.0, None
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
        step, change = (
            design.dot(at.coef + sums.shift) - predictor,
            scale * at.variances.subject - covariance,
        )
        dof = max(len(y) - at.column_edf.sum(), 1.0)
        dispersion = float(np.clip(scale * own.pearson / dof, *problem.scale_bounds))
        spreads = np.diff(
            np.sqrt(np.abs([np.diag(covariance), np.diag(covariance + change)])), axis=0
        )[0]
        if (
            max(np.abs(np.append(step, spreads)).max() / unit, abs(dispersion / scale - 1))
            < _TOLERANCE
        ):
            return Optimum(y, weights, search.settled(at).variances, scale, True)
        move = np.append(step / np.sqrt(len(step)), spreads)
        share, last = 1.0 if last is None else _relaxed(share, last, move), move
        variances = Variances(at.variances.lam, (covariance + share * change) / dispersion)
        predictor, scale, effects = predictor + share * step, dispersion, own.mode
    return Optimum(y, weights, variances, scale, False)
