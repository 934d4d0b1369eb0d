"""The lecture's F-test of each orthogonal polynomial, with a robust test beside it."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.variance import unequal_variance
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable
from formulavalid.inference.wild import wild_test
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, invert_upper, triangle
from formulavalid.terms.poly.term import Polynomial

_UNEQUAL, _ENOUGH_ROWS, _FEW_ROWS = 0.05, 15, 4.0


def sidak_level(alpha: float, tests: int) -> float:
    return -math.expm1(math.log1p(-alpha) / max(tests, 1))


@dataclass(frozen=True)
class DegreeTable:
    """`deciding` holds each degree's p-value, and `reason` says why if it is not the F-test's."""

    frame: pd.DataFrame
    deciding: Array
    reason: str = ""
    n_resamples: int = 0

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
            null = NullModel(errors, [term], [])
            self.parts = [null.basis, null.whitened(lambda rows: powers[rows])]
            self.y, self.x = null.resid, fit.problem.points[term.x.key][null.order]
        else:
            self.parts, self.x = (
                [*nuisance_columns(fit, [term]), powers],
                fit.problem.points[term.x.key],
            )
            self.root_w = None if np.all(solution.weights == 1) else np.sqrt(solution.weights)
            self.y = solution.y - np.average(solution.y, weights=solution.weights)
        upper = triangle([*self.parts, self.y[:, None]], self.root_w)
        self.before = len(upper) - 1 - term.degree
        self.inverse, self.scores = invert_upper(upper[:-1, :-1]), upper[:-1, -1]
        own = self.scores[self.before :]
        self.coef = own * np.diag(self.inverse)[self.before :]
        self.rss = upper[-1, -1] ** 2 + np.append(np.cumsum(own[::-1] ** 2)[::-1], 0.0)

    def robust_squares(self) -> tuple[Array, Array, Array]:
        """Each degree's HC3 t² in its own model; its t² on the residuals of the degree below,
        which no few rows can make large; and the top model's residuals.

        Those are enlarged at high leverage, where a high degree would hide a large variance.
        """
        size = len(self.scores)
        upto = np.triu(np.ones((size, size)))[:, self.before - 1 :].T
        variances, resid = np.zeros((2, size - self.before)), np.empty(len(self.y))
        for rows in chunks(len(self.y), size, 1 << 15):
            columns = np.vstack([part[rows].T for part in self.parts])
            basis, y = self.inverse.T @ columns, self.y[rows]
            if self.root_w is not None:
                basis, y = basis * self.root_w[rows], y * self.root_w[rows]
            resids = y - (upto * self.scores) @ basis
            basis *= basis
            room = np.maximum(1 - upto[1:] @ basis, 1e-8)
            resid[rows] = resids[-1] / np.sqrt(room[-1] * np.sqrt(room[-1]))
            resids *= resids
            room *= room
            variances[1] += np.einsum("ki,ki->k", basis[self.before :], resids[:-1])
            variances[0] += np.einsum("ki,ki->k", basis[self.before :], resids[1:] / room)
        own, below = self.scores[self.before :] ** 2 / np.maximum(variances, 1e-290)
        return own, below, resid


def _resampled(errors: ErrorModel, term: Polynomial, settings: Settings) -> tuple[Array, str]:
    """Each degree's score test against the one below, and why any is missing."""
    powers, pvalues = errors.fit.block(term).to_array(), np.full(term.degree, np.nan)
    for k in range(term.degree):
        null = NullModel(errors, [term], [powers[:, :k]], term.x.key)
        try:
            pvalues[k] = wild_test(null, [free_columns(null, powers[:, [k]])], "", settings).pvalue
        except Inapplicable as reason:
            return pvalues, str(reason)
    return pvalues, ""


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


def degree_table(errors: ErrorModel, term: Polynomial) -> DegreeTable:
    fit = errors.fit
    problem, solution, degrees = fit.problem, fit.solution, np.arange(term.degree + 1)
    sequence, mean = (
        _Sequence(errors, term),
        float(np.average(solution.y, weights=solution.weights)),
    )
    dof = (len(problem.y) - sequence.before - degrees).astype(float)
    coef, rss, pearson = np.append(mean, sequence.coef), sequence.rss, sequence.rss
    sum_sq = np.append(mean**2 * solution.weights.sum(), sequence.scores[sequence.before :] ** 2)
    if not problem.family.is_linear and not problem.is_mixed:
        fits = [
            fit_coefficients(problem.replacing(term.of_degree(k))) for k in range(term.degree)
        ] + [fit]
        rss, pearson = np.array([(each.deviance, each.solution.rss) for each in fits]).T
        level = np.average(fits[0].solution.predictor, weights=fits[0].solution.weights)
        coef = np.array([level, *(each.solution.coef[each.span(term)][-1] for each in fits[1:])])
        sum_sq = np.append(np.nan, np.maximum(-np.diff(rss), 0))
    scale = np.clip(pearson / np.maximum(dof, 1), *problem.scale_bounds)
    reference = np.full(len(dof), np.inf) if problem.scale_is_known else dof
    ratio, pvalues = _f_tests(sum_sq, rss, scale, reference, fit.floor)
    robust, deciding, reason, count = np.full(len(dof), np.nan), pvalues, "", 0
    if not problem.family.is_linear or errors.units is not None:
        level = sidak_level(0.05, term.degree)
        count = Settings(0, alpha=level).resamples(len(problem.y) * term.degree)
        # The seed is fixed, so that a fit has one degree.
        robust[1:], obstacle = _resampled(errors, term, Settings(0, count, level, stream="degree"))
        kind = "not Gaussian" if errors.units is None else "grouped"
        deciding = robust
        reason = f"The data are {kind}, so the degree follows the resampled score tests."
        if obstacle and np.isnan(robust).all():
            reason, count = obstacle, 0
            if problem.is_mixed and problem.clusters is None:
                deciding = pvalues
                reason += " So the degree follows the F-tests, which trust the model of the errors."
    elif term.degree:
        squares, below, resid = sequence.robust_squares()
        certain = (rss <= fit.floor) | (dof < 1)
        robust[1:] = np.where(
            certain[1:], pvalues[1:], special.fdtrc(1, np.maximum(dof[1:], 1), squares)
        )
        if (
            dof[-1] >= _ENOUGH_ROWS
            and not certain[-1]
            and unequal_variance(resid, [sequence.x]) < _UNEQUAL
        ):
            reason = "The variance is unequal, so the degree follows the robust (HC3) tests."
            # HC3 fails for a bend that is fitted to a few outlying x.
            fragile = np.append(False, below < _FEW_ROWS) & (np.arange(len(dof)) > 1)
            deciding = np.where(fragile, np.maximum(robust, 0.05), robust)
            if np.any(fragile & (robust <= sidak_level(0.05, term.degree))):
                reason += " A degree whose significance rests on a few rows is passed over."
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
    return DegreeTable(
        pd.DataFrame(columns, pd.Index(degrees, name="degree")), deciding, reason, count
    )
