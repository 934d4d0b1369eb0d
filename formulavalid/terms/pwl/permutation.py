"""Senko's three permutation tests of a broken line."""

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.term import BrokenLine


def _least_squares_resid(fitted: FittedLine, columns: list[Array]) -> Array:
    line = fitted.term
    simple = NullModel(fitted.errors, [line], columns, line.x.key, grouped=False)
    resid = np.empty(simple.nobs)
    resid[simple.order] = simple.resid / simple.root_w
    return resid


def independence(fitted: FittedLine, settings: Settings) -> TestResult:
    words = f"the response does not depend on {fitted.term.x.label}"
    return fitted.refit.test(_least_squares_resid(fitted, []), words, settings)


def least_squares_line(fitted: FittedLine, settings: Settings) -> TestResult:
    refit, resid = fitted.refit, _least_squares_resid(fitted, [fitted.term.straight_column])
    return refit.test(resid, "the least-squares line describes the data fully", settings)


def closest_line_resid(fit: Fit, line: BrokenLine) -> Array:
    """Residuals with the broken line replaced by the line nearest to it over the range of x."""
    x, slopes = line.axis.x, fit.solution.coef[fit.span(line)]
    edges = np.concatenate([[x.min()], line.breaks, [x.max()]])
    middle, width = edges[0] / 2 + edges[-1] / 2, edges[-1] - edges[0]
    # Two Gauss points integrate each segment's quadratic exactly.
    halves = np.diff(edges)[:, None] / 2
    nodes = (edges[:-1, None] + halves * (1 + np.array([-1, 1]) / np.sqrt(3))).ravel()
    masses = np.repeat(halves, 2) * line.block({line.x.key: nodes}).dot(slopes)
    closest = masses.sum() / width + 12 * masses @ (nodes - middle) / width**3 * (x - middle)
    if line.axis.through_origin:
        closest = 3 * masses @ nodes / (edges[-1] ** 3 - edges[0] ** 3) * x
    return np.asarray(fit.solution.resid + fit.block(line).dot(slopes) - closest)


def closest_line(fitted: FittedLine, settings: Settings) -> TestResult:
    words = "the line closest to the broken line describes the data fully"
    return fitted.refit.test(closest_line_resid(fitted.fit, fitted.term), words, settings)
