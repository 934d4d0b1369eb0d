"""`curvature`: does a smooth curve fit better than the kink?"""

from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.margin import Margin
from formulavalid.design.term import Columns
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import effective_columns
from formulavalid.inference.alternatives import random_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.term import BrokenLine


def _smooth_is_better(fit: Fit, line: BrokenLine, margin: Margin) -> bool:
    """By AIC."""
    problem = fit.problem.replacing(Smooth(line.label, (line.x,), (margin,)))
    level = Columns("a constant", Block.dense(line.axis.free_level))
    smooth = fit_coefficients(replace(problem, terms=(*problem.terms, level)))
    scale = max(float(np.fmin(smooth.scale, fit.scale)), fit.floor, 1e-290)
    return smooth.deviance / scale + 2 * smooth.edf < fit.deviance / scale + 2 * fit.edf


def curvature(fitted: FittedLine, settings: Settings) -> TestResult:
    """The broken line is the null, and the alternative adds a P-spline to it."""
    fit, errors, line = fitted.fit, fitted.errors, fitted.term
    if not line.count or len(line.axis.distinct) < 2 * line.count + 4:
        raise Inapplicable("It needs a break, and more distinct x than the line has parameters.")
    margin = Margin.learn(line.label, line.axis.x, most=20)
    columns = [line.axis.free_level, line.straight_column, effective_columns(fit, line)]
    null = NullModel(errors, [line], columns, line.x.key)
    departure = partial(random_columns, block=margin.penalised_basis(line.axis.x))
    words = "the segments are straight, with a sharp kink"
    result = shape_test(null, [departure], words, settings, with_textbook=False)
    if result.pvalue > settings.alpha:
        return result
    better = _smooth_is_better(fit, line, margin)
    finding = (
        f"The segments are not quite straight ({result.p_text}), and a smooth curve fits "
        "better than a "
        f"kink; consider ps({line.x.label})."
        if better
        else f"The segments are not straight ({result.p_text}), though a smooth curve does not "
        "fit better; another break may be needed."
    )
    return replace(result, finding=finding, details={"smooth_is_better": better})
