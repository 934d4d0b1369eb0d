"""A fitted term that is a curve in one variable, or one curve for each level of a factor."""

import copy
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Factor, NamedPositions, Number, Points, Positions
from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import GRID, FittedTerm
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats


class FittedCurve[AnyTerm: Term](FittedTerm[AnyTerm]):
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

    def _named(self, at: NamedPositions) -> Array:
        x = self.x
        if not isinstance(at, Mapping):
            return self.grid(at)
        if [*at] not in ([x.name], [x.label]):
            raise FormulaValidError(f"Name the positions {x.name!r}, not {listing([*at])}.")
        found = self.grid(next(iter(at.values())))
        if x.label in at or not x.log_unit:
            return found
        if found.min(initial=1) <= 0:
            raise FormulaValidError(f"{x.label} needs a positive {x.name}, not {found.min():g}.")
        return np.asarray(np.log(found) / x.log_unit)

    def near_data(self, at: NamedPositions) -> Array:
        """As floats. A position far outside the data is a slip, most often one of units."""
        x, found, (low, high) = self.x, self._named(at), self.grid(size=2)
        if (is_far := np.maximum(low - found, found - high) > high - low).any():
            is_dose = isinstance(at, Mapping) and x.name in at
            show = self.places() if is_dose else partial(formats.position, span=high - low)
            far, first, last = (show(x.to_user(own)) for own in (found[is_far][0], low, high))
            advice = f' For a {x.name} of {far}, write {{"{x.name}": {far}}}.'
            raise FormulaValidError(
                f"{far} is far outside the data, in which {x.name if is_dose else x.label} runs "
                f"from {first} to {last}.{advice if x.log_unit and not is_dose else ''}"
            )
        return found

    def reference_at(self, reference: NamedPositions | None) -> float:
        if reference is None:
            return self.median
        x, (low, high) = self.x, self.x.shown(self.grid(size=2))
        if len(found := self.near_data(reference)) != 1:
            raise FormulaValidError(f"reference must be one value of {x.label}.")
        if x.log_unit and not isinstance(reference, Mapping) and low <= found[0] <= high:
            raise FormulaValidError(
                f"The reference {found[0]:g} could be {x.name} or its logarithm. Write "
                f'{{"{x.name}": {found[0]:g}}} or {{"{x.label}": {found[0]:g}}}.'
            )
        return float(found[0])

    def against(self, reference: float | None) -> Self:
        """A copy for a report, which shares all that has been worked out."""
        other = copy.copy(self)
        other.reference = reference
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
