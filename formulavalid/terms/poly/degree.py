"""A polynomial's tests: is more than a straight line needed, and how much more?"""

import math
from dataclasses import replace

import numpy as np

from formulavalid.dependence.description import test_note
from formulavalid.effects.any_effect import any_effect
from formulavalid.effects.departure import departure_sentence
from formulavalid.effects.lack_of_fit import against_pure_error
from formulavalid.fitting.nuisance import population_columns
from formulavalid.inference.conclusions import SEES_MORE
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.reporting import formats
from formulavalid.terms.poly.degree_table import DegreeTable, wald_tests
from formulavalid.terms.poly.fitted import FittedPolynomial


def _adjusted(pvalue: float, table: DegreeTable) -> float:
    return 1.0 if pvalue >= 1 else -math.expm1(table.testable * math.log1p(-pvalue))


def degree(fitted: FittedPolynomial, settings: Settings) -> TestResult:
    """The p-value is below alpha just when the chosen degree is above 1 (above 0 for a line)."""
    term, table, x = fitted.term, fitted.tests, fitted.term.x.label
    chosen, lowest = table.degree(settings.alpha), min(table.testable, 2)
    if chosen is None:
        raise Inapplicable(table.reason)
    own = table.deciding
    best = lowest + int(np.nanargmin(own[lowest:]))
    pvalue = _adjusted(own[best], table)
    shape = {0: "a constant", 1: "a straight line", 2: "a parabola"}.get(chosen)
    origin = " through the origin" * term.polynomials.through_origin
    higher = (
        f"; no higher degree, up to {table.testable}, is significant"
        if chosen < table.testable
        else ""
    )
    evidence = formats.p_equals(own[chosen])
    if table.testable > 1:
        evidence += (
            f"; adjusted for {table.testable} degrees, "
            f"{formats.p_equals(_adjusted(own[chosen], table))}"
        )
    finding = (
        f"The data support a polynomial of degree {chosen} in {x}{f', {shape}' if shape else ''}"
        f"{origin} "
        f"({evidence}){higher}."
        if chosen
        else f"The data show no polynomial trend in {x} (degree 0){higher}."
    )
    if not chosen and table.drawn(settings.alpha):
        finding = f"The data cannot tell a trend in {x} from the errors (degree 0){higher}."
    if chosen == term.degree > 1:
        finding += " That is the highest degree tried, so a higher one may be needed."
    if chosen >= lowest and own[best] < own[chosen]:
        finding += f" The clearest is degree {best} (adjusted, {formats.p_equals(pvalue)})."
    if (
        table.reason
        and chosen >= lowest
        and wald_tests(fitted.model, term)[1][chosen - 1] > settings.alpha
    ):
        finding += f" {SEES_MORE}"
    if pvalue > settings.alpha:
        fit, points = fitted.fit, fitted.fit.problem.points
        simple = [
            *population_columns(fit, [term]),
            term.of_degree(lowest - 1).fixed_columns(points),
        ]
        finding += departure_sentence([fitted.model], np.hstack(simple), settings.alpha)
    textbook = _adjusted(float(table.frame["pvalue"][lowest:].min()), table)
    note = test_note(fitted.errors)
    gain = float(table.frame["sum_sq"][lowest:].sum())
    return TestResult(
        f"a straight line in {x}{origin} is enough"
        if lowest == 2
        else f"{'no trend' if origin else 'a constant'} in {x} is enough",
        float(table.statistics[best]),
        pvalue,
        note=f"Šidák's adjustment over {formats.plural(table.testable, 'degree')}. {note}".strip(),
        finding=finding,
        textbook_pvalue=textbook,
        explained=gain / max(gain + fitted.fit.deviance, 1e-290),
        claim=f"a {'curve' if lowest == 2 else 'trend'} in {x}",
        details={"degree": chosen},
    )


def beyond_a_line(fitted: FittedPolynomial, settings: Settings) -> TestResult:
    if fitted.tests.testable < 2:
        raise Inapplicable("It has no degree above the first.")
    return degree(fitted, settings)


def any_degree(fitted: FittedPolynomial, settings: Settings) -> TestResult:
    """A sandwich estimates one degree's variance far better than their whole matrix, so there the
    degrees are tested one by one."""
    table = fitted.tests
    if fitted.errors.sandwich_units is None or table.degree(settings.alpha) is None:
        return any_effect(fitted, settings)
    best = 1 + int(np.nanargmin(table.deciding[1:]))
    pvalue = _adjusted(table.deciding[best], table)
    return TestResult("a constant is enough", float(table.statistics[best]), pvalue)


def lack_of_fit(fitted: FittedPolynomial, settings: Settings) -> TestResult:
    """It tests the fitted degree if that leaves any freedom, and its finding is about the chosen
    one."""

    def test(own: FittedPolynomial) -> TestResult:
        return against_pure_error(own, f"a polynomial of degree {own.term.degree}", settings.alpha)

    chosen = test(fitted.lowered(fitted.tests.degree(settings.alpha)))
    try:
        return replace(test(fitted), finding=chosen.finding)
    except Inapplicable:
        return chosen
