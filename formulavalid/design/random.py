"""What the mixed model needs to know of a term that describes subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.design.blocks import SubjectBlock
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


class Slope(NamedTuple):
    x: Number
    centre: float
    spread: float


@dataclass(frozen=True, eq=False)
class RandomTerm(Term):
    """The subjects of `group`, or its combinations with `within` that the data hold (`pairs`).

    Each of the `slopes` is on (x − centre)/spread. The model's largest random term is `absorbed`:
    it is eliminated subject by subject, and has no columns in the main design.
    """

    is_random: ClassVar[bool] = True
    needs_constant: ClassVar[bool] = False

    group: Factor
    within: Factor | None = None
    pairs: Array | None = None
    slopes: tuple[Slope, ...] = ()
    absorbed: bool = False

    @property
    def levels(self) -> pd.Index:
        if self.within is None or self.pairs is None:
            return self.group.levels.rename(self.group.label)
        outer, inner = np.divmod(self.pairs, len(self.group.levels))
        arrays = [self.within.levels[outer], self.group.levels[inner]]
        return pd.MultiIndex.from_arrays(arrays, names=[self.within.label, self.group.label])

    @cached_property
    def count(self) -> int:
        return len(self.levels)

    def codes(self, points: Points) -> Array:
        codes = points[self.group.key]
        if self.within is None or self.pairs is None:
            return codes
        outer = points[self.within.key]
        found = pd.Index(self.pairs).get_indexer(outer * len(self.group.levels) + codes)
        return np.where(np.minimum(codes, outer) < 0, np.minimum(codes, outer), found)

    @property
    def size(self) -> int:
        return 0 if self.absorbed else self.count

    @property
    def subject_size(self) -> int:
        """At most how many coefficients each subject has."""
        return 1 + len(self.slopes)

    @property
    def slope_labels(self) -> list[str]:
        return [own.x.label for own in self.slopes]

    @property
    def raw_columns(self) -> Array:
        """The constant and each slope's own x, as combinations of the standardised columns."""
        matrix = np.diag([1.0, *(own.spread for own in self.slopes)])
        matrix[0, 1:] = [own.centre for own in self.slopes]
        return matrix

    def subject_block(self, points: Points) -> SubjectBlock:
        raise NotImplementedError


def random_terms(terms: Sequence[Term]) -> list[RandomTerm]:
    return [term for term in terms if isinstance(term, RandomTerm)]


def absorbed_term(terms: Sequence[Term]) -> RandomTerm | None:
    return next((term for term in random_terms(terms) if term.absorbed), None)


def absorb_largest(terms: list[Term]) -> list[Term]:
    """Mark the random term that is to be eliminated subject by subject."""
    random = random_terms(terms)
    if not random:
        return terms
    largest = max(random, key=lambda term: (len(term.slopes), term.count))
    groupings = [(term.group.key, term.within and term.within.key) for term in random]
    for term, grouping in zip(random, groupings, strict=True):
        if term is largest:
            continue
        if groupings.count(grouping) > 1:
            raise FormulaValidError(
                f"{term.label} repeats the random intercept of another term on {term.group.label}. "
                "Keep one term; for several slopes, write slope=[a, b]."
            )
        if term.slopes:
            raise FormulaValidError(
                f"Only one random term can have slopes or curves, but both {term.label} and "
                f"{largest.label} do. Reduce one to a random intercept."
            )
    return [replace(largest, absorbed=True) if term is largest else term for term in terms]


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether each level of `inner` lies within one level of `outer`."""
    home = np.empty(inner.max() + 1, outer.dtype)
    home[inner] = outer
    return bool(np.all(home[inner] == outer))
