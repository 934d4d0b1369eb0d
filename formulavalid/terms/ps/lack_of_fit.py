"""A calibration curve against the scatter of its standards."""

from dataclasses import replace

from formulavalid.effects.lack_of_fit import against_pure_error
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.numerics.linalg import distinct_count
from formulavalid.terms.ps.fitted import FittedSmooth

_MOST_STANDARDS = 20


def has_standards(fitted: FittedSmooth) -> bool:
    """Whether a few values of x are each measured again, and nothing else bears on them."""
    x = fitted.fit.problem.points[fitted.x.key]
    is_alone = fitted.by is None and not fitted.model.adjusted_for(fitted.term)
    is_repeated = distinct_count(x, _MOST_STANDARDS + 1) <= min(_MOST_STANDARDS, len(x) / 2)
    return is_alone and is_repeated and fitted.fit.problem.family.is_linear


def lack_of_fit(fitted: FittedSmooth, settings: Settings) -> TestResult:
    """It speaks only where it rejects."""
    result = against_pure_error(fitted, "the curve", settings.alpha)
    return result if result.pvalue <= settings.alpha else replace(result, finding="")
