"""pwl(x): a continuous broken line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from formulavalid import limits
from formulavalid.data.formula.variables import Number, Points, Positions
from formulavalid.design.blocks import Block, Parameters
from formulavalid.design.context import Context
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, listing, one_of, whole_number
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.terms.pwl.axis import BreakAxis

_AUTO_BREAKS = 5


def segment_columns(x: Array, breaks: Array, flat: str | None, centre: float = 0.0) -> Array:
    """How far x has travelled along each sloped segment, so that coefficients are slopes."""
    edges = [-np.inf, *breaks, np.inf]
    segments = range(flat == "left", len(breaks) + (flat != "right"))
    columns = np.empty((len(x), len(segments)), order="F")
    for column, j in zip(columns.T, segments, strict=True):
        np.clip(x, edges[j], edges[j + 1], out=column)
        column -= edges[max(j, 1)] if len(breaks) else centre
    return columns


@dataclass(frozen=True, eq=False)
class BrokenLine(Term):
    """`count` breaks, at `breaks` once they are `known` or found.

    `most` is the largest count to consider where the data choose it, and None otherwise;
    `selection` then holds the steps of that choice.
    """

    x: Number
    axis: BreakAxis
    count: int
    flat: str | None
    known: bool = False
    most: int | None = None
    breaks: Array = field(default_factory=lambda: np.empty(0))
    certified: bool = True
    selection: pd.DataFrame | None = None

    @property
    def axes(self) -> tuple[Number, ...]:
        return (self.x,)

    @property
    def unplaced(self) -> bool:
        return len(self.breaks) < self.count

    @property
    def estimated(self) -> bool:
        return self.count > 0 and not self.known

    @property
    def searched(self) -> int:
        return len(self.breaks) if self.estimated else 0

    def fixed_columns(self, points: Points) -> Array:
        return (self.with_count(1) if self.estimated else self).block(points).to_array()

    @property
    def straight_column(self) -> Array:
        """(n, 1): x itself, about the origin."""
        return segment_columns(self.axis.x, np.empty(0), None, self.origin)

    @property
    def sloped(self) -> range:
        """The segments that have a slope."""
        return range(self.flat == "left", len(self.breaks) + (self.flat != "right"))

    @property
    def origin(self) -> float:
        """Where the columns are all zero."""
        return float(self.breaks[0] if len(self.breaks) else self.axis.x[0])

    def with_count(self, count: int) -> "BrokenLine":
        return replace(
            self, count=count, breaks=np.empty(0), known=False, most=None, selection=None
        )

    def placed(self, breaks: Array, certified: bool = False) -> "BrokenLine":
        return replace(self, breaks=np.sort(breaks), certified=certified)

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        return Block.dense(segment_columns(points[self.x.key], self.breaks, self.flat, self.origin))

    def tangents(self, points: Points) -> Array | None:
        if self.known or not len(self.breaks):
            return None
        return np.asarray(points[self.x.key][:, None] > self.breaks, float)

    def parameters(self) -> Parameters:
        names = [f"{self.label}[slope {j + 1}]" for j in self.sloped]
        constant = np.array([-self.origin * (j == 0) for j in self.sloped])
        return Parameters(names, np.eye(len(names)), constant)


def check_positions(label: str, at: Array, x: Array) -> Array:
    """Known breaks in order, if they are distinct and inside the data."""
    whole_number(f"The number of breaks in {label}", len(at), 1, limits.BREAKS)
    breaks = np.unique(at)
    if len(breaks) < len(at):
        raise FormulaValidError(f"{label} names the same break twice.")
    if (outside := ~((x.min() < breaks) & (breaks < x.max()))).any():
        raise FormulaValidError(
            f"{label} has a break outside the data: {listing(breaks[outside])} is not between "
            f"{x.min():g} and {x.max():g}."
        )
    return breaks


def build_broken_line(
    context: Context,
    label: str,
    x: str,
    breaks: object = 1,
    at: Positions | None = None,
    flat: object = None,
    min_size: object = None,
    grid: object = None,
    max_breaks: object = None,
) -> Term:
    flat = one_of(f"flat in {label}", flat, (None, "left", "right"))
    grid = one_of(f"grid in {label}", grid, (None, "midpoints", "observed"))
    automatic = isinstance(breaks, str) and breaks == "auto"
    if max_breaks is not None and not automatic:
        raise FormulaValidError(f"In {label}, max_breaks goes with breaks='auto'.")
    if automatic:
        breaks = _AUTO_BREAKS if max_breaks is None else max_breaks
    count = whole_number(f"The number of breaks in {label}", breaks, 0, limits.BREAKS)
    variable, values = context.number(x)
    if min_size is None:
        min_size = min(max(math.ceil(len(values) / 20), 3), 30)
    axis = BreakAxis(values, whole_number(f"min_size in {label}", min_size, 1, 10**9), grid)
    if at is not None:
        known = check_positions(label, variable.from_user(at), values)
        if automatic or count not in (1, len(known)):
            raise FormulaValidError(f"In {label}, give either breaks or at, not both.")
        return BrokenLine(label, variable, axis, len(known), flat, known=True, breaks=known)
    # Each break costs two degrees of freedom, and one must be left.
    capacity = min(len(axis.packed(count)), max((len(values) - 3) // 2, 0))
    if automatic:
        return BrokenLine(label, variable, axis, 0, flat, most=capacity)
    if capacity < count:
        raise FormulaValidError(
            f"{label} asks for {formats.plural(count, 'break')}, but the data can hold at most "
            f"{capacity}: {variable.label} has {len(values):,} rows and {len(axis.distinct):,} "
            f"distinct values, and each segment needs {axis.min_size} rows (min_size) and two "
            "distinct values."
        )
    return BrokenLine(label, variable, axis, count, flat)
