"""A term's columns and penalties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.numerics.arrays import Array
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
    def dense(cls, values: Array) -> Block:
        return cls(Rows.dense(values))

    @property
    def width(self) -> int:
        return self.rows.width if self.transform is None else int(self.transform.shape[1])

    def raw(self, coefs: Array) -> Array:
        return coefs if self.transform is None else self.transform @ coefs

    def dot(self, coefs: Array) -> Array:
        return self.rows.dot(self.raw(coefs))

    def combined(self, coefs: Array) -> Block:
        """The block whose columns are these combinations of this one's."""
        return Block(self.rows, self.raw(coefs))

    def take(self, rows: Array | slice) -> Block:
        return Block(self.rows.take(rows), self.transform)

    def to_array(self) -> Array:
        if self.transform is None and self.rows.is_dense:
            return self.rows.values
        return self.dot(np.eye(self.width))

    def against(self, values: Array) -> Array:
        """Products with dense columns."""
        products = self.rows.against(values)
        return products if self.transform is None else self.transform.T @ products

    def cross(self, other: Block, weights: Array) -> Array:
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

    @cached_property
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
