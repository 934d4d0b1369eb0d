"""What is to be fitted, and the fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.design.blocks import Block
from formulavalid.design.matrix import penalty_spans
from formulavalid.design.ordinary import Ordinary
from formulavalid.design.term import Term
from formulavalid.families.base import Family
from formulavalid.families.gaussian import LEAST_SQUARES
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import rounding_floor
from formulavalid.terms.pwl.term import BrokenLine

Kind = TypeVar("Kind", bound=Term)


@dataclass(frozen=True, eq=False)
class Problem:
    """`terms[0]` holds the ordinary terms. The dispersion is kept within `scale_bounds`.

    A binomial `y` is a proportion, and its `trials` are a factor of the `weights`.
    """

    y: Array
    weights: Array
    terms: tuple[Term, ...]
    points: Points
    family: Family = LEAST_SQUARES
    offset: Array | float = 0.0
    scale_bounds: tuple[float, float] = (0.0, np.inf)
    clusters: Array | None = None
    reml: bool = True
    trials: Array | float = 1.0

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


@dataclass(frozen=True, eq=False)
class Fit:
    """`solution` solves the last working linear model. `cache` holds what is derived on demand."""

    problem: Problem
    solution: Solution
    converged: bool = True
    cache: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def mean(self) -> Array:
        return self.problem.family.link.mean(self.solution.predictor + self.problem.offset)

    @cached_property
    def deviance(self) -> float:
        if self.problem.family.is_linear:
            return self.solution.rss
        return self.problem.family.deviance(self.problem.y, self.mean, self.problem.weights)

    @property
    def pearson(self) -> Array:
        problem = self.problem
        variance = np.maximum(problem.family.variance(self.mean), 1e-300)
        return np.asarray((problem.y - self.mean) * np.sqrt(problem.weights / variance))

    @property
    def edf(self) -> float:
        """Degrees of freedom used, an estimated break among them."""
        lines = self.problem.each(BrokenLine)
        return self.solution.edf + sum(len(line.breaks) for line in lines if line.estimated)

    @property
    def df_resid(self) -> float:
        return max(len(self.problem.y) - self.edf, 0.0)

    @property
    def is_saturated(self) -> bool:
        """Whether less than one residual is left, too little to tell the errors' size."""
        return self.df_resid < 1 - 1e-6

    @cached_property
    def scale(self) -> float:
        low, high = self.problem.scale_bounds
        if low == high:
            return low
        # The two estimates agree at the REML optimum, but a given λ's penalty is not noise.
        given = any(p.lam is not None for term in self.problem.terms for p in term.penalties)
        if self.is_saturated:
            return np.nan
        if self.solution.mixed is not None and not given:
            return self.solution.mixed.scale
        return max(self.solution.rss / self.df_resid, low)

    @cached_property
    def floor(self) -> float:
        """The residual sum of squares that is mere rounding error."""
        floor = rounding_floor(self.solution.y, self.solution.weights)
        spread = self.solution.y.var() * self.solution.weights.sum()
        for x in (self.problem.points[x.key] for term in self.problem.terms for x in term.axes):
            # Far from its origin, x is itself rounded, and that passes into y.
            floor += spread * (1e-15 * abs(x[0]) / np.ptp(x)) ** 2
        return float(floor)

    @property
    def is_exact(self) -> bool:
        return self.solution.rss <= self.floor

    def beyond_rounding(self, contrasts: Array) -> Array:
        """Combinations of the coefficients, with any that is only rounding error set to zero."""
        contrasts = contrasts[:, : len(self.solution.coef)]
        noise = np.linalg.norm(contrasts @ self.solution.root, axis=1) * np.sqrt(self.floor)
        estimates = contrasts @ self.solution.coef
        return np.where(np.abs(estimates) <= noise, 0.0, estimates)

    def _position(self, term: Term) -> int:
        return [own.label for own in self.problem.terms].index(term.label)

    def span(self, term: Term) -> slice:
        """A term's columns."""
        return self.solution.design.spans[self._position(term)]

    def block(self, term: Term) -> Block:
        return self.solution.design.blocks[self._position(term)]

    def lam(self, term: Term) -> Array:
        return self.solution.lam[penalty_spans(self.problem.terms)[self._position(term)]]
