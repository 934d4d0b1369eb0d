"""What every term gives the fitting code: columns, penalties and named parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np

from formulavalid.data.formula.covariates import Covariates
from formulavalid.data.formula.scope import Scope
from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.design.blocks import Block, Parameters, Penalty
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


class Readable(Protocol):
    """Anything that can be read again from new rows."""

    @property
    def key(self) -> str: ...

    @property
    def codes(self) -> list[str]:
        """The formula code that it evaluates."""

    def read(self, scope: Scope) -> Array: ...


@dataclass
class Context:
    """The training rows as the terms learn from them."""

    scope: Scope
    weights: Array
    covariates: Covariates
    points: Points = field(default_factory=dict)
    variables: dict[str, Readable] = field(default_factory=dict)
    with_means: set[str] = field(default_factory=set)

    def keep(self, variable: Readable, values: Array) -> None:
        self.points[variable.key], self.variables[variable.key] = values, variable

    def number(self, code: str) -> tuple[Number, Array]:
        variable, values = Number.learn(code, self.scope)
        if len(values) > 1 and values.min() == values.max():
            raise FormulaValidError(
                f"{variable.label!r} is constant in the rows used, so it has no slope or shape."
            )
        self.keep(variable, values)
        return variable, values

    def factor(self, code: str, open_ended: bool = False) -> tuple[Factor, Array]:
        variable, codes = Factor.learn(code, self.scope, open_ended)
        self.keep(variable, codes)
        return variable, codes

    def claim_means(self, factor: Factor) -> bool:
        """Whether a term must give each level its mean, since no earlier one does."""
        taken = factor.key in self.with_means or self.covariates.has_means_of(factor, self.scope)
        self.with_means.add(factor.key)
        return not taken


@dataclass(frozen=True, eq=False)
class Term:
    """A piece of the model. Terms are immutable; a fit replaces those that it refines."""

    label: str
    # Random terms describe subjects, not the population's curve.
    is_random: ClassVar[bool] = False

    @property
    def axes(self) -> tuple[Number, ...]:
        """The variables along which the term has a shape."""
        return ()

    @property
    def inputs(self) -> tuple[Number | Factor, ...]:
        return self.axes

    def data_range(self, x: Number, training: Points, points: Points) -> tuple[Any, Any]:
        """Between which values of `x` the term is not extrapolated, at each of `points`."""
        return training[x.key].min(), training[x.key].max()

    @property
    def penalties(self) -> list[Penalty]:
        return []

    @property
    def roughness(self) -> Array:
        """The penalties' diagonals added up; zero for an unpenalised column."""
        return np.asarray(np.sum([penalty.diagonal for penalty in self.penalties], axis=0))

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        """The columns at `points`. `lam` is needed only past the training data."""
        raise NotImplementedError

    def parameters(self) -> Parameters:
        return Parameters([], np.empty((0, 0)))

    def tangents(self, points: Points) -> Array | None:
        """Derivatives of the fit in the term's non-linear parameters, up to a factor."""
        return None

    def owner(self, column: int) -> str:
        """What to call one of the columns in a message."""
        return self.label
