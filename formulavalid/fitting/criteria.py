"""A fit's log likelihood, and the criteria that compare it with others."""

from dataclasses import replace

import numpy as np

from formulavalid.design.random import absorbed_term, random_terms
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.noise import PLAIN
from formulavalid.fitting.parameters import ParameterMap
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array


def _random_columns(fit: Fit) -> Array:
    """A mask of those of the random terms besides the largest."""
    own = np.zeros(len(fit.solution.coef), bool)
    for term in random_terms(fit.problem.terms):
        own[fit.span(term)] = True
    return own


def _other_log_det(fit: Fit) -> float:
    at, own = fit.solution.mixed, _random_columns(fit)
    assert at is not None
    return float(np.linalg.slogdet(at.system[:-1, :-1][np.ix_(own, own)])[1])


def is_linear_mixed(problem: Problem) -> bool:
    return problem.family.is_linear and absorbed_term(problem.terms) is not None


def _textbook(fit: Fit, reml: bool) -> Fit:
    """The linear mixed model with independent errors, by this method. Its breaks are held, and a
    curve that is held to a shape stays as it is."""
    problem = fit.problem
    if (problem.noise.is_plain and problem.reml == reml) or fit.solution.lost_edf is not None:
        return fit
    return fit_coefficients(replace(problem, noise=PLAIN, reml=reml), fit)


def for_criteria(fit: Fit) -> Fit:
    """Restricted likelihoods cannot compare fixed effects, so a linear mixed model is fitted again
    by maximum likelihood, as by lme4's `anova`."""
    return _textbook(fit, reml=False) if is_linear_mixed(fit.problem) else fit


def is_restricted(problem: Problem) -> bool:
    """Whether its likelihood is REML's. With curves it is taken given those, and is not."""
    has_curves = any(term.penalties and not term.is_random for term in problem.terms)
    return is_linear_mixed(problem) and problem.reml and not has_curves


def _linear_mixed(fit: Fit) -> float:
    """V⁻¹ times the population's residuals is the weights times the subjects' own."""
    problem, solution, at = fit.problem, fit.solution, fit.solution.mixed
    assert at is not None
    population = solution.y - solution.design.dot(solution.coef * ~_random_columns(fit))
    squares = float(population @ (problem.weights * solution.resid))
    log_det, count = at.subject_log_det + _other_log_det(fit), float(len(population))
    if is_restricted(problem):  # It depends on the columns' units, which are those of `params`.
        parameters = ParameterMap.of(fit)
        change = np.linalg.slogdet(parameters.matrix[:, ~at.products.penalised])[1]
        log_det, count = at.log_det - 2 * (change + np.log(parameters.scale).sum()), at.products.dof
    scale = np.clip(max(squares, 1e-290) / count, *problem.scale_bounds)
    misfit = squares / scale + count * np.log(2 * np.pi * scale)
    return float(np.log(problem.weights).sum() - log_det - misfit) / 2


def log_likelihood(fit: Fit) -> float:
    """Given the fitted curves, with the subjects' effects integrated out."""
    problem, at = fit.problem, fit.solution.mixed
    if is_linear_mixed(problem):
        return _linear_mixed(_textbook(fit, problem.reml))
    given = problem.loglike(fit.mean, fit.scale)
    if not problem.is_integrated or fit.is_saturated or at is None:
        return given
    # Counts keep their own likelihood, whatever dispersion their intervals allow for.
    scale = 1.0 if problem.family.is_discrete else fit.scale
    plain = replace(fit, problem=replace(problem, noise=PLAIN))
    integral = plain.subject_posterior(scale=scale).log_integral
    # The random terms besides the largest get Laplace's approximation.
    others = _other_log_det(fit) + np.sum(at.scaled_coef[_random_columns(fit)] ** 2) / fit.scale
    return float(given + fit.deviance / (2 * scale) + integral - others / 2)


def parameter_count(fit: Fit) -> float:
    """Effects that are integrated out count by their variances. MixedLM and lme4 count σ² too."""
    problem, at = fit.problem, fit.solution.mixed
    count = fit.edf + problem.family.estimates_theta
    if not (problem.is_integrated or is_linear_mixed(problem)) or at is None:
        return count
    count -= at.subject_edf + at.column_edf[_random_columns(fit)].sum()
    free, others = at.products.correlated, len(random_terms(problem.terms)) - 1
    count += others + free * (free + 1) / 2 + (len(at.variances.subject) > free)
    return float(count + (problem.family.is_linear and not problem.scale_is_known))


def incomparable(fit: Fit) -> str:
    """Why no AIC or BIC could compare this model with others; empty if they can."""
    if np.ndim(fit.problem.sampling) or fit.problem.survey is not None:
        return "A survey has no likelihood, and so no AIC."
    if fit.is_overdispersed:
        return "The counts are overdispersed, so an AIC would favour whichever model is larger."
    return ""
