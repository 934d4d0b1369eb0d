"""A fit's log likelihood, and the criteria that compare it with others."""

from dataclasses import replace

import numpy as np

from formulavalid.design.random import absorbed_term, random_terms
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.noise import PLAIN


def _other_effects(fit: Fit) -> float:
    """What Laplace's approximation adds for the random terms besides the largest."""
    at, own = fit.solution.mixed, np.zeros(len(fit.solution.coef), bool)
    assert at is not None
    for term in random_terms(fit.problem.terms):
        own[fit.span(term)] = True
    log_det = np.linalg.slogdet(at.system[:-1, :-1][np.ix_(own, own)])[1]
    return -float(log_det + np.sum(at.scaled_coef[own] ** 2) / fit.scale) / 2


def log_likelihood(fit: Fit) -> float:
    """Given the fitted curves. Subjects' effects are integrated out, unless it is Gaussian."""
    problem = fit.problem
    given = problem.loglike(fit.mean, fit.scale)
    if not problem.is_integrated or fit.is_saturated:
        return given
    # Counts keep their own likelihood, whatever dispersion their intervals allow for.
    scale = 1.0 if problem.family.is_discrete else fit.scale
    plain = replace(fit, problem=replace(problem, noise=PLAIN))
    integral = plain.subject_posterior(scale=scale).log_integral
    return given + fit.deviance / (2 * scale) + integral + _other_effects(fit)


def parameter_count(fit: Fit) -> float:
    """Effects that are integrated out count by their variances."""
    problem, at = fit.problem, fit.solution.mixed
    count = fit.edf + problem.family.estimates_theta
    if not problem.is_integrated or at is None:
        return count
    others = [
        term for term in random_terms(problem.terms) if term is not absorbed_term(problem.terms)
    ]
    count -= at.subject_edf + sum(at.column_edf[fit.span(term)].sum() for term in others)
    free = at.products.correlated
    return count + len(others) + free * (free + 1) / 2 + (len(at.variances.subject) > free)


def incomparable(fit: Fit) -> str:
    """Why no AIC or BIC could compare this model with others; empty if they can."""
    if np.ndim(fit.problem.sampling) or fit.problem.survey is not None:
        return "A survey has no likelihood, and so no AIC."
    if fit.is_overdispersed:
        return "The counts are overdispersed, so an AIC would favour whichever model is larger."
    return ""
