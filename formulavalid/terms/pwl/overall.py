"""A broken line or a step as a whole, for `anova`."""

from functools import partial

import numpy as np

from formulavalid.design.term import Term
from formulavalid.effects.any_effect import any_effect, either
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.shape_test import Departure, shape_test
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.more_breaks import more_breaks
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.pwl.verdict import robust_line


def searches(members: list[Term]) -> list[Departure]:
    """For each line whose breaks are sought: the best of them, from none. With "auto", that does
    not depend on how many were chosen."""
    lines = [own for own in members if isinstance(own, BrokenLine) and (own.estimated or own.most)]
    return [
        partial(more_breaks, line=line, held=np.empty(0), extra=line.most or line.count)
        for line in lines
    ]


def lines_effect(fitted: FittedTerm[Term], settings: Settings) -> TestResult:
    return any_effect(fitted, settings, searches(fitted.members))


def line_effect(fitted: FittedLine, settings: Settings) -> TestResult:
    """Whichever of the slope and the break is left in the residuals passes for noise there. So
    where the errors are not plain, the break is also tested beside the slope."""
    joint = lines_effect(fitted, settings)
    if fitted.errors.is_plain or not fitted.term.has_slopes:
        return joint
    return either(joint, line_nonlinear(fitted, settings))


def line_nonlinear(fitted: FittedLine, settings: Settings) -> TestResult:
    """The deciding test, where its null is a straight line."""
    return fitted.once(_beyond_a_line, settings.named("robust_line"))


def _beyond_a_line(fitted: FittedLine, settings: Settings) -> TestResult:
    line = fitted.term
    if line.has_slopes and (line.known or line.count < 2):
        return robust_line(fitted, settings)
    null = NullModel(fitted.errors, [line], [line.axis.x[:, None] - line.axis.centre], line.x.key)
    departures = searches([line]) or [
        partial(free_columns, columns=fitted.fit.block(line).to_array())
    ]
    return shape_test(null, departures, "a straight line is enough", settings)
