"""A broken line: continuous, or with a jump at each break."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.design.blocks import Block, Parameters
from formulavalid.design.term import Term
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.terms.pwl.axis import BreakAxis


def segment_columns(x: Array, breaks: Array, flat: str | None, centre: float = 0.0) -> Array:
    """How far x has travelled along each sloped segment, so that coefficients are slopes."""
    edges = [-np.inf, *breaks, np.inf]
    segments = range(flat == "left", len(breaks) + (flat != "right"))
    columns = np.empty((len(x), len(segments)), order="F")
    for column, j in zip(columns.T, segments, strict=True):
        np.clip(x, edges[j], edges[j + 1], out=column)
        column -= edges[max(j, 1)] if len(breaks) else centre
    return columns


def step_columns(x: Array, breaks: Array) -> Array:
    """Their coefficients are the jumps."""
    return np.asarray(x[:, None] >= breaks, float)


@dataclass(frozen=True)
class Trial:
    """One count that "auto" fitted. It is rejected if its `test`, against up to `extra` more
    breaks, reaches the `threshold`."""

    deviance: float
    bic: float
    criterion: float
    test: TestResult = field(default_factory=lambda: TestResult(""))
    threshold: float = np.nan
    extra: int = 1


@dataclass(frozen=True, eq=False)
class BrokenLine(Term):
    """`count` breaks, at `breaks` once they are `known` or found.

    `most` is the largest count to consider where the data choose it, and None otherwise;
    `trials` then holds the counts that were fitted, from none upwards. A `LevelLine` is that of one
    `code` of the factor `by`.
    """

    x: Number
    axis: BreakAxis
    count: int
    flat: str | None
    known: bool = False
    most: int | None = None
    breaks: Array = field(default_factory=lambda: np.empty(0))
    certified: bool = True
    trials: tuple[Trial, ...] = ()
    by: Factor | None = None
    code: int = 0
    has_jumps: ClassVar[bool] = False
    has_slopes: ClassVar[bool] = True
    noun: ClassVar[str] = "break"
    needs_constant: ClassVar[bool] = False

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

    @property
    def is_selected(self) -> bool:
        return self.most is not None

    def fixed_columns(self, points: Points) -> Array:
        return (self.with_count(1) if self.estimated else self).block(points).to_array()

    @property
    def straight_column(self) -> Array:
        """(n, 1): x itself, about the origin."""
        return self.axis.among_all(segment_columns(self.axis.x, np.empty(0), None, self.origin))

    @property
    def sloped(self) -> range:
        """The segments that have a slope."""
        return range(self.flat == "left", len(self.breaks) + (self.flat != "right"))

    @property
    def origin(self) -> float:
        """Where the columns are all zero."""
        if self.axis.through_origin:
            return 0.0
        return float(self.breaks[0] if len(self.breaks) else self.axis.x[0])

    @property
    def deciding_trial(self) -> Trial | None:
        """That of one break fewer, if "auto" tested it."""
        trial = self.trials[max(self.count - 1, 0)] if self.trials else None
        return trial if trial and trial.test.null else None

    def with_count(self, count: int) -> Self:
        return replace(self, count=count, breaks=np.empty(0), known=False, most=None, trials=())

    def placed(self, breaks: Array, certified: bool = False) -> Self:
        return replace(self, breaks=np.sort(breaks), certified=certified)

    def without(self, j: int) -> Self:
        """With one break taken out, and the others where they are."""
        fewer = replace(self.with_count(self.count - 1), flat=self.flat if self.count > 1 else None)
        return fewer.placed(np.delete(self.breaks, j))

    def shape_words(self, count: int) -> str:
        """This kind of line with `count` breaks."""
        shape = f"a line with {formats.plural(count, 'break')}" if count else "a straight line"
        return f"{shape} in {self.x.label}{self.axis.origin_words}"

    def place(self, at: float) -> str:
        return formats.place(self.x, self.x.to_user(at), float(np.ptp(self.axis.x)))

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        columns = segment_columns(points[self.x.key], self.breaks, self.flat, self.origin)
        if self.axis.through_origin:
            columns -= segment_columns(np.zeros(1), self.breaks, self.flat)
        return Block.dense(columns)

    def tangents(self, points: Points) -> Array | None:
        if self.known or not len(self.breaks):
            return None
        return np.asarray(points[self.x.key][:, None] > self.breaks, float)

    @property
    def searched_effects(self) -> Array:
        return np.diff(np.eye(len(self.breaks) + 1)[:, self.sloped], axis=0)

    def free_columns(self, points: Points) -> Array:
        """Its columns, and the directions in which its breaks can move."""
        columns, tangents = self.block(points).to_array(), self.tangents(points)
        return columns if tangents is None else np.hstack([columns, tangents])

    def parameters(self) -> Parameters:
        names = [f"{self.label}[slope {j + 1}]" for j in self.sloped]
        constant = np.array([-self.origin * (j == 0) for j in self.sloped])
        return Parameters(names, np.eye(len(names)), constant)


@dataclass(frozen=True, eq=False)
class JumpingLine(BrokenLine):
    """The level changes at each break too. The coefficients are the slopes, and then the jumps."""

    has_jumps: ClassVar[bool] = True
    needs_constant: ClassVar[bool] = True

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        x = points[self.x.key]
        slopes = [segment_columns(x, self.breaks, None, self.origin)] if self.has_slopes else []
        return Block.dense(np.hstack([*slopes, step_columns(x, self.breaks)]))

    def tangents(self, points: Points) -> Array | None:
        """None: a jump's place is found at the rate 1/n, and so costs the coefficients nothing."""
        return None

    @property
    def searched_effects(self) -> Array:
        return np.eye(len(self.sloped) + len(self.breaks))[len(self.sloped) :]

    def parameters(self) -> Parameters:
        slopes, count = super().parameters(), len(self.breaks)
        names = [*slopes.names, *(f"{self.label}[jump {j + 1}]" for j in range(count))]
        return Parameters(names, np.eye(len(names)), np.append(slopes.constant, np.zeros(count)))


@dataclass(frozen=True, eq=False)
class Step(JumpingLine):
    """Every segment is level."""

    has_slopes: ClassVar[bool] = False
    noun: ClassVar[str] = "step"

    @property
    def straight_column(self) -> Array:
        return np.empty((len(self.axis.x), 0))

    @property
    def sloped(self) -> range:
        return range(0)

    def shape_words(self, count: int) -> str:
        shape = f"a level with {formats.plural(count, 'step')}" if count else "a constant level"
        return f"{shape} along {self.x.label}"


@dataclass(frozen=True, eq=False)
class LevelLine(BrokenLine):
    """Zero in the other levels. Its first segment passes through the origin, so that the level's
    own mean is its intercept."""

    is_part: ClassVar[bool] = True

    @property
    def inputs(self) -> tuple[Number | Factor, ...]:
        assert self.by is not None
        return self.x, self.by

    def _is_inside(self, points: Points) -> Array:
        return np.asarray(points[self.inputs[1].key] == self.code)[:, None]

    def data_range(
        self, x: Number, training: Points, points: Points
    ) -> tuple[Array | float, Array | float]:
        inside, (low, high) = self._is_inside(points)[:, 0], self.axis.sorted[[0, -1]]
        return np.where(inside, low, -np.inf), np.where(inside, high, np.inf)

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        columns = super().block(points).to_array() - super().parameters().constant
        return Block.dense(columns * self._is_inside(points))

    def tangents(self, points: Points) -> Array | None:
        found = super().tangents(points)
        return None if found is None else found * self._is_inside(points)

    def parameters(self) -> Parameters:
        return replace(super().parameters(), constant=0.0)


@dataclass(frozen=True, eq=False)
class LinesBy(Term):
    """A broken line for each level of `by`. Its own columns are the `own_means` of the levels after
    the first, unless another term holds those."""

    x: Number
    by: Factor
    own_means: bool
    lines: tuple[BrokenLine, ...]

    @property
    def axes(self) -> tuple[Number, ...]:
        return (self.x,)

    @property
    def inputs(self) -> tuple[Number | Factor, ...]:
        return self.x, self.by

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.lines

    @property
    def _codes(self) -> range:
        return range(1, len(self.lines) * self.own_means)

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        return Block.dense(np.asarray(points[self.by.key][:, None] == np.array(self._codes), float))

    def parameters(self) -> Parameters:
        names = [self.lines[code].label for code in self._codes]
        return Parameters(names, np.eye(len(names)))
