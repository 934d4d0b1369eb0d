"""Do the levels share their breaks, their slopes too, or everything?"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from formulavalid.dependence.description import test_note
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.conclusions import is_doubtful, obstacle
from formulavalid.inference.covariance import t_quantile
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.numerics.arrays import Array
from formulavalid.terms.nesting import outside_span
from formulavalid.terms.pwl.profile import BreakProfile
from formulavalid.terms.pwl_by.fitted import FittedLevel, FittedLines

_PLACES = 600


def _squares(profile: BreakProfile, at: Array) -> Array:
    """The t² against a break at these places. Its root is nearly linear between those tried."""
    return np.asarray(np.interp(at, profile.positions, np.sqrt(profile.squares)) ** 2)


def _dof(fitted: FittedLines, lines: list[FittedLevel]) -> float:
    """The fewest that any of these lines' slopes has."""
    contrasts = np.vstack([own.slope_contrasts[list(own.term.sloped)] for own in lines])
    return min(float(np.min(fitted.model.covariance.profile_dof(contrasts))), 1e9)


def break_gap(
    fitted: FittedLines, codes: list[int], j: int, alpha: float
) -> tuple[float, float, float]:
    """The first level's break less the second's, with the interval of their joint profile. One that
    is not identified may lie anywhere in its room."""
    lines = [fitted.lines[code] for code in codes]
    first, second = (own.profiles(alpha)[j] for own in lines)
    estimate, limit = first.estimate - second.estimate, t_quantile(_dof(fitted, lines), alpha) ** 2
    places, squares = [], []
    for own in (first, second):
        places.append(np.append(np.linspace(own.lower, own.upper, _PLACES), own.estimate))
        squares.append(_squares(own, places[-1]) * own.identified)
    gaps = np.subtract.outer(*places)[np.add.outer(*squares) <= limit]
    return estimate, float(gaps.min(initial=estimate)), float(gaps.max(initial=estimate))


def _shown(fitted: FittedLines, result: TestResult, what: str, alpha: float) -> TestResult:
    verb = "show" if result.pvalue <= alpha else "do not show"
    finding = f"The data {verb} that {what} by {fitted.term.by.label} ({result.p_text})."
    if is_doubtful(result, fitted.errors, alpha):
        finding = (
            f"The data cannot show whether {what} by {fitted.term.by.label} ({result.p_text}). "
            f"{obstacle(fitted.errors)}"
        )
    return replace(result, finding=finding)


def equal_breaks(fitted: FittedLines, settings: Settings) -> TestResult:
    """The least that the levels' profiles add up to at common breaks. Only levels whose breaks are
    identified can take part.

    Profiles are too sharp where the truth is smooth. But breaks can differ only if the lines are
    not parallel, so the p-value is at least that test's.
    """
    alpha = settings.alpha
    found = [(own, own.profiles(alpha)) for own in fitted.lines]
    found = [(own, each) for own, each in found if each and all(one.identified for one in each)]
    if len(found) < 2 or len({len(each) for _, each in found}) > 1:
        raise Inapplicable("It needs two levels with the same number of identified breaks.")
    total, count = 0.0, (len(found) - 1) * len(found[0][1])
    for profiles in zip(*(each for _, each in found), strict=True):
        estimates = [own.estimate for own in profiles]
        at = np.concatenate(
            [
                np.linspace(min(estimates), max(estimates), _PLACES),
                *(own.positions for own in profiles),
            ]
        )
        total += float(np.min(sum(_squares(own, at) for own in profiles)))
    pvalue = float(special.fdtrc(count, _dof(fitted, [own for own, _ in found]), total / count))
    left_out = len(found) < len(fitted.lines)
    result = TestResult(
        f"the levels of {fitted.term.by.label} share their breaks",
        total / count,
        max(pvalue, parallel(fitted, settings.named("parallel")).pvalue),
        note="Levels whose breaks are not identified are left out."
        if left_out
        else test_note(fitted.errors),
        method="The levels' breaks were compared by the sum of their profiles.",
    )
    return _shown(fitted, result, "the breaks differ", alpha)


def _own_lines(fitted: FittedLines) -> Array:
    """For each level: the common line's columns, and the directions in which its breaks move."""
    fit, common = fitted.parallel
    points = fit.problem.points
    columns = common.free_columns(points)
    return np.hstack(
        [columns * (points[fitted.term.by.key] == code)[:, None] for code in fitted.codes[1:]]
    )


def _shared_curve(fitted: FittedLines) -> list[Array]:
    """A cubic for all levels. Where they share a curve that is no broken line, what the line
    misses of it would pass for a difference."""
    x = fitted.fit.problem.points[fitted.x.key]
    return [np.vander((x - x.mean()) / np.ptp(x), 4)[:, :2]]


def parallel(fitted: FittedLines, settings: Settings) -> TestResult:
    return fitted.once(_parallel, settings)


def _parallel(fitted: FittedLines, settings: Settings) -> TestResult:
    null = NullModel(fitted.errors.of(fitted.parallel[0]), [], _shared_curve(fitted), fitted.x.key)
    words = f"the levels of {fitted.term.by.label} have parallel lines"
    result = shape_test(null, [partial(free_columns, columns=_own_lines(fitted))], words, settings)
    return _shown(fitted, result, "the lines differ in shape", settings.alpha)


def equal_curves(fitted: FittedLines, settings: Settings) -> TestResult:
    """The levels' means are tested too, whichever term holds them."""
    fit = fitted.parallel[0]
    ordinary = fit.problem.ordinary
    means = np.asarray(
        fit.problem.points[fitted.term.by.key][:, None] == np.array(fitted.codes), float
    )
    columns, constant = fit.block(ordinary).to_array(), means.sum(axis=1, keepdims=True)
    held = [constant, columns[:, outside_span(columns, [constant, means])]]
    null = NullModel(
        fitted.errors.of(fit), [ordinary, fitted.term], held + _shared_curve(fitted), fitted.x.key
    )
    departure = partial(free_columns, columns=np.hstack([means, _own_lines(fitted)]))
    words = f"the levels of {fitted.term.by.label} share one line"
    result = shape_test(null, [departure], words, settings)
    return _shown(fitted, result, "the lines differ in level or shape", settings.alpha)
