"""`abrupt` and `jump`: the tests that earn the words "threshold" and "sudden"."""

from dataclasses import replace
from functools import partial

from formulavalid.inference.conclusions import MARKED
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import wald_test
from formulavalid.reporting import formats
from formulavalid.reporting.references import Reference
from formulavalid.terms.pwl.break_needed import settled
from formulavalid.terms.pwl.continuity import jump_in_continuous
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.verdict import known_breaks


def _stretch(fitted: FittedLine, j: int, alpha: float) -> tuple[float, float]:
    bend, located = fitted.bends(alpha)[j], fitted.located(alpha)
    lower, upper = (located[j].lower, located[j].upper) if located else fitted.term.breaks[[j, j]]
    return min(bend.start, lower), max(bend.end, upper)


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
        else known_breaks(fitted).pvalue <= alpha
    )
    if not is_needed:
        return result
    sharp = [j for j, own in enumerate(bends) if own.pvalue <= alpha / line.count]
    where, x = formats.series(between), line.x.name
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
    before = float(line.axis.before(after))
    ends = dict.fromkeys(map(line.place, (before, after)))
    where = f"{'between' if len(ends) > 1 else 'at'} {line.x.name} = {' and '.join(ends)}"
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
        settled(
            fitted.jump_test(j, settings),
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
