"""The textbook's F-test of each orthogonal polynomial, with the error model's test beside it."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.dependence.description import assumption
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.inference.conclusions import LARGE
from formulavalid.inference.meat import row_variances
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, invert_upper, triangle, upper_factor
from formulavalid.terms.poly.term import Polynomial


def sidak_level(alpha: float, tests: int) -> float:
    return -math.expm1(math.log1p(-alpha) / max(tests, 1))


@dataclass(frozen=True)
class DegreeTable:
    """`deciding` holds each degree's p-value, and `reason` says why if it is not the F-test's."""

    frame: pd.DataFrame
    deciding: Array
    reason: str = ""

    @property
    def testable(self) -> int:
        return int(np.sum(~np.isnan(self.deciding[1:])))

    def unadjusted(self, alpha: float = 0.05) -> int | None:
        pvalues = self.frame["pvalue"]
        return int(np.flatnonzero(pvalues <= alpha).max(initial=0)) if pvalues[1:].count() else None

    def degree(self, alpha: float = 0.05) -> int | None:
        """None where no degree could be tested."""
        level = sidak_level(alpha, self.testable)
        return int(np.flatnonzero(self.deciding <= level).max(initial=0)) if self.testable else None

    def drawn(self, alpha: float = 0.05) -> int | None:
        """The chosen degree; but the next, for a trend or a large curve that is merely in doubt."""
        chosen = self.degree(alpha)
        if chosen is None or chosen >= min(self.testable, 2):
            return chosen
        above = self.frame.iloc[chosen + 1]
        is_large = not chosen or above["F"] >= LARGE * (above["F"] + above["df_resid"])
        return chosen + bool(is_large and above["pvalue"] <= sidak_level(alpha, self.testable))


def _level(fit: Fit, values: Array) -> float:
    """What the polynomial of degree 0 fits of them."""
    has_constant = fit.problem.ordinary.constant is not None
    return float(np.average(values, weights=fit.solution.weights)) * has_constant


class _Sequence:
    """Least squares on the other terms and then each polynomial in turn."""

    def __init__(self, errors: ErrorModel, term: Polynomial) -> None:
        fit = errors.fit
        solution, powers = fit.solution, fit.block(term).to_array()
        self.root_w: Array | None = None
        if (
            fit.problem.is_mixed
            or len(fit.problem.terms) > 2
            or len(solution.coef) > term.degree + 1
        ):
            null = NullModel(errors, [term], [], grouped=False)
            self.parts = [null.basis, null.whitened(powers)]
            self.y = null.resid
        else:
            self.parts = [*nuisance_columns(fit, [term]), powers]
            self.root_w = None if np.all(solution.weights == 1) else np.sqrt(solution.weights)
            self.y = solution.y - _level(fit, solution.y)
        upper = triangle([*self.parts, self.y[:, None]], self.root_w)
        self.before = len(upper) - 1 - term.degree
        self.inverse, self.scores = invert_upper(upper[:-1, :-1]), upper[:-1, -1]
        own = self.scores[self.before :]
        self.coef = own * np.diag(self.inverse)[self.before :]
        self.rss = upper[-1, -1] ** 2 + np.append(np.cumsum(own[::-1] ** 2)[::-1], 0.0)

    def hc3_squares(self) -> Array:
        """Each degree's HC3 t² in the fit of that degree, all in one pass over the rows."""
        size = len(self.scores)
        upto = np.triu(np.ones((size, size)))[:, self.before :].T
        variances = np.zeros(size - self.before)
        for rows in chunks(len(self.y), size, 1 << 15):
            basis, y = (
                self.inverse.T @ np.vstack([part[rows].T for part in self.parts]),
                self.y[rows],
            )
            if self.root_w is not None:
                basis, y = basis * self.root_w[rows], y * self.root_w[rows]
            resids = y - (upto * self.scores) @ basis
            basis *= basis
            squares = row_variances(resids, upto @ basis, "HC3")
            variances += np.einsum("ki,ki->k", basis[self.before :], squares)
        return np.asarray(self.scores[self.before :] ** 2 / np.maximum(variances, 1e-290))


def _f_tests(
    sum_sq: Array, rss: Array, scale: Array, dof: Array, floor: float
) -> tuple[Array, Array]:
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(
            sum_sq <= floor, 0.0, np.where((rss <= floor) & (scale <= rss), np.inf, sum_sq / scale)
        )
        ratio[dof < 1] = np.nan
        return ratio, np.where(
            np.isinf(dof), special.chdtrc(1, ratio), special.fdtrc(1, dof, ratio)
        )


def _wald_pvalues(model: FittedModel, term: Polynomial) -> Array:
    """Of each degree's coefficient in the fit of that degree, which is a combination of its own
    and the higher ones' in the full fit."""
    fit, span = model.fit, model.fit.span(term)
    # With the degrees reversed, each is freed of those above it.
    whitening = invert_upper(upper_factor(model.covariance.model_root[span][::-1].T)).T
    contrasts = np.zeros((term.degree, len(fit.solution.coef)))
    contrasts[:, span] = whitening[::-1, ::-1]
    return np.asarray(wald_table(fit, model.covariance, contrasts, 0.05)["pvalue"])


def degree_table(model: FittedModel, term: Polynomial) -> DegreeTable:
    fit, errors = model.fit, model.errors
    problem, solution, degrees = fit.problem, fit.solution, np.arange(term.degree + 1)
    sequence, mean = (
        _Sequence(errors, term),
        _level(fit, solution.y),
    )
    dof = (len(sequence.y) - sequence.before - degrees).astype(float)
    coef, rss, pearson = np.append(mean, sequence.coef), sequence.rss, sequence.rss
    sum_sq = np.append(mean**2 * solution.weights.sum(), sequence.scores[sequence.before :] ** 2)
    if not problem.family.is_linear and not problem.is_mixed:
        fits = [
            fit_coefficients(problem.replacing(term.of_degree(k))) for k in range(term.degree)
        ] + [fit]
        rss, pearson = np.array([(each.deviance, each.solution.rss) for each in fits]).T
        level = _level(fits[0], fits[0].solution.predictor)
        coef = np.array([level, *(each.solution.coef[each.span(term)][-1] for each in fits[1:])])
        sum_sq = np.append(np.nan, np.maximum(-np.diff(rss), 0))
    if term.polynomials.through_origin:
        sum_sq[0] = np.nan
    scale = np.clip(pearson / np.maximum(dof, 1), *problem.scale_bounds)
    reference = np.full(len(dof), np.inf) if problem.scale_is_known else dof
    ratio, pvalues = _f_tests(sum_sq, rss, scale, reference, fit.floor)
    robust, deciding, reason = np.append(np.nan, pvalues[1:]), pvalues, ""
    if not errors.is_plain and term.degree and not (fit.is_exact or fit.is_saturated):
        deciding = robust = np.append(np.nan, _wald_pvalues(model, term))
        reason = f"The degree follows the robust p, for errors that are {assumption(errors)}."
    elif term.degree and fit.baseline is not None:
        robust = np.append(np.nan, _wald_pvalues(model, term))
        # Beside a curve, the F-tests are those of a working model that holds the baseline hazard.
        deciding = robust if problem.is_mixed else deciding
    elif term.degree and errors.rows.units is None:  # A second opinion.
        uncertain = np.flatnonzero((rss[1:] > fit.floor) & (dof[1:] >= 1))
        robust[uncertain + 1] = special.fdtrc(
            1, dof[uncertain + 1], sequence.hc3_squares()[uncertain]
        )
    if np.isnan(deciding[1:]).all() and not reason:
        reason = (
            "No degree has residual degrees of freedom left for a test."
            if term.degree
            else "A constant has no degree to choose."
        )
    columns = {
        "coef": coef / term.polynomials.monic_scale[degrees],
        "sum_sq": sum_sq,
        "F": ratio,
        "df_resid": dof.astype(int),
        "F_critical": special.stdtrit(np.where(reference < 1, np.nan, reference), 0.975) ** 2,
        "pvalue": pvalues,
        "pvalue_robust": robust,
    } | ({} if problem.family.is_linear else {"deviance": rss})
    return DegreeTable(pd.DataFrame(columns, pd.Index(degrees, name="degree")), deciding, reason)
