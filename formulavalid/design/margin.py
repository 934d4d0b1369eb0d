"""One direction of a P-spline: its options, knots and mixed-model basis."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from formulavalid import limits
from formulavalid.design.blocks import Block
from formulavalid.errors import FormulaValidError, one_of, whole_number
from formulavalid.numerics import splines
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import distinct_count
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.splines import Knots, MixedBasis

_BASES = {
    "bspline": splines.bspline_basis,
    "truncated": splines.bspline_basis,
    "radial": splines.radial_basis,
    "cyclic": splines.cyclic_basis,
}
# Ruppert's (2002) rule: a quarter of the distinct x, up to about this many.
LARGEST_DEFAULT = 40
# Counted from 0: days of the week, months, hours, weeks, minutes, hours of the week, degrees, days.
_LAST_IN_CYCLE = (6, 11, 23, 51, 59, 167, 359, 364)
_FARTHEST = 1_000  # Knot intervals past the data.


@dataclass(frozen=True)
class Margin:
    """`k` basis functions on [`low`, `high`]; `adjustable` if the user left k open."""

    low: float
    high: float
    k: int
    degree: int
    order: int
    basis: str
    lam: float | None
    adjustable: bool

    @classmethod
    def learn(
        cls,
        label: str,
        x: Array,
        most: int,
        k: object = None,
        degree: object = 3,
        order: object = 2,
        basis: object = "bspline",
        lam: object = None,
        period: object = None,
    ) -> Margin:
        """From a term's options. The default k is a quarter of the distinct x, up to `most`."""
        basis = one_of(f"basis in {label}", basis, _BASES)
        degree = whole_number(f"degree in {label}", degree, 0, limits.SPLINE_DEGREE)
        order = whole_number(f"order in {label}", order, 1, limits.PENALTY_ORDER)
        if basis == "truncated":
            order = degree + 1
        if basis == "radial":
            if degree % 2 == 0:
                raise FormulaValidError(f"In {label}, a radial basis needs an odd degree.")
            order = (degree + 1) // 2
        given = float(lam) if isinstance(lam, Real) and float(lam) >= 0 else None
        if lam is not None and given is None:
            raise FormulaValidError(f"lam in {label} must be a number from 0 up, not {lam!r}.")
        if period is not None and basis != "cyclic":
            raise FormulaValidError(f"In {label}, period goes with basis='cyclic'.")
        smallest = max(degree, order) + 1
        distinct = distinct_count(x, 4 * most)
        if distinct <= max(order, 2):
            raise FormulaValidError(
                f"{label} needs at least {max(order, 2) + 1} distinct values of x, but there are "
                f"{distinct}. Use a straight line or a factor instead."
            )
        size = max(min(distinct // 4, most), 5, smallest + 1) if k is None else k
        size = whole_number(f"k in {label}", size, smallest, limits.BASIS_SIZE)
        low, high = _span(label, x, basis, period)
        return cls(low, high, size, degree, order, basis, given, k is None)

    @property
    def cyclic(self) -> bool:
        return self.basis == "cyclic"

    @cached_property
    def knots(self) -> Knots:
        intervals = self.k - {"cyclic": 0, "radial": 1}.get(self.basis, self.degree)
        return Knots.spanning(self.low, self.high, intervals, self.degree)

    @cached_property
    def mixed(self) -> MixedBasis:
        return _BASES[self.basis](self.knots.intervals, self.degree, self.order)

    @cached_property
    def standardised(self) -> Array:
        """B @ this = [X Z], with X's columns of unit size."""
        vectors = self.mixed.standardised
        vectors[:, : self.mixed.fixed] *= np.sqrt(len(vectors))
        return vectors

    @property
    def linear_slope(self) -> float:
        """The slope in x of the standardised linear column."""
        return float(self.standardised[1, 1] - self.standardised[0, 1]) / self.knots.spacing

    def resized(self, k: int) -> Margin:
        return replace(self, k=k)

    def rows(self, x: Array, derivative: int = 0) -> tuple[Rows, Array]:
        """The B-splines at `x`, on knots extended to reach it; and which of them were fitted."""
        if self.cyclic:
            x = self.low + (x - self.low) % (self.high - self.low)
        left, right = (0, 0) if self.cyclic else self.knots.missing(x)
        if left + right > _FARTHEST:
            raise FormulaValidError(
                f"x from {x.min():g} to {x.max():g} is too far outside the data, which lie between "
                f"{self.low:g} and {self.high:g}: the limit is {_FARTHEST:,} knot intervals."
            )
        known = np.repeat([False, True, False], [left, self.knots.size, right])
        return self.knots.extended(left, right).rows(x, derivative), known

    def penalised_basis(self, x: Array) -> Block:
        """Z, at x within the data."""
        return Block(self.rows(x)[0], self.standardised[:, self.mixed.fixed :])

    def root_penalty(self, size: int) -> Array:
        """D on `size` coefficients, for continuing the curve."""
        return splines.differences(size, self.order)


def _span(label: str, x: Array, basis: str, period: object) -> tuple[float, float]:
    low, high = float(x.min()), float(x.max())
    if basis != "cyclic":
        return low - (high - low) / 1000, high + (high - low) / 1000
    if period is not None:
        if not (isinstance(period, Real) and 0 < float(period) < np.inf):
            raise FormulaValidError(f"period in {label} must be a positive number, not {period!r}.")
        return low, low + float(period)
    # Months 1 to 12 have a period of 12, not 11. Hours 0 to 24 name midnight twice.
    counted = (low == 1 or (low == 0 and high in _LAST_IN_CYCLE)) and np.all(x % 1 == 0)
    return low, high + 1 if counted else high
