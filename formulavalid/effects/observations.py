"""The interval for a new observation: it follows the errors' local spread, and their shape."""

import numpy as np
from scipy import special

from formulavalid.data.formula.variables import Points
from formulavalid.dependence.variance import MEAN, SIZE
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.families.base import SIDES, tails
from formulavalid.fitting.linearised import enlarged_resid
from formulavalid.inference.covariance import t_quantile
from formulavalid.numerics.arrays import Array

# The level of the evidence that the errors are not normal, and the rows that their quantiles need.
_EVIDENCE, _FEWEST_ROWS = 0.01, 40


def standardised_resid(model: FittedModel) -> Array:
    resid, function = enlarged_resid(model.fit)[0], model.errors.estimates.variance
    if function is not None:
        resid /= np.sqrt(function.values)
    return np.asarray(resid / np.sqrt(np.mean(resid**2)))


def shape_of(standard: Array) -> tuple[float, float, bool]:
    """Skewness, excess kurtosis, and whether Jarque and Bera's test finds them plainly not
    normal."""
    standard = (standard - standard.mean()) / standard.std()
    squares = standard * standard
    skew, excess = squares @ standard / len(squares), squares @ squares / len(squares) - 3
    pvalue = np.exp(-len(squares) / 12 * (skew**2 + excess**2 / 4))
    return float(skew), float(excess), bool(pvalue < _EVIDENCE and len(squares) >= _FEWEST_ROWS)


def own_quantiles(model: FittedModel) -> Array | None:
    """The standardised residuals, where their quantiles take the place of the normal's."""
    fit = model.fit
    if model.errors.request.cov_type != "auto" or not fit.problem.family.is_normal:
        return None
    if fit.is_exact or fit.is_saturated:
        return None
    standard = standardised_resid(model)
    return standard if shape_of(standard)[2] else None


def noise_variance(
    model: FittedModel, points: Points, predictor: Array, offset: Array | float, weights: Array
) -> tuple[Array, Array | float]:
    """The scale at new rows, and its degrees of freedom."""
    meat, function = model.covariance.meat, model.errors.estimates.variance
    if function is None:
        return np.full(len(predictor), meat.scale), meat.scale_dof
    family = model.fit.problem.family
    sizes = family.working(family.link.mean(predictor), weights, predictor)[1]
    relative, doubt = function.at(points | {MEAN: predictor - offset, SIZE: sizes})
    scale = meat.scale * relative
    if not model.fit.has_theta:
        scale = np.clip(scale, *model.fit.problem.scale_bounds)
    return scale, 1 / np.minimum(1 / meat.scale_dof + doubt / 2 + 1e-12, 1.0)


def observation_interval(
    model: FittedModel,
    mean: Array,
    limits: Array,
    weights: Array,
    noise: tuple[Array, Array | float],
    alpha: float,
) -> Array:
    """(2, rows). On each side, the mean's `limits` and the `noise_variance` add in quadrature."""
    family, (scale, dof) = model.fit.problem.family, noise
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        reach = family.noise_limits(mean, weights, scale, alpha, t_quantile(dof, alpha))
        if (standard := own_quantiles(model)) is not None:
            # These ranks hold a new value with just the right probability. Past them, the normal's
            # limits are the better guess if they lie further out.
            ends = np.quantile(standard, tails(alpha), method="weibull") / -special.ndtri(alpha / 2)
            beyond = alpha / 2 < 1 / (len(standard) + 1)
            reach = reach * np.maximum(np.abs(ends), beyond)
        return np.asarray(
            np.clip(mean + SIDES * np.hypot(limits - mean, reach), *family.mean_range)
        )
