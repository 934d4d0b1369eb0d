"""What a `ps(x, z)` surface found."""

from typing import Any

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Points
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ps.findings import SplineFindings
from formulavalid.terms.ps.surface import Surface


class SurfaceFindings(SplineFindings):
    """The surface of a `ps(x, z)` term."""

    term: Surface

    def points(self, at: Any = None, size: int = 25) -> Points:
        """Every pair from the two sequences in `at`; None stands for even steps over the data."""
        grids = [self.grid(own, axis=i, size=size) for i, own in enumerate(at or (None, None))]
        mesh = np.meshgrid(*grids, indexing="ij")
        return {x.key: values.ravel() for x, values in zip(self.term.variables, mesh, strict=True)}

    def curve(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The surface on the scale of the link, with bands as for a curve.

        `at` is a pair of sequences, for x and for z, and every combination is returned.
        """
        return self._frame(self.points(at), 0, alpha)

    def derivative(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The slope along the second variable. Arguments and columns are `curve`'s."""
        return self._frame(self.points(at), 1, alpha)

    def improvement(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The rate's percent fall per unit of the second variable, with `lower` and `upper`."""
        slopes = self.derivative(at, alpha)
        falls = self.percent_fall(slopes.iloc[:, [2, 5, 4]].to_numpy())
        return slopes.iloc[:, :2].assign(estimate=falls[:, 0], lower=falls[:, 1], upper=falls[:, 2])

    def percent_fall(self, slopes: Array) -> Array:
        return -self.as_percent(slopes, self.term.variables[1])

    def values(self, points: Points, derivative: int) -> Array:
        """The estimates alone, which is far cheaper than `curve`."""
        own = self.fit.solution.coef[self.fit.span(self.term)]
        block = self.term.continued(points, list(self.fit.lam(self.term)), derivative)[0]
        if self.others.shared:
            return self.estimate(self.rows(points, derivative)[0])
        return block.dot(own) + self.others.at_data() * (derivative == 0)
