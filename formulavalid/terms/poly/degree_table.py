"""The textbook's F-test of each orthogonal polynomial, with the error model's test beside it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.dependence.description import assumption
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.conclusions import LARGE
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable
from formulavalid.inference.sequence import Sequence
from formulavalid.inference.shape_test import shape_test
from formulavalid.inference.wald import wald_table
from formulavalid.inference.whitened_tests import whitened_tests
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import invert_upper, upper_factor
from formulavalid.terms.poly.term import Polynomial


def sidak_level(alpha: float, tests: int) -> float:
    return -math.expm1(math.log1p(-alpha) / max(tests, 1))


@dataclass(frozen=True)
class DegreeTable:
    """`deciding` holds each degree's p-value, for its F among the `statistics`. `reason` says why
    if these are not the textbook's."""

    frame: pd.DataFrame
    deciding: Array
    statistics: Array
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


def _sequence(errors: ErrorModel, term: Polynomial) -> Sequence:
    fit = errors.fit
    solution, powers = fit.solution, fit.block(term).to_array()
    if fit.problem.is_mixed or len(fit.problem.terms) > 2 or len(solution.coef) > term.degree + 1:
        return Sequence.beside(NullModel(errors, [term], [], grouped=False), powers)
    return Sequence(
        [*nuisance_columns(fit, [term]), powers],
        solution.y - _level(fit, solution.y),
        None if np.all(solution.weights == 1) else np.sqrt(solution.weights),
    )


def wald_tests(model: FittedModel, term: Polynomial) -> tuple[Array, Array]:
    """Of each degree's coefficient in the fit of that degree, which is a combination of its own
    and the higher ones' in the full fit."""
    fit, span = model.fit, model.fit.span(term)
    # With the degrees reversed, each is freed of those above it.
    whitening = invert_upper(upper_factor(model.covariance.model_root[span][::-1].T)).T
    contrasts = np.zeros((term.degree, len(fit.solution.coef)))
    contrasts[:, span] = whitening[::-1, ::-1]
    table = wald_table(fit, model.covariance, contrasts, 0.05)
    return np.asarray(table["statistic"]) ** 2, np.asarray(table["pvalue"])


def _score_tests(model: FittedModel, term: Polynomial) -> tuple[Array, Array]:
    """Of each degree against the fit of the one below, as a deciding test with a fixed seed.
    Past the most extreme resample, Wald's p-value is taken if it is smaller."""
    powers, (statistics, pvalues) = model.fit.block(term).to_array(), wald_tests(model, term)
    found, settings = pvalues.copy(), Settings(0, stream="degree", stops_early=True)
    for k in range(term.degree):
        null = NullModel(model.errors, [term], [powers[:, :k]], term.x.key)
        departure = partial(free_columns, columns=powers[:, [k]])
        with suppress(Inapplicable):
            test = shape_test(null, [departure], "", settings, with_textbook=False)
            if not pvalues[k] < test.pvalue <= 1 / (test.n_resamples + 1):
                statistics[k], found[k] = test.statistic, test.pvalue
    return statistics, found


def is_resampled(errors: ErrorModel) -> bool:
    """A Cox model's sandwich grows with the effect, so in clusters Wald's test loses power."""
    problem = errors.fit.problem
    is_clustered = errors.sandwich_units is not None and problem.survey is None
    return problem.family.has_baseline and is_clustered and errors.request.cov_type == "auto"


def _robust_tests(model: FittedModel, term: Polynomial) -> tuple[Array, Array]:
    errors = model.errors
    if errors.sandwich_units is None:
        return whitened_tests(errors, term, [], model.fit.block(term).to_array())
    return _score_tests(model, term) if is_resampled(errors) else wald_tests(model, term)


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


def degree_table(model: FittedModel, term: Polynomial) -> DegreeTable:
    fit, errors = model.fit, model.errors
    problem, solution, degrees = fit.problem, fit.solution, np.arange(term.degree + 1)
    sequence, mean = _sequence(errors, term), _level(fit, solution.y)
    dof = sequence.dof
    coef, rss, pearson = np.append(mean, sequence.coef), sequence.rss, sequence.rss
    sum_sq = np.append(mean**2 * solution.weights.sum(), sequence.sum_sq)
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
    robust, deciding, statistics, reason = np.append(np.nan, pvalues[1:]), pvalues, ratio, ""
    if not errors.is_plain and term.degree and not (fit.is_exact or fit.is_saturated):
        statistics, robust = (np.append(np.nan, own) for own in _robust_tests(model, term))
        deciding = robust
        reason = f"The degree follows the robust p, for errors that are {assumption(errors)}."
    elif term.degree and fit.baseline is not None:
        robust = np.append(np.nan, wald_tests(model, term)[1])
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
    frame = pd.DataFrame(columns, pd.Index(degrees, name="degree"))
    return DegreeTable(frame, deciding, statistics, reason)
