"""Curves that are held to a shape.

λ and the errors are those of the free fit, so that misfit to a wrong shape cannot pass for noise.
The covariance is the free fit's too, which holds whichever constraints turn out to bind.
"""

from dataclasses import replace

import numpy as np
lazy from scipy import optimize

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.coefficients import iterate, solve_linear
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.hazards import centred
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.terms.ps.smooth import Smooth


def _projected(problem: Problem, free: Solution, constraints: Array) -> Solution:
    """The nearest coefficients that obey, in the metric of the penalised information. The dual of
    that quadratic programme is non-negative least squares (Lawson and Hanson 1974)."""
    at = free.mixed
    assert at is not None
    normals = constraints @ free.root
    sizes = np.linalg.norm(normals, axis=1)
    kept = sizes > 1e-9 * sizes.max()  # A curve that is shrunk to a line cannot bend at all.
    normals, slack = (
        normals[kept] / sizes[kept, None],
        (constraints @ free.coef)[kept] / sizes[kept],
    )
    if slack.min(initial=0) >= 0 or sizes.max() < 1e-50:
        return free
    target = np.append(np.zeros(normals.shape[1]), 1.0)
    system = np.vstack([normals.T, slack / slack.min()])
    multipliers = optimize.nnls(system, target, maxiter=50 * len(slack))[0]
    resid = system @ multipliers - target
    change = free.root @ (resid[:-1] / resid[-1] * slack.min())
    coef, effects = free.coef + change, free.effects
    if effects is not None:
        effects = effects - np.asarray(at.loadings @ change).reshape(effects.shape)
    binding = orthonormalise(normals[multipliers > 0].T, 1e-7)[0]
    lost = binding.shape[1] - np.trace(binding.T @ free.penalty_share @ binding)
    own = at.column_edf * np.any(constraints[kept][multipliers > 0] != 0, axis=0)
    coef = centred(problem, free.design, coef) if problem.family.has_baseline else coef
    return replace(free, coef=coef, effects=effects, lost_edf=own * min(lost / own.sum(), 1.0))


def _constrained(fit: Fit, constraints: Array) -> Fit:
    problem, free = fit.problem, fit.solution
    last = [_projected(problem, free, constraints)]
    if last[0] is free:
        return fit
    if problem.family.is_linear or problem.is_integrated:
        return replace(fit, solution=last[0])

    def solve(y: Array, weights: Array, _: object) -> Array:
        working = solve_linear(problem, free.design, y, weights, free.variances, False)
        last[0] = _projected(problem, working, constraints)
        predictor = last[0].predictor
        return np.asarray(predictor - predictor.mean() * problem.family.has_baseline)

    outcome = iterate(problem, solve, last[0].predictor + problem.offset, penalised=True)[1]
    return Fit(problem, last[0], fit.converged and outcome == "converged")


def hold_shapes(errors: ErrorModel, alpha: float) -> ErrorModel:
    fit, rows = errors.fit, []
    for term in (own for own in fit.problem.each(Smooth) if own.shape):
        rows.append(
            term.constraints(fit.problem.family.link)
            @ np.eye(len(fit.solution.coef))[fit.span(term)]
        )
    return errors.of(_constrained(fit, np.vstack(rows))) if rows else errors
