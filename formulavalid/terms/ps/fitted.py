"""A fitted curve or surface."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Points, Positions
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ps.basis_size import shortfalls
from formulavalid.terms.ps.smooth import Smooth, Spline
from formulavalid.terms.ps.surface import Surface

AnySpline = TypeVar("AnySpline", bound=Spline, covariant=True)
# Positions along each of a surface's directions; None stands for even steps over the data.
Grid: TypeAlias = Sequence[Positions | None] | None


class FittedSpline(FittedTerm[AnySpline]):
    @cached_property
    def coarse(self) -> list[int]:
        """The directions in which the basis seems too small."""
        return shortfalls(self.fit, self.term)

    @property
    def warnings(self) -> list[str]:
        term = self.term
        return [
            f"k = {term.margins[i].k} may be too small in {term.label}: the residuals still follow "
            f"{term.variables[i].label}. Try a larger k, or leave it out."
            for i in self.coarse
            if not term.margins[i].adjustable
        ]

    def rows(self, points: Points, derivative: int) -> tuple[Array, Array | None]:
        """Contrasts, and past the data the loadings of the coefficients still to come."""
        block, future = self.term.continued(points, list(self.fit.lam(self.term)), derivative)
        rows = self.others.slopes(points) if derivative else self.others.rows(points)
        rows[:, self.fit.span(self.term)] = block.to_array()
        return rows, None if future is None else future.to_array()

    def frame(self, points: Points, derivative: int, alpha: float) -> pd.DataFrame:
        rows, future = self.rows(points, derivative)
        frame = self.bands(rows, alpha, future)
        return self.labelled(frame if derivative else self.without_unfounded(frame), points)


class FittedSmooth(FittedSpline[Smooth]):
    @property
    def levels(self) -> list[Hashable]:
        return [] if self.term.by is None else list(self.term.by.levels)

    def level_points(self, code: int, at: Positions | None = None) -> Points:
        if self.term.by is None:
            return {self.term.x.key: self.grid(at)}
        x = self.grid(at, self.fit.problem.points[self.term.by.key] == code)
        return {self.term.x.key: x, self.term.by.key: np.full(len(x), code)}

    def _code(self, level: Hashable) -> int:
        if self.term.by is None:
            raise FormulaValidError(f"{self.term.label} has one curve. Differences need by=.")
        (code,) = self.term.by.positions([level])
        if code < 0:
            raise FormulaValidError(
                f"{self.term.by.label} has no level {level!r}. Its levels are "
                f"{listing(self.levels, 10)}."
            )
        return int(code)

    def difference(
        self, a: Hashable, b: Hashable, at: Positions | None, alpha: float
    ) -> pd.DataFrame:
        codes, key = (self._code(a), self._code(b)), self.term.x.key
        if at is None:
            first, second = (self.level_points(code)[key] for code in codes)
            low, high = max(first[0], second[0]), min(first[-1], second[-1])
            if low >= high:
                raise FormulaValidError(
                    f"Levels {a!r} and {b!r} share no range of {key}. Give at=."
                )
            at = self.term.x.to_user(np.linspace(low, high, len(first)))
        (rows, future), (other, other_future) = (
            self.rows(self.level_points(code, at), 0) for code in codes
        )
        future = None if future is None or other_future is None else future - other_future
        return self.labelled(self.bands(rows - other, alpha, future), {key: self.grid(at)})


class FittedSurface(FittedSpline[Surface]):
    def points(self, at: Grid = None, size: int = 25) -> Points:
        """Every pair from the two sequences in `at`; None stands for even steps over the data."""
        grids = [self.grid(own, axis=i, size=size) for i, own in enumerate(at or (None, None))]
        mesh = np.meshgrid(*grids, indexing="ij")
        return {x.key: values.ravel() for x, values in zip(self.term.variables, mesh, strict=True)}

    def percent_fall(self, slopes: Array) -> Array:
        return -self.as_percent(slopes, self.term.variables[1])

    def values(self, points: Points, derivative: int) -> Array:
        """The estimates alone, which is far cheaper than `curve`."""
        own = self.fit.solution.coef[self.fit.span(self.term)]
        block = self.term.continued(points, list(self.fit.lam(self.term)), derivative)[0]
        if self.others.shared:
            return self.estimate(self.rows(points, derivative)[0])
        return block.dot(own) + self.others.at_data() * (derivative == 0)
