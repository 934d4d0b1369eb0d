"""What a random term found."""

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.variables import Positions
from formulavalid.effects.findings import Findings
from formulavalid.errors import FormulaValidError
from formulavalid.terms.ranef.figures import draw_intercepts
from formulavalid.terms.ranef.fitted import FittedSubjects


class SubjectFindings(Findings[FittedSubjects]):
    """The subjects' intercepts, slopes and curves. The intercept is the value at x = 0."""

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the intercept and slopes."""
        return self._fitted.covariance

    @property
    def variances(self) -> pd.Series:
        """The variance of the `intercept`, and of the `slope` and `curve` where there are such."""
        return self._fitted.variances

    @property
    def variance(self) -> float | pd.Series:
        """The variance of a subject's curve, or of a lone intercept; `variances` for a line."""
        is_line = self._fitted.term.slopes and self._fitted.term.margin is None
        return self.variances if is_line else float(self.variances.iloc[-1])

    @property
    def lam(self) -> float | pd.Series:
        """σ² over `variance`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.float64(self._fitted.fit.scale) / self.variance

    @property
    def correlation(self) -> float:
        """Between the intercept and the first slope; NaN if either does not vary."""
        matrix = self.covariance.to_numpy()
        size = np.sqrt(np.prod(self.variances.iloc[:2]))
        return float(np.clip(matrix[0, 1] / size, -1, 1)) if len(matrix) > 1 and size else np.nan

    @property
    def effects(self) -> pd.DataFrame:
        """Each subject's predicted intercept and slopes, as departures from the population."""
        return self._fitted.effects

    def curve(self, at: Positions | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Refused: a subject's curve comes from `Results.get_prediction`."""
        raise FormulaValidError(
            f"For a subject's curve, call get_prediction with a "
            f"{self._fitted.term.group.label} column."
        )

    def _draw(self, ax: Axes) -> None:
        draw_intercepts(ax, self._fitted, 0.05)
