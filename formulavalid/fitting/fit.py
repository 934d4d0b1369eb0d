"""A solved problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import penalty_spans
from formulavalid.design.term import Term
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import rounding_floor


@dataclass(frozen=True, eq=False)
class Fit:
    """`solution` solves the last working linear model."""

    problem: Problem
    solution: Solution
    converged: bool = True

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
        return self.solution.edf + sum(term.searched for term in self.problem.terms)

    @property
    def df_resid(self) -> float:
        return max(len(self.problem.y) - self.edf, 0.0)

    @property
    def dof(self) -> float:
        """The degrees of freedom of `scale`."""
        return np.inf if self.problem.scale_is_known else self.df_resid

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
        solution = self.solution
        resid = solution.noise.whiten(solution.resid[:, None], solution.weights) if given else None
        rss = solution.rss if resid is None else float(np.sum(resid**2))
        return max(rss / self.df_resid, low)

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
