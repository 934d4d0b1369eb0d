"""What a `poly` term found."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.effects.findings import Findings
from formulavalid.errors import FormulaValidError, whole_number
from formulavalid.fitting.parameters import constant_contrast
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.poly.degree_table import DegreeTable, degree_table
from formulavalid.terms.poly.powers import power_coefficients
from formulavalid.terms.poly.term import Polynomial

if TYPE_CHECKING:
    from formulavalid.analyses.results import Results


class PolynomialFindings(Findings):
    """The F-tests, degree and equation of a `poly` term."""

    term: Polynomial

    @property
    def tests(self) -> DegreeTable:
        with single_threaded_blas():
            return degree_table(self.fit, self.term)

    @property
    def table(self) -> pd.DataFrame:
        """Each degree's `coef`, `sum_sq`, `F`, `df_resid`, `F_critical` (5%), `pvalue` and
        `pvalue_robust`. F divides by the residual of that degree's own fit."""
        return self.tests.frame.copy()

    @property
    def degree(self) -> int | None:
        """The highest degree that is significant at Šidák's level for an overall 5%.

        It is None where no degree can be tested, and `Results.validate` then says why.
        """
        return self.tests.degree()

    @property
    def degree_unadjusted(self) -> int | None:
        """The lecture's choice: the highest degree whose F-test is significant at 5%."""
        return self.tests.unadjusted()

    @cached_property
    def _powers(self) -> tuple[Array, Array]:
        return power_coefficients(self.fit, self.term)

    @property
    def power_coefficients(self) -> pd.Series:
        """The fitted polynomial's coefficients on 1, x, x², ..., indexed by the power."""
        return pd.Series(self._powers[0], copy=True).rename_axis("power")

    @property
    def power_bse(self) -> pd.Series:
        """The standard errors of `power_coefficients`."""
        return pd.Series(self._powers[1], copy=True).rename_axis("power")

    @property
    def equation(self) -> str:
        """The fitted polynomial as text, with the digits needed to reproduce it over the data.

        Where powers of x would cancel more digits than a float has, x is centred.
        """
        x, polynomials = self.grid(), self.term.polynomials
        own = self.fit.solution.coef[self.fit.span(self.term)]
        # The constant of the orthogonal form, which cancels nothing.
        level = float(constant_contrast(self.fit) @ self.fit.solution.coef)
        exact = level + self.term.block({self.term.x.key: x}).dot(own)
        tolerance = 1e-7 * max(np.ptp(exact), 1e-6 * np.abs(exact).max())
        name = self.term.x.label if self.term.x.label.isidentifier() else f"({self.term.x.label})"
        size = self.term.degree + 1
        in_t = np.append(level, own) @ polynomials.powers_of_t()[:size, :size].astype(float)
        shifted = (
            f"(({name} {'-' if polynomials.centre >= 0 else '+'} "
            f"{abs(polynomials.centre)!r})/{polynomials.spread!r})"
        )
        forms = [
            (name, x, self._powers[0]),
            (shifted, (x - polynomials.centre) / polynomials.spread, in_t),
        ]
        for variable, values, coefs in forms:
            for digits in range(4, 18):
                texts = [f"{coef:.{digits}g}" for coef in coefs]
                with np.errstate(all="ignore"):
                    shown = sum(float(text) * values**k for k, text in enumerate(texts))
                if np.abs(shown - exact).max() <= tolerance:
                    return self._written(variable, texts)
        return self._written(shifted, texts)

    def _written(self, variable: str, coefs: list[str]) -> str:
        powers = ["", f"*{variable}", *(f"*{variable}**{k}" for k in range(2, len(coefs)))]
        right = " + ".join(c + p for c, p in zip(coefs, powers, strict=False)).replace("+ -", "- ")
        left, link = self.results.model.endog_names, self.fit.problem.family.link.name
        others = " + other terms" * (
            len(self.fit.solution.coef) > len(coefs) or np.ndim(self.fit.problem.offset) > 0
        )
        return f"{left if link == 'identity' else f'{link}(mean {left})'} = {right}{others}"

    @property
    def basis(self) -> pd.DataFrame:
        """The monic orthogonal polynomials at each row, a column per degree."""
        size = self.term.degree + 1
        values = self.term.training[1][:, :size] * self.term.polynomials.monic_scale[:size]
        return pd.DataFrame(values, self.results.model.data.index).rename_axis(columns="degree")

    @property
    def recurrence(self) -> pd.DataFrame:
        """`a` and `b` of Pₖ = (x − aₖ)Pₖ₋₁ + bₖPₖ₋₂, by degree."""
        a, b = (values[: self.term.degree] for values in self.term.polynomials.recurrence())
        return pd.DataFrame({"a": a, "b": b}, pd.RangeIndex(1, len(a) + 1, name="degree"))

    @property
    def triangle(self) -> pd.DataFrame:
        """Row k: the monic Pₖ's coefficients on 1, x, x², ..."""
        polynomials, size = self.term.polynomials, self.term.degree + 1
        rows = polynomials.to_powers_of_x(polynomials.powers_of_t()[:size, :size])
        monic = (rows / np.diag(rows)[:, None]).astype(float)
        return pd.DataFrame(monic).rename_axis(index="degree", columns="power")

    def refit(self, degree: int | None = None) -> "Results":
        """The model with this term cut to `degree`; by default, to the chosen one."""
        degree = self.degree if degree is None else degree
        if degree is None:
            raise FormulaValidError(f"No degree was chosen, so name one. {self.tests.reason}")
        degree = whole_number("degree", degree, 0, len(self.term.polynomials.steps))
        label = (
            f"poly({self.results.model.data.formula.restore(self.term.x.expression.code)}, "
            f"{degree})"
        )
        model = copy.copy(self.results.model)
        lower = replace(self.term, label=label, degree=degree)
        terms = tuple(
            lower if term.label == self.term.label else term for term in model.problem.terms
        )
        model.problem = replace(model.problem, terms=terms, reml=self.fit.problem.reml)
        written = r"\s*".join(map(re.escape, self.term.label.replace(" ", "")))
        model.formula = re.sub(written, lambda _: label, model.formula)
        return model.solve(model.problem)

    def lowered(self, degree: int | None) -> "PolynomialFindings":
        """This term's findings in `refit`; without a degree, as they are."""
        if degree is None:
            return self
        key = ("lowered", self.term.label, degree)
        index = self.fit.problem.terms.index(self.term) - 1
        if degree != self.term.degree and key not in self.fit.cache:
            self.fit.cache[key] = self.refit(degree).findings[index]
        found: PolynomialFindings = self.fit.cache.get(key, self)
        return found

    @property
    def compared_degrees(self) -> list[int]:
        """The line, the chosen degree, the lecture's choice and the highest."""
        top = self.term.degree
        chosen = {own for own in (self.degree, self.degree_unadjusted) if own is not None}
        return sorted({min(1, top), *chosen, top - top // 4, top})

    def forecast_table(self, at: Any = None, degrees: Sequence[int] | None = None) -> pd.DataFrame:
        """How polynomials of several degrees go on past the data.

        Parameters
        ----------
        at : array_like, optional
            Values of x; by default an eighth and a quarter of its range past the last one.
        degrees : sequence of int, optional
            By default the line, the chosen degree and some higher ones.

        Returns
        -------
        DataFrame
            The mean at each x (rows) for each degree (columns), the other terms at their means.
        """
        low, high = self.grid(size=2)
        x = high + (high - low) * np.array([1, 2]) / 8 if at is None else self.grid(at)
        columns = {}
        for degree in self.compared_degrees if degrees is None else degrees:
            own = self.lowered(degree)
            columns[degree] = self.fit.problem.family.link.mean(
                own.estimate(own.contrasts({self.term.x.key: x}))
            )
        index = pd.Index(self.term.x.to_user(x), name=self.term.x.label)
        return pd.DataFrame(columns, index).rename_axis(columns="degree")

    def headline(self, alpha: float = 0.05) -> dict[str, Any]:
        return {"degree": self.tests.degree(alpha)}
