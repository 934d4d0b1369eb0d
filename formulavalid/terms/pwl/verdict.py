"""`robust_line` and its words. Rejecting a line shows only that it is not straight."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from formulavalid.dependence.description import test_note
from formulavalid.effects.fitted_term import YEAR
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.conclusions import SEES_MORE
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import wald_test
from formulavalid.inference.whitened_tests import whitened_tests
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.terms.pwl.break_needed import against_fewer, settled
from formulavalid.terms.pwl.caveats import break_notes, limit_note
from formulavalid.terms.pwl.findings import rise_words, sensible_rise
from formulavalid.terms.pwl.fitted import FittedLine, freed
from formulavalid.terms.pwl.placement import with_breaks

_LARGEST_LOG = 50


def _readable_rise(fitted: FittedLine) -> float:
    """A slope is per unit of x, but for dates that span years, per year."""
    return 1.0 if fitted.x.kind == "number" or sensible_rise(fitted) < YEAR else YEAR


def _scale(fitted: FittedLine) -> str:
    link = fitted.fit.problem.family.link.name
    return "" if link == "identity" else f", on the {link} scale,"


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
    per = 1 if line.has_jumps else _readable_rise(fitted)
    limits = per * table.loc[table["pvalue"].idxmax(), ["lower", "upper"]]
    largest = formats.number(limits.abs().max(), 2)
    change = (
        f"level as large as {largest}"
        if line.has_jumps
        else f"slope as large as {largest} per {rise_words(fitted, per)}"
    )
    return f" A change of {change}{_scale(fitted)} cannot be ruled out."


def _sizes(fitted: FittedLine, contrasts: Array, table: pd.DataFrame) -> str:
    if fitted.fit.is_exact:
        return formats.series(
            [formats.number(own, 3) for own in fitted.fit.beyond_rounding(contrasts)]
        )
    return _intervals(table[["estimate", "lower", "upper"]].to_numpy())


def _intervals(rows: Array, unit: str = "") -> str:
    texts = ([formats.number(own, 3) + unit for own in row] for row in rows)
    return formats.series([f"{change} ({lower} to {upper})" for change, lower, upper in texts])


def _as_ratio(fitted: FittedLine, table: pd.DataFrame) -> str:
    """A sentence on the jumps as percentages or ratios, where the scale makes them so."""
    unit, ratio = fitted.model.response.log_unit, fitted.fit.problem.family.ratio
    jumps = table[["estimate", "lower", "upper"]].to_numpy()
    if fitted.fit.is_exact or not np.all(np.abs(jumps) < _LARGEST_LOG):
        return ""
    if ratio:
        return f" For the level, the {ratio} is {_intervals(np.exp(jumps))}."
    if unit is None:
        return ""
    return f" In percent, the level changes by {_intervals(100 * np.expm1(unit * jumps), '%')}."


def _changes(fitted: FittedLine, alpha: float, start: str = "There") -> str:
    """Sentences on what changes at the breaks of a line that jumps."""
    line = fitted.term
    if not line.has_jumps:
        return ""
    jumps = fitted.jump_table(alpha)
    words = f"the level changes by {_sizes(fitted, fitted.jump_contrasts, jumps)}"
    if line.has_slopes:
        per = _readable_rise(fitted)
        contrasts = per * np.diff(fitted.slope_contrasts, axis=0)
        bends = _sizes(fitted, contrasts, fitted.wald(contrasts, "estimate", alpha))
        words += f", and the slope by {bends} per {rise_words(fitted, per)}"
    return f" {start}{_scale(fitted)} {words}.{_as_ratio(fitted, jumps)}"


def _open_steps(fitted: FittedLine, alpha: float) -> list[str]:
    """A trend rejects a constant too, and leaves a step such errors that its size is unknown."""
    line = fitted.term
    places = [] if line.has_slopes else line.breaks[fitted.jump_table(alpha)["pvalue"] > alpha]
    return [
        f"The interval at {line.place(at)} holds zero: the test shows that the level varies, but "
        "not that it changes there."
        for at in places
    ]


def where(fitted: FittedLine, alpha: float) -> str:
    line, level = fitted.term, formats.percent(1 - alpha)
    places = [
        f"{line.place(own.estimate)} ({level} interval {line.place(own.lower)} to "
        f"{line.place(own.upper)})"
        for own in fitted.located(alpha)
    ]
    return f"{line.x.name} = {formats.series(places or [line.place(at) for at in line.breaks])}"


def _not_rejected(fitted: FittedLine, result: TestResult, alpha: float) -> str:
    line, p = fitted.term, result.p_text
    x, noun = line.x.label, line.noun
    if result.pvalue == 1 and fitted.fit.is_exact and line.count < 2:
        return f"The data lie exactly on {line.shape_words(0)}, so there is no {noun}."
    if not line.count:
        said = f"No {noun} in {x} was found ({p})."
    elif line.known:
        said = (
            f"The data do not show {result.claim.split(' in ')[0]} at {where(fitted, alpha)} ({p})."
        )
        if line.has_jumps:
            return said + _changes(fitted, alpha, "In the fit")
    else:
        said = (
            f"The data do not support {result.claim} ({p}): {line.shape_words(line.count - 1)} is "
            f"not rejected. The {'extra ' if line.count > 1 else ''}{noun} is not identified, so "
            "do not report its position."
        )
    return said + _still_allowed(fitted, alpha)


def _rejected(fitted: FittedLine, result: TestResult, alpha: float) -> str:
    fit, line, located = fitted.fit, fitted.term, fitted.located(alpha)
    x = line.x.label
    said = (
        f"The relation with {x} is not a straight line{line.axis.origin_words}"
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
        if line.has_jumps:
            change = result.claim.split(" in ")[0]
            said = f"The data support {change} at {where(fitted, alpha)} ({result.p_text})."
        else:
            said += f" The slope differs on the two sides of {where(fitted, alpha)}."
        rows = freed(fitted).wald(freed(fitted).change_contrasts, "change", alpha)
        is_open = rows["pvalue"].min() > alpha and _wald_test(freed(fitted)).pvalue > alpha
        return f"{said}{_changes(fitted, alpha)}" + f" {SEES_MORE}" * bool(is_open)
    best = f"The best fit has {'its ' + line.noun if line.count == 1 else line.noun + 's'}"
    said += f" {best} at {where(fitted, alpha)}.{_changes(fitted, alpha)}"
    said = " ".join([said, *_open_steps(fitted, alpha), *break_notes(line, located)])
    estimates = fitted.errors.estimates
    is_open = all(own.lower <= own.room[0] and own.upper >= own.room[1] for own in located)
    if is_open and estimates.variance is not None and not estimates.correlated:
        said += f" {SEES_MORE}"
    return said


def _wald_test(fitted: FittedLine) -> TestResult:
    words = f"{fitted.term.shape_words(0)} is enough"
    return wald_test(fitted.fit, fitted.model.covariance, fitted.change_contrasts, words)


def known_breaks(fitted: FittedLine) -> TestResult:
    """One change has the test that `slope_changes` or `jumps` shows. Several are tested at once,
    on whitened data where the errors have a model."""
    fitted = freed(fitted)
    line, errors, result, how = fitted.term, fitted.errors, _wald_test(fitted), "a Wald test"
    contrasts = fitted.change_contrasts[:, fitted.fit.span(line)]
    if len(contrasts) > 1 and not errors.is_plain and errors.sandwich_units is None:
        columns = fitted.fit.block(line).to_array()
        held, tested = columns @ null_space(contrasts), columns @ contrasts.T
        (statistic,), (pvalue,) = whitened_tests(errors, line, [held], tested, jointly=True)
        result = replace(result, statistic=float(statistic), pvalue=float(pvalue), details={})
        how = "generalised least squares"
    changed = " or ".join(["level"] * line.has_jumps + ["slope"] * line.has_slopes)
    return replace(
        result,
        note=result.note or test_note(errors),
        method=f"The changes of {changed.replace('or', 'and')} were tested together, by {how}.",
        claim=f"a change of {changed} in {line.x.label}",
    )


def _last_break(fitted: FittedLine, settings: Settings) -> TestResult:
    line, alpha, trial = fitted.term, settings.alpha, fitted.term.deciding_trial
    result = against_fewer(fitted.errors, line, settings, extra=trial.extra if trial else 1)
    result = settled(result, partial(fitted.own_test, alpha), alpha, always=trial is not None)
    which = f"{line.noun} {line.count}" if line.count > 1 else f"a {line.noun}"
    return replace(result, about_last=line.count > 1, claim=f"{which} in {line.x.label}")


def robust_line(fitted: FittedLine, settings: Settings) -> TestResult:
    if fitted.term.most == 0:
        raise Inapplicable("There is no room for a break.")
    fitted.release()  # The papers' tests came first, and their columns are large.
    result = known_breaks(fitted) if fitted.term.known else _last_break(fitted, settings)
    words = _rejected if result.pvalue <= settings.alpha else _not_rejected
    finding = f"{words(fitted, result, settings.alpha)} {limit_note(fitted.fit, fitted.term)}"
    description = ""
    if fitted.term.known and fitted.term.has_jumps:
        description = (
            f" The break is at {where(fitted, settings.alpha)}.{_changes(fitted, settings.alpha)}"
        )
        if fitted.term.has_slopes:
            description += (
                " The test takes level and slope together, and so can be in doubt where one "
                "interval alone is not."
            )
    return replace(result, finding=finding.strip(), description=description)
