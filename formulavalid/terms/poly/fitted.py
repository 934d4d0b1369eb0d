"""A fitted polynomial."""

import re
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

from formulavalid.effects.course import course_sentences
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_model import FittedModel, Specification
from formulavalid.effects.fitted_term import Headline
from formulavalid.errors import whole_number
from formulavalid.inference.conclusions import MARKED
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.poly.degree_table import DegreeTable, degree_table
from formulavalid.terms.poly.powers import power_coefficients
from formulavalid.terms.poly.term import Polynomial


def _cut(own: Specification, term: Polynomial, degree: int) -> Specification:
    label = f"poly({own.data.formula.restore(term.x.expression.code)}, {degree})"
    lower = replace(own.problem.named(term), label=label, degree=degree)
    terms = tuple(lower if t.label == term.label else t for t in own.problem.terms)
    written = r"\s*".join(map(re.escape, term.label.replace(" ", "")))
    formula, on_rows = (
        re.sub(written, lambda _: label, own.formula),
        partial(_cut_on_rows, own, term, degree),
    )
    return replace(own, formula=formula, problem=replace(own.problem, terms=terms), on_rows=on_rows)


def _cut_on_rows(own: Specification, term: Polynomial, degree: int, rows: Array) -> Specification:
    return _cut(own.on_rows(rows), term, degree)


class FittedPolynomial(FittedCurve[Polynomial]):
    def __init__(self, model: FittedModel, term: Polynomial) -> None:
        super().__init__(model, term)
        self._lowered: dict[int, FittedPolynomial] = {}

    @cached_property
    def tests(self) -> DegreeTable:
        with single_threaded_blas():
            return degree_table(self.model, self.term)

    @cached_property
    def powers(self) -> tuple[Array, Array]:
        """The coefficients on powers of x, and their standard errors."""
        return power_coefficients(self.fit, self.model.covariance, self.term)

    def cut_to(self, degree: int) -> FittedModel:
        """The model with this term of a lower degree, and its formula to match."""
        return self.model.solve(_cut(self.model.specification, self.term, degree))

    def lowered(self, degree: int | None) -> FittedPolynomial:
        """This term in `cut_to`; without a degree, as it is."""
        if degree is None or degree == self.term.degree:
            return self
        if degree not in self._lowered:
            model = self.cut_to(whole_number("degree", degree, 0, len(self.term.polynomials.steps)))
            term = model.fit.problem.terms[self.fit.problem.terms.index(self.term)]
            assert isinstance(term, Polynomial)
            self._lowered[degree] = FittedPolynomial(model, term)
        return self._lowered[degree]

    @property
    def compared_degrees(self) -> list[int]:
        top = self.term.degree
        chosen = {own for own in (self.tests.degree(), self.tests.unadjusted()) if own is not None}
        return sorted({min(1, top), *chosen, top - top // 4, top})

    def course(self, deciding: TestResult, alpha: float) -> str:
        degree = self.tests.degree(alpha)
        is_clear = degree and deciding.conclusion != "inconclusive"
        return course_sentences(self.lowered(degree), alpha, degree == 1) if is_clear else ""

    @property
    def obscure_parameters(self) -> list[str]:
        return ["Intercept", *self.term.parameters().names]

    def whole_model_note(self, alpha: float) -> str:
        chosen, term = self.tests.degree(alpha), self.term
        if chosen in (None, term.degree):
            return ""
        return (
            f"What follows is for the model as written, with {term.label} at degree {term.degree}. "
            f"For the model of degree {chosen}, report its refit()."
        )

    def differs_from(self, other: Self, alpha: float) -> bool:
        low, high = sorted((self.tests, other.tests), key=lambda tests: tests.degree(alpha) or 0)
        top = high.degree(alpha) or 0
        return top > (low.degree(alpha) or 0) and not low.deciding[top] <= MARKED * alpha

    def headline(self, alpha: float = 0.05) -> Headline:
        return {"Estimates": {"degree": self.tests.degree(alpha)}}
