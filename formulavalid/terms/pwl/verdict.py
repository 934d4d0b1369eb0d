"""The tests that say what a broken line has shown, and in what words.

Rejecting a line shows only that it is not straight. A threshold also needs `abrupt`, and a jump
needs `jump`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from formulavalid.dependence.description import test_note
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.conclusions import MARKED, SEES_MORE
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import wald_test
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.references import Reference
from formulavalid.terms.pwl.break_needed import against_fewer, own_settings
from formulavalid.terms.pwl.caveats import break_notes, limit_note
from formulavalid.terms.pwl.continuity import jump_in_continuous, jump_is_real
from formulavalid.terms.pwl.fitted import FittedLine, freed
from formulavalid.terms.pwl.placement import with_breaks

# A p-value this many Monte Carlo standard errors from alpha is on the same side for any seed.
_SETTLED = 5


def _still_allowed(fitted: FittedLine, alpha: float) -> str:
    """A sentence on the largest change at the least clear break, or at the best one."""
    line = fitted.term
    if not line.count:
        try:
            fitted = fitted.refitted(with_breaks(fitted.fit, line, 1))
        except Unidentified:
            return ""
    table = fitted.wald(fitted.change_contrasts[: fitted.term.count], "change", alpha).dropna()
    if table.empty:
        return ""
    largest = formats.number(table.loc[table["pvalue"].idxmax(), ["lower", "upper"]].abs().max(), 2)
    change = (
        f"level as large as {largest}"
        if line.has_jumps
        else f"slope as large as {largest} per {line.x.unit}"
    )
    return f" A change of {change} cannot be ruled out."


def _sizes(fitted: FittedLine, contrasts: Array, table: pd.DataFrame) -> str:
    if fitted.fit.is_exact:
        return formats.series(
            [formats.number(own, 3) for own in fitted.fit.beyond_rounding(contrasts)]
        )
    rows = [
        [formats.number(own, 3) for own in row]
        for row in table[["estimate", "lower", "upper"]].to_numpy()
    ]
    return formats.series([f"{change} ({lower} to {upper})" for change, lower, upper in rows])


def _changes(fitted: FittedLine, alpha: float) -> str:
    """A sentence on what changes at the breaks of a line that jumps."""
    line, link = fitted.term, fitted.fit.problem.family.link.name
    if not line.has_jumps:
        return ""
    words = (
        f"the level changes by {_sizes(fitted, fitted.jump_contrasts, fitted.jump_table(alpha))}"
    )
    if line.has_slopes:
        contrasts = np.diff(fitted.slope_contrasts, axis=0)
        bends = _sizes(fitted, contrasts, fitted.wald(contrasts, "estimate", alpha))
        words += f", and the slope by {bends} per {line.x.unit}"
    return f" There{'' if link == 'identity' else f', on the {link} scale,'} {words}."


def _where(fitted: FittedLine, alpha: float) -> str:
    line, level = fitted.term, formats.percent(1 - alpha)
    places = [
        f"{line.place(own.estimate)} ({level} interval {line.place(own.lower)} to "
        f"{line.place(own.upper)})"
        for own in fitted.located(alpha)
    ]
    return f"{line.x.label} = {formats.series(places or [line.place(at) for at in line.breaks])}"


def _not_rejected(fitted: FittedLine, result: TestResult, alpha: float) -> str:
    line, p = fitted.term, result.p_text
    x, noun = line.x.label, line.noun
    if result.pvalue == 1 and fitted.fit.is_exact and line.count < 2:
        return f"The data lie exactly on {line.shape_words(0)}, so there is no {noun}."
    if not line.count:
        said = f"No {noun} in {x} was found ({p})."
    elif line.known:
        said = (
            f"The data do not show {result.claim.split(' in ')[0]} at {_where(fitted, alpha)} "
            f"({p})."
        )
    else:
        said = (
            f"The data do not support {result.claim} ({p}): {line.shape_words(line.count - 1)} is "
            f"not rejected. The {'extra ' if line.count > 1 else ''}{noun} is not "
            "identified, so do "
            "not report its position."
        )
    return said + _still_allowed(fitted, alpha)


def _rejected(fitted: FittedLine, result: TestResult, alpha: float) -> str:
    fit, line, located = fitted.fit, fitted.term, fitted.located(alpha)
    x = line.x.label
    said = (
        f"The relation with {x} is not a straight line"
        if line.has_slopes
        else f"The level is not constant along {x}"
    )
    if line.searched > 1:
        simpler = line.shape_words(line.count - 1)
        said = f"{simpler[0].upper()}{simpler[1:]} is not enough"
    said += f" ({result.p_text})."
    if not line.count:
        return f"{said} No {line.noun} was fitted."
    bound = any(own.on_bound for own in located)
    if line.flat and (bound or fit.deviance >= with_breaks(fit, line, 0).deviance):
        return (
            f"{said} But the data do not support a line that is level on the {line.flat}. Fit it "
            "without flat= to locate the break."
        )
    if not all(own.identified for own in located):
        ends = f"{line.place(line.axis.sorted[0])} and {line.place(line.axis.sorted[-1])}"
        return f"{said} But any break between {ends} fits about as well, so it is not identified."
    if line.known:
        sides = "" if line.has_jumps else " The slope differs on the two sides of"
        return (
            f"{said}{sides or ' It changes at'} {_where(fitted, alpha)}.{_changes(fitted, alpha)}"
        )
    best = f"The best fit has {'its ' + line.noun if line.count == 1 else line.noun + 's'}"
    said += f" {best} at {_where(fitted, alpha)}.{_changes(fitted, alpha)}"
    said = " ".join([said, *break_notes(line, located)])
    estimates = fitted.errors.estimates
    is_open = all(own.lower <= own.room[0] and own.upper >= own.room[1] for own in located)
    if is_open and estimates.variance is not None and not estimates.correlated:
        said += f" {SEES_MORE}"
    return said


def _known_breaks(fitted: FittedLine) -> TestResult:
    """The tests that `slope_changes` and `jumps` make of one break, for all of them at once."""
    fitted = freed(fitted)
    line, words = fitted.term, f"{fitted.term.shape_words(0)} is enough"
    changed = " or ".join(["level"] * line.has_jumps + ["slope"] * line.has_slopes)
    result = wald_test(fitted.fit, fitted.model.covariance, fitted.change_contrasts, words)
    return replace(
        result,
        note=result.note or test_note(fitted.errors),
        method=(
            f"The changes of {changed.replace('or', 'and')} were tested together, by a Wald test."
        ),
        claim=f"a change of {changed} in {line.x.label}",
    )


def _settled(
    result: TestResult, own_run: Callable[[], TestResult], alpha: float, always: bool = False
) -> TestResult:
    """Where the seed would decide it, the fit's own run does, as it does for the tables."""
    counts = np.array([max(result.n_resamples, 1), own_settings(alpha).resamples(0)])
    is_near = abs(result.pvalue - alpha) < _SETTLED * np.sqrt(alpha / counts).sum()
    if result.n_resamples < 1 / alpha - 1 or not (always or is_near):
        return result
    own = own_run()
    if not own.pvalue >= 0 or (own.pvalue <= alpha) == (result.pvalue <= alpha):
        return result
    return replace(
        own, note=f"{own.note} The seed would decide it, so this is the fit's own run.".strip()
    )


def _last_break(fitted: FittedLine, settings: Settings) -> TestResult:
    line, alpha, trial = fitted.term, settings.alpha, fitted.term.deciding_trial
    result = against_fewer(fitted.errors, line, settings, extra=trial.extra if trial else 1)
    result = _settled(result, partial(fitted.own_test, alpha), alpha, always=trial is not None)
    which = f"{line.noun} {line.count}" if line.count > 1 else f"a {line.noun}"
    return replace(result, about_last=line.count > 1, claim=f"{which} in {line.x.label}")


def robust_line(fitted: FittedLine, settings: Settings) -> TestResult:
    if fitted.term.most == 0:
        raise Inapplicable("There is no room for a break.")
    result = _known_breaks(fitted) if fitted.term.known else _last_break(fitted, settings)
    words = _rejected if result.pvalue <= settings.alpha else _not_rejected
    finding = f"{words(fitted, result, settings.alpha)} {limit_note(fitted.fit, fitted.term)}"
    return replace(result, finding=finding.strip())


def _stretch(fitted: FittedLine, j: int, alpha: float) -> tuple[float, float]:
    bend, located = fitted.bends(alpha)[j], fitted.located(alpha)
    if not located:
        return bend.start, bend.end
    return min(bend.start, located[j].lower), max(bend.end, located[j].upper)


def abrupt(fitted: FittedLine, settings: Settings) -> TestResult:
    """With several breaks, the null is that any one of them is gradual."""
    line, alpha = fitted.term, settings.alpha
    if not line.count:
        raise Inapplicable("It needs a break.")
    bends = fitted.bends(alpha)
    weakest = max(bends, key=lambda own: own.pvalue)
    ends = [_stretch(fitted, j, alpha) for j in range(line.count)]
    between = [f"between {line.place(start)} and {line.place(end)}" for start, end in ends]
    result = TestResult(
        "the slope changes gradually",
        weakest.statistic,
        weakest.pvalue,
        method="A sharp bend was tested against gradual curves by a likelihood ratio, with bends "
        "rounded as in Chiu et al. (2006).",
        references=(Reference.CHIU,),
        details={
            f"{name}{f'_{j}' if line.count > 1 else ''}": value
            for j, own in enumerate(ends, 1)
            for name, value in zip(("start", "end"), own, strict=True)
        },
    )
    is_needed = (
        fitted.supported(alpha) == line.count
        if line.estimated
        else _known_breaks(fitted).pvalue <= alpha
    )
    if not is_needed:
        return result
    sharp = [j for j, own in enumerate(bends) if own.pvalue <= alpha / line.count]
    where, x = formats.series(between), line.x.label
    if result.pvalue <= alpha:
        said = "bend is abrupt" if line.count == 1 else "bends are abrupt"
        claim = "a threshold" if line.count == 1 else "thresholds"
        finding = f"The {said} ({result.p_text}), so the data support {claim} in {x}, {where}."
    elif sharp:
        finding = (
            f"The bend is abrupt {formats.series([between[j] for j in sharp])}, but elsewhere the "
            f"slope may change gradually ({result.p_text})."
        )
    else:
        finding = (
            f"A gradual curve is not ruled out ({result.p_text}): the bending may be spread "
            f"anywhere {where}, so do not read {'the' if line.count == 1 else 'a'} break as a "
            "point at which something changes."
        )
    return replace(result, finding=finding)


def _jump_in_continuous(fitted: FittedLine, settings: Settings) -> TestResult:
    line = fitted.term
    result = jump_in_continuous(fitted.errors, line, settings)
    if not result.pvalue <= settings.alpha:
        return result
    after, x = float(result.details["at"]), line.x.label
    before = line.axis.sorted[np.searchsorted(line.axis.sorted, after) - 1]
    ends = dict.fromkeys(map(line.place, (before, after)))
    where = (
        f"between {x} = {' and '.join(ends)}" if len(ends) > 1 else f"at {x} = {line.place(after)}"
    )
    terms = f"step({x}) or pwl({x}, jump=True)"
    finding = (
        f"But the data point to a jump {where} ({result.p_text}), which a continuous line cannot "
        f"follow. Fit {terms} instead."
        if result.pvalue <= settings.alpha / MARKED
        else f"There are signs of a jump {where} ({result.p_text}); try {terms} too."
    )
    return replace(result, finding=finding)


def _estimated_jumps(fitted: FittedLine, settings: Settings) -> TestResult:
    line = fitted.term
    tests = [
        _settled(
            jump_is_real(fitted.errors, line, j, settings),
            partial(fitted.own_jump_test, j, settings.alpha),
            settings.alpha,
        )
        for j in range(line.count)
    ]
    result = max(tests, key=lambda own: own.pvalue)
    doubted = [
        line.place(at)
        for at, own in zip(line.breaks, tests, strict=True)
        if own.pvalue > settings.alpha
    ]
    finding = f"The change is sudden: a continuous one is rejected ({result.p_text})."
    if doubted:
        finding = (
            f"But a continuous change near {formats.series(doubted)} is not ruled out "
            f"({result.p_text}), so the data do not show a jump there."
        )
    return replace(result, finding=finding)


def jump(fitted: FittedLine, settings: Settings) -> TestResult:
    """With several estimated jumps, the null is that any one of them is continuous."""
    line = fitted.term
    if not line.has_jumps:
        return _jump_in_continuous(fitted, settings)
    if not line.count:
        raise Inapplicable("It needs a break.")
    if line.known:
        words = "the level does not jump"
        return wald_test(fitted.fit, fitted.model.covariance, fitted.jump_contrasts, words)
    try:
        return _estimated_jumps(fitted, settings)
    except Inapplicable as reason:
        return TestResult("not tested", note=str(reason), finding=str(reason))
