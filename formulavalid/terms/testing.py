"""Running each fitted term's tests."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from formulavalid.design.term import Term
from formulavalid.effects.deciding import with_conclusion
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.inference.conclusions import MARKED
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.running import selected
from formulavalid.numerics.progress import waiting
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.registry import KINDS, kind_of


def run_tests(
    terms: Sequence[FittedTerm[Term]], names: Sequence[str] | None, settings: Settings
) -> tuple[TestResult, ...]:
    """The tests in `names`, or all, on each term that they apply to. With all of them, the
    verdict also describes the shape."""
    plan = [[test for test in kind_of(own.term).tests if test.applies(own)] for own in terms]
    chosen = selected(names, [test.name for tests in plan for test in tests])
    results: list[TestResult] = []
    with single_threaded_blas(), waiting("testing"):
        for position, (fitted, tests) in enumerate(zip(terms, plan, strict=True), 1):
            supported, rejected = True, set()
            for test in (own for own in tests if own.name in chosen):
                stream = test.name if position == 1 else f"{test.name} {position}"
                run = partial(
                    test.outcome, label=fitted.term.label, settings=settings.named(stream)
                )
                result = (
                    with_conclusion(fitted, run, settings.alpha) if test.deciding else run(fitted)
                )
                if test.deciding:
                    fitted.record(result, settings.alpha)
                    supported = result.conclusion == "supported"
                    if names is None and result.pvalue >= 0:
                        course = fitted.course(result, settings.alpha)
                        if course and result.influential:
                            course = f"On all the rows, {course[0].lower()}{course[1:]}"
                        result = replace(result, finding=f"{result.finding} {course}".strip())
                if result.pvalue <= settings.alpha / MARKED:
                    rejected.add(test.name)
                unsaid = (test.descriptive and not supported) or test.unless in rejected
                results.append(replace(result, finding="") if unsaid else result)
            fitted.release()
    return tuple(results)


def test_names(terms: Iterable[Term] | None = None, deciding: bool = False) -> list[str]:
    """The names of these terms' tests, or of every kind's."""
    kinds = KINDS if terms is None else map(kind_of, terms)
    return [test.name for kind in kinds for test in kind.tests if test.deciding or not deciding]
