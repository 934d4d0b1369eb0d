"""What a random term found, and the model's variance components."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.effects.findings import Findings
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ranef.term import RandomEffect

if TYPE_CHECKING:
    from formulavalid.analyses.results import Results


class SubjectFindings(Findings):
    """The subjects' intercepts, slopes and curves. The intercept is the value at x = 0."""

    term: RandomEffect

    @property
    def variables(self) -> list[str]:
        return [self.term.group.label, *([self.term.x.label] if self.term.x else [])]

    @property
    def _names(self) -> list[str]:
        return ["intercept", "slope"][: 1 + (self.term.x is not None)]

    @property
    def _to_raw(self) -> Array:
        """From effects on standardised x to effects on x."""
        matrix = np.array([[1, -self.term.centre / self.term.spread], [0, 1 / self.term.spread]])
        return matrix[: len(self._names), : len(self._names)]

    @property
    def _relative(self) -> Array:
        at = self.fit.solution.mixed
        assert at is not None
        return at.variances.subject if self.term.absorbed else np.diag(1 / self.fit.lam(self.term))

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of all subjects together."""
        at = self.fit.solution.mixed
        return at.subject_edf if at and self.term.absorbed else super().edf

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the intercept and slope."""
        k = len(self._names)
        matrix = self.fit.scale * self._to_raw @ self._relative[:k, :k] @ self._to_raw.T
        return pd.DataFrame(matrix, self._names, self._names)

    @property
    def variances(self) -> pd.Series:
        """The variance of the `intercept`, and of the `slope` and `curve` where there are such."""
        variances = pd.Series(np.maximum(np.diag(self.covariance), 0), self._names)
        if self.term.margin is not None:
            variances["curve"] = self.fit.scale * self._relative[-1, -1]
        return variances

    @property
    def variance(self) -> Any:
        """The variance of a subject's curve, or of a lone intercept; `variances` for a line."""
        is_line = self.term.x is not None and self.term.margin is None
        return self.variances if is_line else float(self.variances.iloc[-1])

    @property
    def lam(self) -> Any:
        """σ² over `variance`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.float64(self.fit.scale) / self.variance

    @property
    def correlation(self) -> float:
        """Between the intercept and the slope; NaN if either does not vary."""
        matrix = self.covariance.to_numpy()
        size = np.sqrt(np.prod(self.variances.iloc[:2]))
        return float(np.clip(matrix[0, 1] / size, -1, 1)) if len(matrix) > 1 and size else np.nan

    @property
    def effects(self) -> pd.DataFrame:
        """Each subject's predicted intercept and slope, as departures from the population."""
        solution = self.fit.solution
        own = (
            solution.effects
            if self.term.absorbed
            else solution.coef[self.fit.span(self.term), None]
        )
        assert own is not None
        return pd.DataFrame(
            own[:, : len(self._names)] @ self._to_raw.T, self.term.levels, self._names
        )

    def curve(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Refused: a subject's curve comes from `Results.get_prediction`."""
        raise FormulaValidError(
            f"For a subject's curve, call get_prediction with a {self.term.group.label} column."
        )


def variance_components(results: "Results") -> pd.DataFrame:
    fit, rows = results.fit, {}
    for found in results.findings:
        term = found.term
        if isinstance(found, SubjectFindings):
            for i, (part, variance) in enumerate(found.variances.items()):
                name = term.label + f"[{part}]" * (term.x is not None)
                rows[name] = variance, np.nan if i else found.edf
            continue
        edf = fit.solution.column_edf[fit.span(term)]
        for penalty, lam in zip(term.penalties, fit.lam(term), strict=True):
            # A surface's two penalties act on the same coefficients, so they share its edf.
            shares = min(lam, 1e150) * penalty.diagonal
            total = sum(
                min(own, 1e150) * p.diagonal
                for p, own in zip(term.penalties, fit.lam(term), strict=True)
            )
            rows[penalty.name] = (
                fit.scale / lam,
                float(edf @ (shares / np.where(total > 0, total, 1))),
            )
    rows["residual"] = fit.scale, np.nan
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="component"), ["variance", "edf"])
    table.insert(1, "sd", np.sqrt(table["variance"]))
    table.insert(2, "lam", (fit.scale / table["variance"]).iloc[:-1])
    return table
