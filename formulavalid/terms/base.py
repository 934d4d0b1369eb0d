"""What every term gives the fitting code: columns, penalties and named parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np

from formulavalid.arrays import Array
from formulavalid.errors import FormulaValidError
from formulavalid.formula.covariates import Covariates
from formulavalid.formula.scope import Scope
from formulavalid.formula.variables import Factor, Number, Points
from formulavalid.numerics.rows import Rows


@dataclass(frozen=True)
class Block:
    """A term's columns at some points: ``rows @ transform``.

    `unseen` (n) is variance, in units of σ², that the fit's coefficients do not carry: that of a
    new subject, or of a curve past the data. `averaged` (n) is that of subjects left unnamed.
    """

    rows: Rows
    transform: Array | None = None
    unseen: Array | float = 0.0
    averaged: Array | float = 0.0

    @classmethod
    def dense(cls, values: Array) -> "Block":
        return cls(Rows.dense(values))

    @property
    def width(self) -> int:
        return self.rows.width if self.transform is None else int(self.transform.shape[1])

    def raw(self, coefs: Array) -> Array:
        return coefs if self.transform is None else self.transform @ coefs

    def dot(self, coefs: Array) -> Array:
        return self.rows.dot(self.raw(coefs))

    def combined(self, coefs: Array) -> "Block":
        """The block whose columns are these combinations of this one's."""
        return Block(self.rows, self.raw(coefs))

    def take(self, rows: Array | slice) -> "Block":
        return Block(self.rows.take(rows), self.transform)

    def to_array(self) -> Array:
        if self.transform is None and self.rows.is_dense:
            return self.rows.values
        return self.dot(np.eye(self.width))

    def cross(self, other: "Block", weights: Array) -> Array:
        product = self.rows.cross(other.rows, weights)
        product = product if self.transform is None else self.transform.T @ product
        return product if other.transform is None else product @ other.transform


@dataclass(frozen=True)
class SubjectBlock:
    """Columns (n, q) of which each subject has its own copy.

    The first `correlated` columns have a free covariance, and the rest share one variance.
    """

    codes: Array
    levels: int
    values: Array
    correlated: int

    @property
    def rows(self) -> Rows:
        known = self.codes >= 0
        values = self.values if known.all() else self.values * known[:, None]
        return Rows.dense(values).by_level(np.maximum(self.codes, 0), self.levels)


@dataclass(frozen=True)
class Penalty:
    """λ Σ diagonal·coef² over a term's coefficients. `lam` is None where it is estimated."""

    name: str
    diagonal: Array
    lam: float | None = None


@dataclass(frozen=True)
class Parameters:
    """The reported parameters, ``scale * (matrix @ coefs)``, and what the term's coefficients
    add to the model's constant, ``constant @ coefs``."""

    names: list[str]
    matrix: Array
    constant: Array | float = 0.0
    scale: Array | float = 1.0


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
