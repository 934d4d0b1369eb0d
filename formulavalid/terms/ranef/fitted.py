"""A fitted random term."""

import numpy as np
import pandas as pd

from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ranef.term import RandomEffect


class FittedSubjects(FittedTerm[RandomEffect]):
    @property
    def variables(self) -> list[str]:
        return [self.term.group.label, *self.term.slope_labels]

    @property
    def names(self) -> list[str]:
        labels = self.term.slope_labels
        return ["intercept", *(["slope"] if len(labels) == 1 else (f"slope {x}" for x in labels))]

    @property
    def _to_raw(self) -> Array:
        """From effects on standardised x to effects on x."""
        return np.linalg.inv(self.term.raw_columns)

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
        k = len(self.names)
        matrix = self.fit.scale * self._to_raw @ self._relative[:k, :k] @ self._to_raw.T
        return pd.DataFrame(matrix, self.names, self.names)

    @property
    def variances(self) -> pd.Series:
        variances = pd.Series(np.maximum(np.diag(self.covariance), 0), self.names)
        if self.term.margin is not None:
            variances["curve"] = self.fit.scale * self._relative[-1, -1]
        return variances

    @property
    def effects(self) -> pd.DataFrame:
        solution, term = self.fit.solution, self.term
        own = solution.effects if term.absorbed else solution.coef[self.fit.span(term), None]
        assert own is not None
        return pd.DataFrame(own[:, : len(self.names)] @ self._to_raw.T, term.levels, self.names)

    def variance_components(self) -> dict[str, tuple[float, float]]:
        label = self.term.label
        return {
            f"{label}[{part}]" if self.term.slopes else label: (variance, np.nan if i else self.edf)
            for i, (part, variance) in enumerate(self.variances.items())
        }
