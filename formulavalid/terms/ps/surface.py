"""ps(x, z): a tensor-product surface with a penalty in each direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.design.blocks import Block, Parameters, Penalty
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.splines import continuation
from formulavalid.terms.ps.smooth import Spline

_LARGEST_EXTENSION = 6_000


@dataclass(frozen=True, eq=False)
class Surface(Spline):
    """In each margin's eigenvectors both penalties are diagonal. The constant is left out."""

    @cached_property
    def layout(self) -> tuple[Array, Array]:
        """For each column: its place in the first margin's basis, and in the second's."""
        return np.divmod(np.arange(1, self.size), self.margins[1].k)

    @property
    def additive(self) -> Array:
        """Mask of the columns that vary in one direction only."""
        return np.asarray((self.layout[0] == 0) | (self.layout[1] == 0))

    @cached_property
    def penalties(self) -> list[Penalty]:
        return [
            Penalty(f"{self.label}[{x.label}]", margin.mixed.penalty[place], margin.lam)
            for x, margin, place in zip(self.variables, self.margins, self.layout, strict=True)
        ]

    @cached_property
    def _transform(self) -> Array:
        return np.kron(self.margins[0].mixed.vectors, self.margins[1].mixed.vectors)[:, 1:]

    def continued(
        self, points: Points, lam: Sequence[float], derivative: int = 0
    ) -> tuple[Block, Block | None]:
        """A derivative is taken along the second direction."""
        first, first_known = self.margins[0].rows(points[self.variables[0].key])
        second, second_known = self.margins[1].rows(points[self.variables[1].key], derivative)
        rows, known = first.tensor(second), np.outer(first_known, second_known).ravel()
        if known.all():
            return Block(rows, self._transform), None
        if len(known) > _LARGEST_EXTENSION:
            raise FormulaValidError(
                f"These points are too far outside the data of {self.label}: they need "
                f"{len(known):,} coefficients, and the limit is {_LARGEST_EXTENSION:,}."
            )
        # An infinite λ acts as a very large one, which keeps the equations solvable.
        lowest = float(np.clip(min(lam), 1e-12, 1e20))
        roots = np.sqrt(np.clip(lam, lowest, 1e12 * lowest))
        root_penalty = np.vstack(
            [
                roots[0] * np.kron(self.margins[0].root_penalty(first.width), np.eye(second.width)),
                roots[1] * np.kron(np.eye(first.width), self.margins[1].root_penalty(second.width)),
            ]
        )
        mean, spread = continuation(root_penalty, known)
        return Block(rows, mean @ self._transform), Block(rows, spread)

    def parameters(self) -> Parameters:
        fixed = np.flatnonzero(self.roughness == 0)
        names, scale = [], np.ones(len(fixed))
        for i, j in enumerate(fixed):
            parts = []
            for x, margin, place in zip(self.variables, self.margins, self.layout, strict=True):
                scale[i] *= (margin.linear_slope if place[j] == 1 else 1) / margin.knots.size**0.5
                parts += [x.label + (f"^{place[j]}" if place[j] > 1 else "")] if place[j] else []
            names.append(f"{self.label}[{':'.join(parts)}]")
        return Parameters(names, np.eye(self.size - 1)[fixed], scale=scale)
