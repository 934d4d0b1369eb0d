"""A model with curves, or with series within its subjects, is fitted again under its errors."""

from dataclasses import replace

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.estimation import Estimates
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.nuisance import effective_columns, nuisance_columns
from formulavalid.numerics.linalg import orthonormalise

# So many neighbours on one side, each so many median residuals (four standard deviations) out.
_RUN, _FAR_OUT = 3, 6.0


def _gives_up_a_feature(first: Fit, second: Fit) -> bool:
    """Whether `second` leaves rows far out that `first` had followed: a run, or one at an end of x.

    One λ serves the whole curve, so a sharp feature makes the rest too rough, and the likelihood
    may prefer to call it noise. But noise would not be confined to those rows.
    """
    root_w = np.sqrt(second.solution.weights)
    resid = second.solution.resid * root_w
    before = (second.solution.y - first.solution.predictor) * root_w
    is_far = np.abs(resid) > np.maximum(_FAR_OUT * np.median(np.abs(resid)), 2 * np.abs(before))
    if not is_far.any():
        return False
    for term in (own for own in first.problem.terms if len(own.axes) == 1 and own.penalties):
        order = np.argsort(first.problem.points[term.axes[0].key])
        runs = np.convolve((np.sign(resid) * is_far)[order], np.ones(_RUN))
        if np.abs(runs).max() == _RUN or is_far[order[[0, -1]]].any():
            return True
    return False


def _under(estimates: Estimates, last: ErrorModel) -> ErrorModel:
    """Where this fails, the last fit stands: it is less precise, but its covariance holds."""
    try:
        fit = fit_coefficients(replace(last.fit.problem, noise=estimates.noise), last.fit)
    except Unidentified:
        return last
    usable = fit.converged and not fit.is_saturated
    return replace(last, fit=fit, given=estimates) if usable else last


def _under_design(errors: ErrorModel) -> ErrorModel:
    """With λ chosen for the survey's effective size. The design effect is the mean, over the
    directions that the curves use, of the design's variance over the model's
    (Rao and Scott 1984)."""
    fit, units = errors.fit, errors.rows.units
    if fit.is_exact or fit.is_saturated or units is None:
        return errors
    curves = [term for term in fit.problem.terms if term.penalties]
    rest, root_w = np.hstack(nuisance_columns(fit, curves)), np.sqrt(fit.solution.weights)
    columns = np.hstack([rest, *(effective_columns(fit, term) for term in curves)])
    basis, kept = orthonormalise(columns * root_w[:, None], 1e-8)
    own = basis[:, kept[: rest.shape[1]].sum() :] / root_w[:, None]
    scores = errors.spread(fit.score_totals(units, own))
    effect = max(float(np.sum(scores**2)) / max(own.shape[1], 1) / fit.scale, 1.0)
    return errors.anew(fit_coefficients(replace(fit.problem, design_effect=effect), fit))


def refitted(errors: ErrorModel) -> ErrorModel:
    problem = errors.fit.problem
    if problem.survey is not None:
        return _under_design(errors)
    has_curves = any(term.axes and term.penalties for term in problem.terms)
    if not has_curves and errors.rows.has_many_units and errors.request.time is None:
        return (
            errors  # No correlation is sought there, so the variance can wait until it is needed.
        )
    estimates = errors.estimates
    if estimates.noise.is_plain or not (has_curves or estimates.noise.correlation):
        return errors
    if (
        estimates.noise.correlation
        and problem.is_integrated
        and problem.family.is_sparse(errors.fit.solution.weights)
    ):
        return errors  # The working model alone would understate the subjects' spread.
    found = once = _under(estimates, errors)
    if estimates.correlated and not problem.family.is_linear and once is not errors:
        # The first fit followed the noise, and so did its working weights.
        found = _under(replace(once, given=None).estimates, once)
    elif estimates.variance is not None and once is not errors:
        # The first fit followed the noisy rows too closely, and the quiet ones not closely enough.
        found = _under(estimates.with_variance(once.fit, estimates.variance.axes), once)
    if not _gives_up_a_feature(errors.fit, found.fit):
        return found
    if estimates.correlated and errors.rows.units is None:  # The feature was all its evidence.
        independent = replace(errors, request=replace(errors.request, independent=True))
        return refitted(replace(errors, given=independent.estimates))
    return errors if _gives_up_a_feature(errors.fit, once.fit) else once
