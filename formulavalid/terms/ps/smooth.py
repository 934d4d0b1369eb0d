"""ps(x) and ps(x, by=g): a penalised curve, or one for each level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulavalid import limits
from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.design.blocks import Block, Parameters, Penalty
from formulavalid.design.margin import Margin
from formulavalid.design.term import Term
from formulavalid.errors import whole_number
from formulavalid.families.link import Link
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares
from formulavalid.numerics.splines import continuation, differences
from formulavalid.terms.ps.shapes import Shape


@dataclass(frozen=True, eq=False)
class Spline(Term):
    """A penalised term with a basis in each direction."""

    variables: tuple[Number, ...]
    margins: tuple[Margin, ...]

    @property
    def axes(self) -> tuple[Number, ...]:
        return self.variables

    @property
    def size(self) -> int:
        """The number of basis functions."""
        return int(np.prod([margin.k for margin in self.margins]))

    def data_range(
        self, x: Number, training: Points, points: Points
    ) -> tuple[Array | float, Array | float]:
        cyclic = self.margins[self.variables.index(x)].cyclic
        return (-np.inf, np.inf) if cyclic else super().data_range(x, training, points)

    @property
    def features(self) -> frozenset[str]:
        return frozenset(variable.key for variable in self.inputs)

    @property
    def forecast_axes(self) -> tuple[Number, ...]:
        pairs = zip(self.variables, self.margins, strict=True)
        return tuple(x for x, margin in pairs if margin.basis == "bspline")

    def with_order(self, key: str, order: int) -> Spline:
        margins, i = list(self.margins), [x.key for x in self.variables].index(key)
        order = whole_number("order", order, 1, min(limits.PENALTY_ORDER, margins[i].k - 1))
        margins[i] = replace(margins[i], order=order)
        return self.with_margins(margins)

    def with_margins(self, margins: Sequence[Margin]) -> Spline:
        return replace(self, margins=tuple(margins))

    def continued(
        self, points: Points, lam: Sequence[float], derivative: int = 0
    ) -> tuple[Block, Block | None]:
        """The columns, and past the data those of the new coefficients' independent parts."""
        raise NotImplementedError

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        block, future = self.continued(points, lam)
        return block if future is None else replace(block, unseen=row_squares(future.to_array()))


@dataclass(frozen=True, eq=False)
class Smooth(Spline):
    """With `by`, the levels after the first carry their `own_means` unless another term does."""

    by: Factor | None = None
    shared: bool = False
    own_means: bool = False
    shape: Shape | None = None

    @property
    def x(self) -> Number:
        return self.variables[0]

    @property
    def margin(self) -> Margin:
        return self.margins[0]

    @property
    def levels(self) -> int:
        return 1 if self.by is None else len(self.by.levels)

    @property
    def size(self) -> int:
        return self.margin.k * self.levels

    @property
    def inputs(self) -> tuple[Number | Factor, ...]:
        return self.axes if self.by is None else (self.x, self.by)

    def data_range(
        self, x: Number, training: Points, points: Points
    ) -> tuple[Array | float, Array | float]:
        if self.by is None or self.margin.cyclic:
            return super().data_range(x, training, points)
        own = [training[x.key][training[self.by.key] == g] for g in range(self.levels)]
        low, high = np.array([(values.min(), values.max()) for values in own])[
            points[self.by.key]
        ].T
        return low, high

    @cached_property
    def layout(self) -> tuple[Array, Array]:
        """For each column: its level, and its place in the margin's basis."""
        level, place = np.divmod(np.arange(self.size), self.margin.k)
        kept = (place > 0) | ((level > 0) & self.own_means)
        return level[kept], place[kept]

    def _name(self, level: int) -> str:
        return "" if self.by is None else f"{self.by.label}={self.by.levels[level]}"

    @cached_property
    def penalties(self) -> list[Penalty]:
        level, place = self.layout
        penalised = (place >= self.margin.mixed.fixed).astype(float)
        if self.by is None or self.shared:
            return [Penalty(self.label, penalised, self.margin.lam)]
        return [
            Penalty(f"{self.label}[{self._name(g)}]", penalised * (level == g), self.margin.lam)
            for g in range(self.levels)
        ]

    def _by_level(self, vectors: Array) -> Array:
        level, place = self.layout
        return np.kron(np.eye(self.levels), vectors)[:, level * self.margin.k + place]

    def continued(
        self, points: Points, lam: Sequence[float], derivative: int = 0
    ) -> tuple[Block, Block | None]:
        rows, known = self.margin.rows(points[self.x.key], derivative)
        if self.by is not None:
            rows = rows.by_level(points[self.by.key], self.levels)
        if known.all():
            return Block(rows, self._by_level(self.margin.standardised)), None
        mean, spread = continuation(self.margin.root_penalty(len(known)), known)
        deviations = np.broadcast_to(np.maximum(lam, 1e-12) ** -0.5, self.levels)
        future = Block(rows, np.kron(np.diag(deviations), spread))
        return Block(rows, self._by_level(mean @ self.margin.standardised)), future

    @property
    def is_constrained(self) -> bool:
        return self.shape is not None

    def constraints(self, link: Link) -> Array:
        """Rows whose products with the coefficients may not be negative. On equally spaced knots, a
        spline has the signs of its B-spline coefficients' differences."""
        assert self.shape is not None
        steps = self.shape.under(link).sign * differences(self.margin.k, self.shape.order)
        return self._by_level(steps @ self.margin.standardised)

    def each_level(self, block: Block, points: Points) -> Block:
        """A copy of the columns for each level."""
        if self.by is None:
            return block
        transform = (
            None if block.transform is None else np.kron(np.eye(self.levels), block.transform)
        )
        return Block(block.rows.by_level(points[self.by.key], self.levels), transform)

    def parameters(self) -> Parameters:
        level, place = self.layout
        fixed = np.flatnonzero(place < self.margin.mixed.fixed)
        parts = [({0: "", 1: "linear"}.get(place[j], f"degree {place[j]}"), j) for j in fixed]
        names = [", ".join(filter(None, [part, self._name(level[j])])) for part, j in parts]
        scale = np.where(place[fixed] == 1, self.margin.linear_slope, 1.0)
        matrix = np.eye(len(place))[fixed]
        return Parameters([f"{self.label}[{name}]" for name in names], matrix, scale=scale)
