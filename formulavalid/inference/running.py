"""The tests of a term's shape. To add one, write its function and list it here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.fitting.problem import Fit
from formulavalid.inference import permutation
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.poly import degree, lack_of_fit
from formulavalid.terms.poly.term import Polynomial
from formulavalid.terms.ps import curve_needed, equal_curves, interaction
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.ps.surface import Surface
from formulavalid.terms.pwl import break_needed, curvature, plateau
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.ranef import subject_curves
from formulavalid.terms.ranef.term import RandomEffect


@dataclass(frozen=True)
class Test:
    """A test of terms of one `kind`, named after its function."""

    kind: type[Term]
    run: Callable[[Fit, Any, Settings], TestResult]
    deciding: bool = False
    # Its finding describes the shape, and so is left unsaid unless the shape is supported.
    descriptive: bool = False
    applies: Callable[[Any], bool] = lambda term: True

    @property
    def name(self) -> str:
        return self.run.__name__


TESTS = (
    Test(BrokenLine, permutation.independence),
    Test(BrokenLine, permutation.least_squares_line),
    Test(BrokenLine, permutation.closest_line),
    Test(BrokenLine, break_needed.robust_line, deciding=True),
    Test(BrokenLine, curvature.curvature, descriptive=True),
    Test(BrokenLine, plateau.plateau, descriptive=True),
    Test(Polynomial, degree.degree, deciding=True),
    Test(Polynomial, lack_of_fit.lack_of_fit),
    Test(Smooth, curve_needed.rlrt),
    Test(Smooth, curve_needed.robust_line, deciding=True),
    Test(Smooth, equal_curves.equal_curves, applies=lambda term: term.by is not None),
    Test(RandomEffect, subject_curves.subject_curves, applies=lambda term: term.margin is not None),
    Test(Surface, interaction.interaction, deciding=True),
)


def outcome(
    run: Callable[[Settings], TestResult], settings: Settings, name: str, term: str, deciding: bool
) -> TestResult:
    """A test's result under its names, or the reason why there is none."""
    try:
        result = run(settings)
    except (Inapplicable, FormulaValidError) as reason:
        finding = f"The shape of {term} cannot be tested. {reason}" if deciding else ""
        result = TestResult("not tested", note=str(reason), finding=finding)
    if result.finding and 0 < result.n_resamples < 1 / settings.alpha - 1:
        finding = (
            f"{name} needs more than {result.n_resamples} resamples to reach a verdict at this "
            "level."
        )
        result = replace(result, finding=finding)
    return replace(result, name=name, term=term, deciding=deciding)


def selected(names: Sequence[str] | None, available: list[str]) -> list[str]:
    """The tests that were asked for; all of them by default."""
    chosen = available if names is None else [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in available:
            raise FormulaValidError(
                f"There is no test {name!r} here. {suggestion(str(name), available)}"
            )
    return chosen


def run_tests(fit: Fit, names: Sequence[str] | None, settings: Settings) -> tuple[TestResult, ...]:
    """The tests in `names`, or all, on each term that they apply to."""
    pairs = [
        (position, term, test)
        for position, term in enumerate(fit.problem.terms)
        for test in TESTS
        if isinstance(term, test.kind) and test.applies(term)
    ]
    chosen = selected(names, [test.name for _, _, test in pairs])
    pairs = [pair for pair in pairs if pair[2].name in chosen]
    results: list[TestResult] = []
    with single_threaded_blas():
        for position, term, test in pairs:
            own = settings.named(test.name + f" {position}" * (position > 1))
            result = outcome(
                partial(test.run, fit, term), own, test.name, term.label, test.deciding
            )
            unsupported = any(
                r.deciding and r.term == term.label and not r.pvalue <= own.alpha for r in results
            )
            results.append(
                replace(result, finding="") if test.descriptive and unsupported else result
            )
    fit.cache.pop("refit", None)
    return tuple(results)
