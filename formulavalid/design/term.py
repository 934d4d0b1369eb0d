"""What every term gives the fitting code: columns, penalties and named parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.design.blocks import Block, Parameters, Penalty
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Term:
    """A piece of the model. Terms are immutable; a fit replaces those that it refines."""

    label: str
    # Random terms describe subjects, not the population's curve.
    is_random: ClassVar[bool] = False
    # It is fitted as a term, but reported within the one whose `parts` it is among.
    is_part: ClassVar[bool] = False
    # It has no version through the origin.
    needs_constant: ClassVar[bool] = True

    @property
    def parts(self) -> tuple[Term, ...]:
        """Further terms that come with this one, as they were built."""
        return ()

    @property
    def axes(self) -> tuple[Number, ...]:
        """The variables along which the term has a shape."""
        return ()

    @property
    def inputs(self) -> tuple[Number | Factor, ...]:
        return self.axes

    def data_range(
        self, x: Number, training: Points, points: Points
    ) -> tuple[Array | float, Array | float]:
        """Between which values of `x` the term is not extrapolated, at each of `points`."""
        return training[x.key].min(), training[x.key].max()

    @property
    def penalties(self) -> list[Penalty]:
        return []

    @property
    def roughness(self) -> Array:
        """The penalties' diagonals added up; zero for an unpenalised column."""
        return np.asarray(np.sum([penalty.diagonal for penalty in self.penalties], axis=0))

    @property
    def size(self) -> int:
        """How many penalised coefficients the term brings, known before its columns are made."""
        return 0

    @property
    def searched(self) -> int:
        """How many non-linear parameters, such as breaks, were estimated."""
        return 0

    @property
    def is_selected(self) -> bool:
        """Whether the data choose how many such parameters it has, which may be none."""
        return False

    @property
    def features(self) -> frozenset[str]:
        """What a penalised or random term varies with. It contains any that has fewer."""
        return frozenset()

    @property
    def forecast_axes(self) -> tuple[Number, ...]:
        """The variables along which the order of a penalty sets the course past the data."""
        return ()

    @property
    def is_constrained(self) -> bool:
        """Whether its coefficients are held to inequalities."""
        return False

    def with_order(self, key: str, order: int) -> Term:
        """With another order of the penalty along the one of `forecast_axes` that has this key."""
        raise NotImplementedError

    def fixed_columns(self, points: Points) -> Array:
        """The columns that are free however the term is fitted."""
        block = self.block(points)
        if not self.penalties:
            return block.to_array()
        return block.dot(np.eye(block.width)[:, self.roughness == 0])

    def standardised(self, block: Block) -> Block:
        """The penalised columns of its `block`, scaled so that their coefficients are alike."""
        total = self.roughness
        return block.combined(np.eye(len(total))[:, total > 0] / np.sqrt(total[total > 0]))

    def penalised_columns(self, points: Points) -> Array:
        block = self.block(points)
        return block.dot(np.eye(block.width)[:, self.roughness > 0])

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        """The columns at `points`. `lam` is needed only past the training data."""
        raise NotImplementedError

    def parameters(self) -> Parameters:
        return Parameters([], np.empty((0, 0)))

    def tangents(self, points: Points) -> Array | None:
        """Derivatives of the fit in the term's non-linear parameters, up to a factor."""
        return None

    @property
    def searched_effects(self) -> Array:
        """(searched, columns): the combination of its coefficients without which each non-linear
        parameter means nothing. It is the factor of that parameter's tangent."""
        raise NotImplementedError

    def owner(self, column: int) -> str:
        """What to call one of the columns in a message."""
        return self.label


@dataclass(frozen=True, eq=False)
class Columns(Term):
    """Given columns, for a model that serves a test and never predicts."""

    columns: Block

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        return self.columns
