"""The covariance of the coefficients under the error model, with its degrees of freedom."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.hazards import centred
from formulavalid.fitting.information import true_information
from formulavalid.fitting.linearised import linearised
from formulavalid.fitting.mixed.posterior import lam_posterior
from formulavalid.inference.doubts import Doubt, Linearisation, Variances
from formulavalid.inference.meat import Meat, Scores
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares, gram_root, row_squares, square_root
from formulavalid.numerics.subject_blocks import Between

# The prior weight on a curve's being no curve at all, in `lam_posterior`'s units.
_STRAIGHT = 10.0
# A λ that governs this many degrees of freedom is as good as known.
_KNOWN = 300


@dataclass(frozen=True)
class Covariance:
    """The covariance is root @ root.T, over the coefficients and then one tangent per break.

    `model_root` is the same under the assumptions of the fit itself, and `working_root` under those
    of its working linear model. `loadings` says how the subjects' effects respond to the
    coefficients. `bias_root` is the penalties' share, whose size is known to `bias_dof` degrees of
    freedom.
    """

    root: Array
    model_root: Array
    working_root: Array
    meat: Meat
    loadings: Between | None
    bias_root: Array
    bias_dof: float = np.inf
    linearisation: Linearisation | None = None

    @property
    def doubts(self) -> list[Doubt]:
        return [*self.meat.doubts, *filter(None, [self.linearisation])]

    def errors(self, contrasts: Array) -> Array:
        """Standard errors of combinations (rows) of the leading coefficients."""
        return np.sqrt(_variances(contrasts)(self.root))

    def dof(self, quantities: Array | Variances) -> Array | float:
        """The degrees of freedom of each, given as rows of contrasts or by their variances."""
        if not self.doubts:
            return self.meat.dof
        variances = quantities if callable(quantities) else _variances(quantities)
        total = sum(doubt.reciprocal(variances) for doubt in self.doubts) + 1 / self.meat.dof
        return np.asarray(1 / np.clip(total, 1e-12, 1.0))

    def joint_dof(self, contrasts: Array) -> Array:
        """For a band that holds all the rows at once, which an error in λ moves together."""
        shares = _variances(contrasts)(self.bias_root) / np.maximum(
            self.errors(contrasts) ** 2, 1e-290
        )
        return np.asarray(
            1 / np.clip(1 / self.dof(contrasts) + shares**2 / self.bias_dof, 1e-12, 1.0)
        )

    def profile_dof(self, contrasts: Array) -> Array:
        """For an interval from a break's profile, which is not linearised."""
        return replace(self, linearisation=None).dof(contrasts) * np.ones(len(contrasts))


def t_quantile(dof: Array | float, alpha: float) -> Array:
    """Two-sided."""
    if np.size(dof) > 1_000:  # SciPy's is slow, and its log is nearly linear in 1/dof.
        grid = np.linspace(1e-12, 1, 400)
        return np.asarray(np.exp(np.interp(1 / dof, grid, np.log(t_quantile(1 / grid, alpha)))))
    return np.asarray(-special.stdtrit(dof, alpha / 2))


def _variances(contrasts: Array) -> Variances:
    return lambda root: row_squares(contrasts @ root[: contrasts.shape[1]])


def _smoothing_root(fit: Fit) -> Array:
    """What the covariance gains when each estimated λ is averaged over its posterior."""
    at, size = fit.solution.mixed, len(fit.solution.coef)
    owners = [(term, penalty) for term in fit.problem.terms for penalty in term.penalties]
    estimated = [
        j
        for j, (_, penalty) in enumerate(owners)
        if at and penalty.lam is None and at.column_edf @ (at.products.penalties[j] > 0) < _KNOWN
    ]
    if at is None or not estimated:
        return np.empty((size, 0))
    own, excess = at.scale * at.coef_root @ at.coef_root.T, np.zeros((size, size))
    for j in estimated:
        excess -= own
        for weight, other in lam_posterior(at, j, 0.0 if owners[j][0].is_random else _STRAIGHT):
            root = np.column_stack([np.sqrt(other.scale) * other.coef_root, other.coef - at.coef])
            excess += weight * root @ root.T
    unit = np.sqrt(np.diag(own) + np.abs(np.diag(excess))) + 1e-150
    root = square_root(excess / unit / unit[:, None])
    return np.asarray(unit[:, None] * root[:, column_squares(root) > 1e-8])


def _linearisation(fit: Fit, root: Array) -> Linearisation | None:
    rows, none = np.eye(len(fit.solution.coef)), {k: v[:0] for k, v in fit.problem.points.items()}
    curved = [term for term in fit.problem.terms if term.tangents(none) is not None]
    if not curved:
        return None
    factors = np.vstack([term.searched_effects @ rows[fit.span(term)] for term in curved])
    errors = np.sqrt(_variances(factors)(root)) + 1e-290
    return Linearisation.of(root, np.abs(factors @ fit.solution.coef) / errors)


def covariance_of(errors: ErrorModel) -> Covariance:
    fit = errors.fit
    linear, loadings = linearised(fit)
    scores, working = Scores(errors, linear, loadings), linear.root * np.sqrt(fit.scale)
    meat, none = scores.meat(), np.empty((len(working), 0))
    if fit.is_exact or fit.is_saturated:
        return Covariance(working, working, working, meat, loadings, none)
    half, bread, drift = linear.root, linear.root, none
    if (true := true_information(fit, linear)) is not None:
        half, drift = linear.root @ true.inverse_root, working @ true.drift
        # A sandwich's meat is the scores' own, and a model's is relative to their information.
        bread = half if errors.sandwich_units is None else half @ true.inverse_root
    model = np.hstack([half * np.sqrt(fit.scale), drift])
    root = model if errors.is_plain else np.hstack([bread @ gram_root(meat.matrix), drift])
    at, bias, dof = linear.mixed, none, np.inf
    if (
        errors.request.cov_type == "auto"
        and at is not None
        and (extra := _smoothing_root(fit)).size
    ):
        root = np.hstack([root, np.pad(extra, ((0, len(root) - len(extra)), (0, 0)))])
        bias = half @ square_root(scores.prior)
        # Each λ is estimated from about as many squares as its curve has degrees of freedom.
        dof = max(float(at.column_edf[at.products.penalised].sum()) / len(linear.lam), 1.0)
    if fit.baseline is not None:
        root, model, bias = (
            centred(fit.problem, linear.design, own) for own in (root, model, bias)
        )
    curvature = _linearisation(fit, root) if errors.request.cov_type == "auto" else None
    return Covariance(root, model, working, meat, loadings, bias, dof, curvature)
