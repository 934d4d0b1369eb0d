"""What a `ps(x, z)` surface found."""

import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.terms.ps.findings import SplineFindings
from formulavalid.terms.ps.fitted import FittedSurface, Grid
from formulavalid.terms.ps.surface_figures import draw_surface


class SurfaceFindings(SplineFindings[FittedSurface]):
    """The surface of a `ps(x, z)` term."""

    def _frame(self, at: Grid, derivative: int, alpha: float) -> pd.DataFrame:
        points = self._fitted.points(at)
        return self._fitted.labelled(self._fitted.frame(points, derivative, alpha), points)

    def curve(self, at: Grid = None, alpha: float = 0.05) -> pd.DataFrame:
        """The surface on the scale of the link, with bands as for a curve.

        `at` is a pair of sequences, for x and for z, and every combination is returned.
        """
        return self._frame(at, 0, alpha)

    def derivative(self, at: Grid = None, alpha: float = 0.05) -> pd.DataFrame:
        """The slope along the second variable. Arguments and columns are `curve`'s."""
        return self._frame(at, 1, alpha)

    def improvement(self, at: Grid = None, alpha: float = 0.05) -> pd.DataFrame:
        """The rate's percent fall per unit of the second variable, with `lower` and `upper`."""
        slopes = self.derivative(at, alpha)
        percents = self._fitted.percent_fall(slopes.iloc[:, [2, 5, 4]].to_numpy())
        return slopes.iloc[:, :2].assign(
            estimate=percents[:, 0], lower=percents[:, 1], upper=percents[:, 2]
        )

    def _draw(self, ax: Axes) -> None:
        draw_surface(ax, self._fitted, 0.05)
