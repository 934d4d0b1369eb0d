"""A fitted term that is a curve in one variable, or one curve for each level of a factor."""

import copy
from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Factor, Number, Points, Positions
from formulavalid.effects.fitted_term import GRID, AnyTerm, FittedTerm
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats


class FittedCurve(FittedTerm[AnyTerm]):
    """Levels are named by their codes. Without `by` there is one, whose code is 0."""

    # A report's, where the user has chosen one.
    reference: float | None = None

    @property
    def x(self) -> Number:
        return self.term.axes[0]

    @property
    def by(self) -> Factor | None:
        return next((own for own in self.term.inputs if isinstance(own, Factor)), None)

    @property
    def levels(self) -> list[Hashable]:
        return [] if self.by is None else list(self.by.levels)

    @property
    def codes(self) -> range:
        return range(max(len(self.levels), 1))

    def code(self, level: Hashable) -> int:
        if self.by is None:
            raise FormulaValidError(f"{self.term.label} has one curve. Differences need by=.")
        (code,) = self.by.positions([level])
        if code < 0:
            raise FormulaValidError(
                f"{self.by.label} has no level {level!r}. Its levels are "
                f"{listing(self.levels, 10)}."
            )
        return int(code)

    def level_rows(self, code: int) -> Array | slice:
        return slice(None) if self.by is None else self.fit.problem.points[self.by.key] == code

    def points_at(self, x: Array, code: int = 0) -> Points:
        return {self.x.key: x} | ({} if self.by is None else {self.by.key: np.full(len(x), code)})

    def level_points(self, code: int, at: Positions | None = None) -> Points:
        return self.points_at(self.grid(at, self.level_rows(code)), code)

    def corners(self, code: int) -> Array:
        """Where the curve kinks, and both sides of each jump."""
        return np.empty(0)

    def with_corners(self, code: int, low: float, high: float, alpha: float) -> tuple[float, float]:
        """A stretch of x, widened by the uncertainty of any corner in it."""
        return low, high

    def nodes(self, code: int, size: int = GRID) -> Array:
        """Places that show the whole curve: by distance and by rank, and at its corners."""
        x = self.fit.problem.points[self.x.key][self.level_rows(code)]
        sample = np.sort(x[:: max(len(x) // (50 * size), 1)])
        ranked = sample[np.linspace(0, len(sample) - 1, size // 2).astype(int)]
        even = np.linspace(x.min(), x.max(), size)
        return np.unique(np.concatenate([even, ranked, self.corners(code)]))

    @property
    def median(self) -> float:
        """Of x; in a survey, the population's."""
        x, weights = self.fit.problem.points[self.x.key], self.fit.problem.sampling
        if not np.ndim(weights):
            return float(np.median(x))
        return float(np.quantile(x, 0.5, method="inverted_cdf", weights=weights))

    def near_data(self, at: Positions) -> Array:
        """As floats. A position far outside the data is a slip, most often one of units."""
        found, (low, high) = self.grid(at), self.grid(size=2)
        if (is_far := np.maximum(low - found, found - high) > high - low).any():
            first, last, far = (
                formats.position(self.x.to_user(own), high - low)
                for own in (low, high, found[is_far][0])
            )
            advice = f" Write {self.x.label.replace(self.x.name + ')', far + ')')}." * bool(
                self.x.log_unit
            )
            raise FormulaValidError(
                f"{far} is far outside the data, in which {self.x.label} runs from {first} "
                f"to {last}.{advice}"
            )
        return found

    def reference_at(self, reference: Positions | None) -> float:
        if reference is None:
            return self.median
        if len(found := self.near_data(reference)) != 1:
            raise FormulaValidError(f"reference must be one value of {self.x.label}.")
        return float(found[0])

    def against(self, reference: Positions) -> Self:
        """A copy for a report, which shares all that has been worked out."""
        other = copy.copy(self)
        other.reference = self.reference_at(reference)
        return other

    def gaps(self, points: Points, others: Points, alpha: float) -> pd.DataFrame:
        """`bands` of the curve at `points` less that at `others`."""
        (rows, future), (base, base_future) = (self.rows(own, 0) for own in (points, others))
        if future is not None and base_future is not None and future.shape == base_future.shape:
            future = future - base_future
        elif base_future is not None:
            future = base_future if future is None else np.hstack([future, base_future])
        return self.bands(rows - base, alpha, future)

    def effect(self, points: Points, reference: float, alpha: float) -> pd.DataFrame:
        """Against the curve at `reference`, as a ratio where the link makes it one."""
        base = points | {self.x.key: np.full(len(points[self.x.key]), reference)}
        frame = self.gaps(points, base, alpha).drop(columns="se")
        with np.errstate(over="ignore"):
            return pd.DataFrame(np.exp(frame)) if self.fit.problem.family.ratio else frame

    def difference(
        self, a: Hashable, b: Hashable, at: Positions | None, alpha: float
    ) -> pd.DataFrame:
        codes, key = (self.code(a), self.code(b)), self.x.key
        first, second = (self.level_points(code, at)[key] for code in codes)
        x = first
        if at is None:
            low, high = max(first[0], second[0]), min(first[-1], second[-1])
            if low >= high:
                raise FormulaValidError(
                    f"Levels {a!r} and {b!r} share no range of {key}. Give at=."
                )
            x = np.linspace(low, high, len(first))
        points, others = (self.points_at(x, code) for code in codes)
        return self.labelled(self.gaps(points, others, alpha), points)
