"""A broken line: continuous, or with a jump at each break."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from formulavalid.data.formula.variables import Number, Points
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
    `trials` then holds the counts that were fitted, from none upwards.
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
    has_jumps: ClassVar[bool] = False
    has_slopes: ClassVar[bool] = True
    noun: ClassVar[str] = "break"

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
        return f"{shape} in {self.x.label}"

    def place(self, at: float) -> str:
        return formats.position(self.x.to_user(at), float(np.ptp(self.axis.x)))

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


@dataclass(frozen=True, eq=False)
class JumpingLine(BrokenLine):
    """The level changes at each break too. The coefficients are the slopes, and then the jumps."""

    has_jumps: ClassVar[bool] = True

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        x = points[self.x.key]
        slopes = [segment_columns(x, self.breaks, None, self.origin)] if self.has_slopes else []
        return Block.dense(np.hstack([*slopes, step_columns(x, self.breaks)]))

    def tangents(self, points: Points) -> Array | None:
        """None: a jump's place is found at the rate 1/n, and so costs the coefficients nothing."""
        return None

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
