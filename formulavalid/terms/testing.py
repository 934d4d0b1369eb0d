"""Running each fitted term's tests."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.influence import suspect_rows
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.inference.conclusions import Without, concluded
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.running import Test, selected
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.registry import KINDS, kind_of


def _concluded(
    result: TestResult, test: Test[Any], fitted: FittedTerm[Term], settings: Settings
) -> TestResult:
    model, term = fitted.model, fitted.term

    def rerun(rows: list[int]) -> Without | None:
        if (smaller := model.without(rows)) is None:
            return None
        other = kind_of(term).fitted(smaller, smaller.fit.problem.named(term))
        return Without(
            test.outcome(other, term.label, settings), fitted.differs_from(other, settings.alpha)
        )

    points = model.fit.problem.points
    straight = [points[x.key][:, None] - points[x.key].mean() for x in term.axes]
    found = suspect_rows(model.fit, np.hstack([*nuisance_columns(model.fit, [term]), *straight]))
    return concluded(result, model.errors, model.data.index, found, rerun, settings.alpha)


def run_tests(
    terms: Sequence[FittedTerm[Term]], names: Sequence[str] | None, settings: Settings
) -> tuple[TestResult, ...]:
    """The tests in `names`, or all, on each term that they apply to."""
    plan = [[test for test in kind_of(own.term).tests if test.applies(own)] for own in terms]
    chosen = selected(names, [test.name for tests in plan for test in tests])
    results: list[TestResult] = []
    with single_threaded_blas():
        for position, (fitted, tests) in enumerate(zip(terms, plan, strict=True), 1):
            supported = True
            for test in (own for own in tests if own.name in chosen):
                stream = test.name if position == 1 else f"{test.name} {position}"
                result = test.outcome(fitted, fitted.term.label, settings.named(stream))
                if test.deciding:
                    result = _concluded(result, test, fitted, settings.named(stream))
                    supported = result.conclusion == "supported"
                unsaid = test.descriptive and not supported
                results.append(replace(result, finding="") if unsaid else result)
            fitted.release()
    return tuple(results)


def test_names(terms: Iterable[Term] | None = None, deciding: bool = False) -> list[str]:
    """The names of these terms' tests, or of every kind's."""
    kinds = KINDS if terms is None else map(kind_of, terms)
    return [test.name for kind in kinds for test in kind.tests if test.deciding or not deciding]
