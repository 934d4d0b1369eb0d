"""`robust_line` for several levels: does any need its last break?"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.effects.departure import departure_sentence
from formulavalid.fitting.nuisance import population_columns
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.reporting import formats
from formulavalid.terms.pwl.break_needed import against_fewer, settled
from formulavalid.terms.pwl.caveats import break_notes, limit_note
from formulavalid.terms.pwl.verdict import known_breaks, where
from formulavalid.terms.pwl_by.fitted import FittedLevel, FittedLines


def _level_test(own: FittedLevel, settings: Settings, alpha: float) -> TestResult:
    line = own.term
    with suppress(Inapplicable):
        if line.known:
            return known_breaks(own)
        if line.deciding_trial:
            return line.deciding_trial.test
        found = against_fewer(own.errors, line, settings.named(f"{settings.stream} {line.code}"))
        return settled(found, partial(own.own_test, alpha), alpha)
    return TestResult("")


def _level_words(own: FittedLevel, is_needed: bool, alpha: float) -> str:
    line, level = own.term, f"For {own.term.inputs[1].label} = {own.levels[own.term.code]},"
    if line.known:
        verb = "changes" if is_needed else "is not shown to change"
        return f"{level} the slope {verb} at {where(own, alpha)}."
    profiles = own.profiles(alpha)
    if not (profiles and all(each.identified for each in profiles)):
        return f"{level} {'the last break is not' if line.count > 1 else 'no break is'} identified."
    breaks = "its break" if line.count == 1 else "breaks"
    best = f"{level} the best fit has {breaks} at {where(own, alpha)}."
    return " ".join(filter(None, [best, *break_notes(line, profiles), limit_note(own.fit, line)]))


def robust_line(fitted: FittedLines, settings: Settings) -> TestResult:
    """The smallest of the levels' p-values, times their number. Counts that "auto" chose, each at
    alpha, are not adjusted."""
    lines, x, by = fitted.lines, fitted.x.label, fitted.term.by.label
    factor = 1 if lines[0].term.most is not None else len(lines)
    tests = [_level_test(own, settings, settings.alpha / factor) for own in lines]
    if not (usable := [own for own in tests if own.pvalue >= 0]):
        raise Inapplicable("No level leaves room for a test.")
    best = min(usable, key=lambda own: own.pvalue)
    count = 0 if lines[0].term.known else lines[tests.index(best)].term.count - 1
    simpler = lines[0].term.shape_words(max(count, 0))
    result = replace(
        best,
        null=f"{simpler} is enough for each {by}",
        pvalue=min(factor * best.pvalue, 1.0),
        textbook_pvalue=min(factor * best.textbook_pvalue, 1.0),
        note=f"Bonferroni's adjustment over {formats.plural(factor, 'level')}. " * (factor > 1)
        + best.note,
        claim=f"a break in {x} for any {by}",
        about_last=count > 0,
    )
    if result.pvalue > settings.alpha:
        finding = (
            f"The data do not support {result.claim} ({result.p_text}): {simpler} is not rejected."
        )
        if count <= 0:
            columns = [
                *population_columns(fitted.fit, fitted.members[1:]),
                *(own.term.straight_column for own in lines),
            ]
            finding += departure_sentence([fitted.model], np.hstack(columns), settings.alpha)
        return replace(result, finding=finding)
    said = [f"{simpler[0].upper()}{simpler[1:]} is not enough for every {by} ({result.p_text})."]
    said += [
        _level_words(own, factor * test.pvalue <= settings.alpha, settings.alpha)
        for own, test in zip(lines, tests, strict=True)
    ]
    said.append("That does not show that any bend is abrupt: a gradual curve may fit as well.")
    return replace(result, finding=" ".join(said))
