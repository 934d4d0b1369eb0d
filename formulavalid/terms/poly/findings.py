"""What a `poly` term found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.variables import Positions
from formulavalid.effects.curve_findings import CurveFindings
from formulavalid.errors import FormulaValidError, whole_number
from formulavalid.families.link import Link
from formulavalid.fitting.parameters import constant_contrast
from formulavalid.terms.poly.figures import draw_polynomial
from formulavalid.terms.poly.fitted import FittedPolynomial


class PolynomialFindings(CurveFindings[FittedPolynomial]):
    """The F-tests, degree and equation of a `poly` term."""

    @property
    def table(self) -> pd.DataFrame:
        """Each degree's `coef`, `sum_sq`, `F`, `df_resid`, `F_critical` (5%), `pvalue` and
        `pvalue_robust`. F divides by the residual of that degree's own fit."""
        return self._fitted.tests.frame.copy()

    @property
    def degree(self) -> int | None:
        """The highest degree that is significant at Šidák's level for an overall 5%.

        It is None where no degree can be tested, and `Results.validate` then says why.
        """
        return self._fitted.tests.degree()

    @property
    def degree_unadjusted(self) -> int | None:
        """The textbook's choice: the highest degree whose F-test is significant at 5%."""
        return self._fitted.tests.unadjusted()

    @property
    def power_coefficients(self) -> pd.Series:
        """The fitted polynomial's coefficients on 1, x, x², ..., indexed by the power."""
        return pd.Series(self._fitted.powers[0], copy=True).rename_axis("power")

    @property
    def power_bse(self) -> pd.Series:
        """The standard errors of `power_coefficients`."""
        return pd.Series(self._fitted.powers[1], copy=True).rename_axis("power")

    @property
    def equation(self) -> str:
        """The fitted polynomial as text, with the digits needed to reproduce it over the data.

        Where powers of x would cancel more digits than a float has, x is centred.
        """
        x, polynomials = self._fitted.grid(), self._fitted.term.polynomials
        own = self._fitted.fit.solution.coef[self._fitted.fit.span(self._fitted.term)]
        # The constant of the orthogonal form, which cancels nothing.
        level = float(constant_contrast(self._fitted.fit) @ self._fitted.fit.solution.coef)
        exact = level + self._fitted.term.block({self._fitted.term.x.key: x}).dot(own)
        tolerance = 1e-7 * max(np.ptp(exact), 1e-6 * np.abs(exact).max())
        name = (
            self._fitted.term.x.label
            if self._fitted.term.x.label.isidentifier()
            else f"({self._fitted.term.x.label})"
        )
        size = self._fitted.term.degree + 1
        in_t = np.append(level, own) @ polynomials.powers_of_t()[:size, :size].astype(float)
        shifted = (
            f"(({name} {'-' if polynomials.centre >= 0 else '+'} "
            f"{abs(polynomials.centre)!r})/{polynomials.spread!r})"
        )
        forms = [
            (name, x, self._fitted.powers[0]),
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
        parts = [c + p for c, p in zip(coefs, powers, strict=False) if c + p != "0"]
        right = " + ".join(parts or ["0"]).replace("+ -", "- ")
        left, link = self._fitted.model.response.label, self._fitted.fit.problem.family.link
        alone = len(self._fitted.fit.solution.coef) <= len(coefs) and not np.ndim(
            self._fitted.fit.problem.offset
        )
        others = "" if alone else " + other terms"
        return f"{left if link.is_identity else link.applied_to(f'mean {left}')} = {right}{others}"

    @property
    def basis(self) -> pd.DataFrame:
        """The monic orthogonal polynomials at each row, a column per degree."""
        size = self._fitted.term.degree + 1
        values = (
            self._fitted.term.training[1][:, :size]
            * self._fitted.term.polynomials.monic_scale[:size]
        )
        return pd.DataFrame(values, self._fitted.model.data.index).rename_axis(columns="degree")

    @property
    def recurrence(self) -> pd.DataFrame:
        """`a` and `b` of Pₖ = (x − aₖ)Pₖ₋₁ + bₖPₖ₋₂, by degree."""
        a, b = (
            values[: self._fitted.term.degree]
            for values in self._fitted.term.polynomials.recurrence()
        )
        return pd.DataFrame({"a": a, "b": b}, pd.RangeIndex(1, len(a) + 1, name="degree"))

    @property
    def triangle(self) -> pd.DataFrame:
        """Row k: the monic Pₖ's coefficients on 1, x, x², ..."""
        polynomials, size = self._fitted.term.polynomials, self._fitted.term.degree + 1
        rows = polynomials.to_powers_of_x(polynomials.powers_of_t()[:size, :size])
        monic = (rows / np.diag(rows)[:, None]).astype(float)
        return pd.DataFrame(monic).rename_axis(index="degree", columns="power")

    def refit(self, degree: int | None = None) -> Any:
        """The `Results` with this term cut to `degree`; by default, to the chosen one."""
        degree = self.degree if degree is None else degree
        if degree is None:
            raise FormulaValidError(
                f"No degree was chosen, so name one. {self._fitted.tests.reason}"
            )
        degree = whole_number("degree", degree, 0, len(self._fitted.term.polynomials.steps))
        return self._fitted.model.publish(self._fitted.cut_to(degree))

    @property
    def compared_degrees(self) -> list[int]:
        """The line, the chosen degree, `degree_unadjusted` and the highest."""
        return self._fitted.compared_degrees

    def forecast_table(
        self, at: Positions | None = None, degrees: Sequence[int] | None = None
    ) -> pd.DataFrame:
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
        low, high = self._fitted.grid(size=2)
        x = high + (high - low) * np.array([1, 2]) / 8 if at is None else self._fitted.grid(at)
        columns = {}
        for degree in self.compared_degrees if degrees is None else degrees:
            own = self._fitted.lowered(degree)
            columns[degree] = self._fitted.fit.problem.family.link.mean(
                own.estimate(own.contrasts({self._fitted.term.x.key: x}))
            )
        index = pd.Index(self._fitted.term.x.to_user(x), name=self._fitted.term.x.label)
        return pd.DataFrame(columns, index).rename_axis(columns="degree")

    def _draw_on(self, ax: Axes, link: Link) -> None:
        draw_polynomial(ax, self._fitted, 0.05, link)
