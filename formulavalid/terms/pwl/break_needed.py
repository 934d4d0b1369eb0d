"""`robust_line` for a broken line: is its last break needed?"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.series import series_order
from formulavalid.dependence.variance import PLAINLY, unequal_variance
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.nuisance import effective_columns
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import covariance_of, t_ratio
from formulavalid.inference.wild import nothing_left, wild_test
from formulavalid.reporting import formats
from formulavalid.terms.pwl.break_grid import ratio_test
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.hinges import HingeScan
from formulavalid.terms.pwl.more_breaks import more_breaks, wild_scan
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.profile import BreakProfile, slope_contrasts
from formulavalid.terms.pwl.term import BrokenLine

# Up to these many rows and breaks, every break is searched for again in each resample.
_SHORT, _MOST_MOVED = 120, 6


def shape_words(line: BrokenLine, count: int) -> str:
    shape = f"a line with {formats.plural(count, 'break')}" if count else "a straight line"
    return f"{shape} in {line.x.label}"


def _is_short_even_series(null: NullModel, line: BrokenLine) -> bool:
    """Where the RSS ratio is needed, and keeps its level: it does not under unequal variance."""
    if null.nobs > _SHORT or null.starts is not None or series_order(line.axis.x) is None:
        return False
    # Differences keep the noise and lose any shape that the null model misses.
    return unequal_variance(np.diff(null.resid), [line.axis.sorted[1:]]) > 0.02


def against_more(
    simple: ErrorModel, line: BrokenLine, extra: int, rho: float, settings: Settings
) -> TestResult:
    """Test the breaks that `line` has in `simple` against up to `extra` more."""
    count, straight = len(line.breaks), [line.straight_column]
    columns = straight + ([effective_columns(simple.fit, line)] if count else [])
    null = NullModel(simple, [line], columns, line.x.key, rho, refit=not count)
    words = f"{shape_words(line, count)} is enough"
    if exact := nothing_left(null, words):
        return exact
    ahead = min(extra, 2 if count else 3)
    movable = not (line.known or line.flat) and 1 < count + ahead <= _MOST_MOVED
    if movable and 2 * ahead + 2 < null.dof and _is_short_even_series(null, line):
        base = NullModel(simple, [line], straight, line.x.key, rho, refit=False) if count else null
        with suppress(Inapplicable):
            return ratio_test(base, null, line, ahead, words, settings)
    if extra == 1 and not rho and null.starts is None and not simple.fit.problem.family.is_discrete:
        scan = HingeScan.prepare(line.axis, null.root_w, null.basis, line.breaks)
        return wild_scan(null, scan, words, settings)
    return wild_test(null, [more_breaks(null, line, line.breaks, extra)], words, settings)


def _without_weakest(errors: ErrorModel, line: BrokenLine) -> Fit:
    """The fit less the break whose change of slope is least clear."""
    larger = errors.fit
    changes = np.diff(slope_contrasts(larger, line), axis=0)
    clarity = np.abs(t_ratio(changes @ larger.solution.coef, covariance_of(errors).errors(changes)))
    kept = line.with_count(line.count - 1).placed(np.delete(line.breaks, np.argmin(clarity)))
    return fit_coefficients(larger.problem.replacing(kept), larger)


def against_larger(
    simple: ErrorModel, larger: ErrorModel, line: BrokenLine, extra: int, settings: Settings
) -> TestResult:
    """Test one break fewer than `line` has in `larger`; `simple` is that model's best fit.

    Under unequal variance, least squares may spend a break on the noisiest rows and miss a real
    one. So a rejection must also hold for the larger fit's own breaks, less the weakest.
    """
    rho = larger.correlation(line)
    held = simple.fit.problem.named(line) if line.count > 1 else line.with_count(0)
    result = against_more(simple, held, extra, rho, settings)
    if line.count > 1 and result.pvalue <= settings.alpha and larger.variance_pvalue < PLAINLY:
        with suppress(Unidentified):
            rival = _without_weakest(larger, line)
            second = against_more(larger.of(rival), rival.problem.named(line), extra, rho, settings)
            return max(result, second, key=lambda each: each.pvalue)
    return result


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


def _finding(fitted: FittedLine, result: TestResult, alpha: float) -> str:
    fit, line = fitted.fit, fitted.term
    x, profiles, simpler = line.x.label, fitted.profiles(alpha), max(line.count - 1, 0)
    where = formats.series(
        [_located(line, profile, alpha) for profile in profiles]
        or [place(line, at) for at in line.breaks]
    )
    if result.pvalue == 1 and not result.n_resamples and not simpler:
        return f"The data lie exactly on a straight line in {x}, so there is no break."
    if not line.count:
        if result.pvalue <= alpha:
            return (
                f"No break was fitted, but the data depart from a straight line in {x} "
                f"({result.p_text})."
            )
        return f"No break in {x} was found ({result.p_text}); a small one cannot be ruled out."
    if result.pvalue > alpha and line.known:
        return f"The data do not show a change of slope at {x} = {where} ({result.p_text})."
    if result.pvalue > alpha:
        which = f"break {line.count}" if simpler else "a break"
        return (
            f"The data do not support {which} in {x} ({result.p_text}): "
            f"{shape_words(line, simpler)} is not rejected. The "
            f"{'extra ' if simpler else ''}break is not identified, so do not report "
            "its position."
        )
    bound = any(profile.on_bound for profile in profiles)
    if line.flat and (bound or fit.deviance >= with_breaks(fit, line, 0).deviance):
        return (
            f"The data reject {shape_words(line, simpler)} ({result.p_text}), but do not support "
            f"one that is level on the {line.flat}. Fit it without flat= to locate the break."
        )
    count = "a break" if line.count == 1 else formats.plural(line.count, "break")
    return (
        f"The data support {'a change of slope' if line.known else count} at {x} = {where}: "
        f"{shape_words(line, 0 if line.known else simpler)} is rejected ({result.p_text})."
    )


def robust_line(fitted: FittedLine, settings: Settings) -> TestResult:
    fit, errors, line = fitted.fit, fitted.errors, fitted.term
    if line.most == 0:
        raise Inapplicable("There is no room for a break.")
    if line.known:
        rho = errors.correlation(line)
        null = NullModel(errors, [line], [line.straight_column], line.x.key, rho)
        alternative = free_columns(null, fit.block(line).to_array())
        result = wild_test(null, [alternative], f"{shape_words(line, 0)} is enough", settings)
    else:
        count = max(line.count - 1, 0)
        # A straight null needs no fit of its own.
        simple = with_breaks(fit, line, count) if count else fit
        result = against_larger(
            errors.of(simple), errors, line, (line.most or count + 1) - count, settings
        )
        result = replace(result, about_last=count > 0)
    return replace(result, finding=_finding(fitted, result, settings.alpha))
