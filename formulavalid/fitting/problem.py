"""What is to be fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.design.ordinary import Ordinary
from formulavalid.design.term import Term
from formulavalid.families.base import Family
from formulavalid.fitting.noise import PLAIN, Noise
from formulavalid.numerics.arrays import Array

Kind = TypeVar("Kind", bound=Term)


@dataclass(frozen=True, eq=False)
class Problem:
    """`terms[0]` holds the ordinary terms. The dispersion is kept within `scale_bounds`.

    A binomial `y` is a proportion, and its `trials` are a factor of the `weights`. A mixed model
    is fitted by generalised least squares under `noise`.
    """

    y: Array
    weights: Array
    terms: tuple[Term, ...]
    points: Points
    family: Family
    offset: Array | float = 0.0
    scale_bounds: tuple[float, float] = (0.0, np.inf)
    clusters: Array | None = None
    reml: bool = True
    trials: Array | float = 1.0
    noise: Noise = PLAIN

    @property
    def ordinary(self) -> Ordinary:
        assert isinstance(self.terms[0], Ordinary)
        return self.terms[0]

    @property
    def is_mixed(self) -> bool:
        return any(term.is_random or term.penalties for term in self.terms)

    @property
    def is_least_squares(self) -> bool:
        return self.family.is_linear and not self.is_mixed

    @property
    def scale_is_known(self) -> bool:
        return self.scale_bounds[0] == self.scale_bounds[1]

    def loglike(self, mean: Array, scale: float) -> float:
        return self.family.loglike(self.y, mean, self.weights, self.trials, scale)

    def each(self, kind: type[Kind]) -> Iterator[Kind]:
        return (term for term in self.terms if isinstance(term, kind))

    def named(self, term: Kind) -> Kind:
        """This problem's version of a term."""
        return next(own for own in self.each(type(term)) if own.label == term.label)

    def replacing(self, *terms: Term) -> "Problem":
        new = {term.label: term for term in terms}
        return replace(self, terms=tuple(new.get(term.label, term) for term in self.terms))
