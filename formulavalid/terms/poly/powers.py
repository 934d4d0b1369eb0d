"""A fitted polynomial on powers of x, with every digit that the data hold."""

from fractions import Fraction

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.fitting.parameters import constant_contrast
from formulavalid.inference.covariance import Covariance
from formulavalid.numerics.arrays import Array
from formulavalid.terms.poly.term import Polynomial
lazy from formulavalid.terms.poly.extended import normal_residual

_REFINEMENTS = 3
_HIGHEST_REFINED = 15


def _exact(values: Array) -> Array:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(values))


def _rounded(values: Array) -> Array:
    def nearest(value: Fraction) -> float:
        try:
            return float(value)
        except OverflowError:
            return np.inf if value > 0 else -np.inf

    return np.array(np.frompyfunc(nearest, 1, 1)(values), float)


def _refined(fit: Fit, term: Polynomial, columns: list[int], to_powers: Array) -> Array:
    """The coefficients as fractions, corrected from normal equations in extended precision.

    Changing basis cancels many digits, so the coefficients need more than a float holds.
    """
    solution, polynomials = fit.solution, term.polynomials
    others = [j for j in range(len(solution.coef)) if j not in columns]
    plain = (
        np.ascontiguousarray(solution.design.to_array()[:, others])
        if others
        else np.empty((len(solution.y), 0))
    )
    x, coef = fit.problem.points[term.x.key], _exact(solution.coef)
    for _ in range(_REFINEMENTS):
        wanted = np.concatenate([coef[columns] @ to_powers, coef[others]])
        high = _rounded(wanted)
        pairs = np.column_stack([high, _rounded(wanted - _exact(high))])
        found = normal_residual(
            x, polynomials.centre, polynomials.spread, plain, solution.y, solution.weights, pairs
        )
        found, gradient = _exact(found).sum(axis=1), np.empty(len(coef))
        gradient[columns], gradient[others] = (
            _rounded(to_powers @ found[: len(columns)]),
            _rounded(found[len(columns) :]),
        )
        coef = coef + _exact(solution.root @ (gradient @ solution.root))
    return np.asarray(coef)


def power_coefficients(fit: Fit, covariance: Covariance, term: Polynomial) -> tuple[Array, Array]:
    """The coefficients on 1, x, x², ... with every other parameter at zero, and their errors."""
    span, size = fit.span(term), term.degree + 1
    to_powers = term.polynomials.powers_of_t()[:size, :size]
    # The model's constant, then this term's coefficients.
    picks = np.vstack([constant_contrast(fit), np.eye(len(fit.solution.coef))[span]])
    coef = _exact(fit.solution.coef)
    has_intercept = fit.problem.ordinary.covariates.names[:1] == ["Intercept"]
    if fit.problem.is_least_squares and has_intercept and term.degree <= _HIGHEST_REFINED:
        coef = _refined(fit, term, [0, *range(span.start, span.stop)], to_powers)
    in_x = term.polynomials.to_powers_of_x(to_powers)
    with np.errstate(over="ignore", invalid="ignore"):
        root = _rounded(in_x).T @ picks @ covariance.root[: picks.shape[1]]
        return _rounded(_exact(picks) @ coef @ in_x), np.hypot.reduce(root, axis=1)
