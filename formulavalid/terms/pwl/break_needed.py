"""`robust_line` for a broken line: is its last break needed?"""

from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.dependence.description import test_note
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.nuisance import effective_columns
from formulavalid.inference.conclusions import SEES_MORE
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.inference.wald import wald_test
from formulavalid.reporting import formats
from formulavalid.terms.pwl.fitted import FittedLine, freed
from formulavalid.terms.pwl.more_breaks import more_breaks
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.profile import BreakProfile
from formulavalid.terms.pwl.term import BrokenLine


def shape_words(line: BrokenLine, count: int) -> str:
    shape = f"a line with {formats.plural(count, 'break')}" if count else "a straight line"
    return f"{shape} in {line.x.label}"


def against_more(
    simple: ErrorModel, line: BrokenLine, extra: int, settings: Settings
) -> TestResult:
    """Test the breaks that `line` has in `simple` against up to `extra` more."""
    count, fit = len(line.breaks), simple.fit
    if line.searched and simple.estimates.variance is not None and fit.problem.noise.is_plain:
        # Least squares may spend a break on the noisiest rows, and miss a real one.
        weighted = replace(
            fit.problem, weights=simple.estimates.noise.precision(fit.problem.weights)
        )
        line = fit_with_breaks(weighted.replacing(line.with_count(count))).problem.named(line)
        simple = simple.of(fit_coefficients(fit.problem.replacing(line), fit))
    columns = [line.straight_column] + ([effective_columns(simple.fit, line)] if count else [])
    null = NullModel(simple, [line], columns, line.x.key, refit=not count)
    departure = partial(more_breaks, line=line, held=line.breaks, extra=extra)
    return shape_test(null, [departure], f"{shape_words(line, count)} is enough", settings)


def against_fewer(
    errors: ErrorModel, line: BrokenLine, extra: int, settings: Settings
) -> TestResult:
    """Test one break fewer than `line` has."""
    if line.count < 2:  # A straight null needs no fit of its own.
        return against_more(errors, line.with_count(0), extra, settings)
    simple = with_breaks(errors.fit, line, line.count - 1)
    return against_more(errors.of(simple), simple.problem.named(line), extra, settings)


def with_breaks(fit: Fit, line: BrokenLine, count: int) -> Fit:
    """The model with another number of breaks in one line, and the other lines as they are."""
    if count == line.count and not line.known:
        return fit
    changed = line.with_count(count)
    return fit_with_breaks(fit.problem.replacing(changed if count else replace(changed, flat=None)))


def place(line: BrokenLine, at: float) -> str:
    return formats.position(line.x.to_user(at), float(np.ptp(line.axis.x)))


def _located(line: BrokenLine, profile: BreakProfile, alpha: float) -> str:
    if not profile.identified:
        return f"{place(line, profile.estimate)} (not identified)"
    ends = f"{place(line, profile.lower)} to {place(line, profile.upper)}"
    return f"{place(line, profile.estimate)} ({formats.percent(1 - alpha)} interval {ends})"


def _still_allowed(fitted: FittedLine, alpha: float) -> str:
    """A sentence on the largest change of slope at the least clear break, or at the best one."""
    if not fitted.term.count:
        try:
            fitted = fitted.refitted(with_breaks(fitted.fit, fitted.term, 1))
        except Unidentified:
            return ""
    table = fitted.wald(np.diff(fitted.slope_contrasts, axis=0), "change", alpha).dropna()
    if table.empty:
        return ""
    largest = table.loc[table["pvalue"].idxmax(), ["lower", "upper"]].abs().max()
    return (
        f" A change of slope as large as {formats.number(largest, 2)} per {fitted.term.x.unit} "
        "cannot be ruled out."
    )


def _finding(fitted: FittedLine, result: TestResult, alpha: float) -> str:
    fit, line = fitted.fit, fitted.term
    x, profiles, simpler = line.x.label, fitted.profiles(alpha), max(line.count - 1, 0)
    where = formats.series(
        [_located(line, profile, alpha) for profile in profiles]
        or [place(line, at) for at in line.breaks]
    )
    if result.pvalue == 1 and fit.is_exact and not simpler:
        return f"The data lie exactly on a straight line in {x}, so there is no break."
    if not line.count:
        if result.pvalue <= alpha:
            return (
                f"No break was fitted, but the data depart from a straight line in {x} "
                f"({result.p_text})."
            )
        return f"No break in {x} was found ({result.p_text}).{_still_allowed(fitted, alpha)}"
    if result.pvalue > alpha and line.known:
        return (
            f"The data do not show a change of slope at {x} = {where} "
            f"({result.p_text}).{_still_allowed(fitted, alpha)}"
        )
    if result.pvalue > alpha:
        which = f"break {line.count}" if simpler else "a break"
        return (
            f"The data do not support {which} in {x} ({result.p_text}): "
            f"{shape_words(line, simpler)} is not rejected. The "
            f"{'extra ' if simpler else ''}break is not identified, so do not report "
            f"its position.{_still_allowed(fitted, alpha)}"
        )
    bound = any(profile.on_bound for profile in profiles)
    if line.flat and (bound or fit.deviance >= with_breaks(fit, line, 0).deviance):
        return (
            f"The data reject {shape_words(line, simpler)} ({result.p_text}), but do not support "
            f"one that is level on the {line.flat}. Fit it without flat= to locate the break."
        )
    weighted = (
        fitted.errors.estimates.variance is not None and not fitted.errors.estimates.correlated
    )
    count = "a break" if line.count == 1 else formats.plural(line.count, "break")
    return (
        f"The data support {'a change of slope' if line.known else count} at {x} = {where}: "
        f"{shape_words(line, 0 if line.known else simpler)} is rejected ({result.p_text})."
    ) + f" {SEES_MORE}" * (weighted and not all(profile.identified for profile in profiles))


def _known_breaks(fitted: FittedLine) -> TestResult:
    """The test that `slope_changes` makes of one break, for all of them at once."""
    fitted = freed(fitted)
    changes, words = (
        np.diff(fitted.slope_contrasts, axis=0),
        f"{shape_words(fitted.term, 0)} is enough",
    )
    result = wald_test(fitted.fit, fitted.model.covariance, changes, words)
    method = "The changes of slope were tested together, by a Wald test."
    return replace(result, note=result.note or test_note(fitted.errors), method=method)


def robust_line(fitted: FittedLine, settings: Settings) -> TestResult:
    errors, line = fitted.errors, fitted.term
    if line.most == 0:
        raise Inapplicable("There is no room for a break.")
    if line.known:
        result = _known_breaks(fitted)
        claim = f"a change of slope in {line.x.label}"
    else:
        count = max(line.count - 1, 0)
        result = against_fewer(errors, line, (line.most or count + 1) - count, settings)
        result = replace(result, about_last=count > 0)
        claim = f"{f'break {line.count}' if count else 'a break'} in {line.x.label}"
    return replace(result, finding=_finding(fitted, result, settings.alpha), claim=claim)
