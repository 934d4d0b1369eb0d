"""The negative binomial's θ, in turns with the coefficients."""

from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy import optimize

from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.criteria import log_likelihood
from formulavalid.fitting.fit import Fit

_ROUNDS, _TOLERANCE, _NEARBY = 50, 1e-5, 0.1
# θ is sought from here up to this many times the largest mean, past which it changes nothing.
_SMALLEST, _AS_POISSON = 1e-4, 1e4


def _with_theta(fit: Fit, theta: float) -> Fit:
    return replace(fit, problem=replace(fit.problem, family=fit.problem.family.with_theta(theta)))


def _likeliest(fit: Fit) -> float:
    """With the mean held. Under REML, the information's log determinant counts too, and each row's
    weight enters that by its leverage (Cox and Reid 1987)."""
    problem = fit.problem
    is_restricted = problem.is_mixed and problem.reml and not problem.is_integrated
    leverage = fit.solution.leverage() * problem.design_effect if is_restricted else None

    def misfit(log_theta: float) -> float:
        trial = _with_theta(fit, float(np.exp(log_theta)))
        found = -log_likelihood(trial)
        if leverage is not None:
            found -= float(leverage @ np.log(trial.problem.family.variance(fit.mean) + 1e-290)) / 2
        return found

    bounds = np.log([_SMALLEST, _AS_POISSON * max(fit.mean.max(), 1.0)])
    search = partial(optimize.minimize_scalar, misfit, options={"xatol": _TOLERANCE / 3})
    last = np.log(problem.family.theta)
    best = search(bounds=(last - _NEARBY, last + _NEARBY)) if bounds[0] < last < bounds[1] else None
    if best is None or abs(best.x - last) > 0.99 * _NEARBY:
        best = search(bounds=bounds)
    return np.inf if misfit(np.inf) <= best.fun + 1e-6 else float(np.exp(best.x))


def with_estimated_theta(fit: Fit) -> Fit:
    """Any other family's fit is returned as it is."""
    if not fit.problem.family.estimates_theta:
        return fit
    for _ in range(_ROUNDS):
        before, theta = fit.problem.family.theta, _likeliest(fit)
        # The variance is what matters, and that hardly changes with a large θ.
        largest = float(fit.mean.max())
        if abs(np.log1p(largest / theta) - np.log1p(largest / before)) < _TOLERANCE:
            return fit
        fit = fit_coefficients(_with_theta(fit, theta).problem, fit)
    return replace(fit, converged=False)
