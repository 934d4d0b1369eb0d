"""A solved problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import penalty_spans
from formulavalid.design.term import Term
from formulavalid.families.rare import usual_squares
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.fitting.subject_posterior import SubjectPosterior
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import rounding_floor
from formulavalid.numerics.risk_sets import Baseline
from formulavalid.numerics.rows import Rows

_PLAINLY = 0.01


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
        return problem.family.standardised(problem.y, self.expected, problem.own_weights)

    @property
    def expected(self) -> Array:
        return self.problem.family.expected(self.mean, self.problem.weights)

    @cached_property
    def baseline(self) -> Baseline | None:
        problem = self.problem
        return problem.family.baseline(problem.weights, self.solution.predictor + problem.offset)

    @cached_property
    def rare_rates(self) -> Array | None:
        problem = self.problem
        if not problem.family.is_discrete:
            return None
        predictor = self.solution.predictor + problem.offset
        return problem.family.rare_rates(predictor, problem.own_weights)

    def score_totals(self, units: Array, columns: Array) -> Array:
        """(units, columns): the scores of each unit's rows."""
        indicators, solution = Rows.indicators(units, int(units.max()) + 1), self.solution
        if self.baseline is None:
            return indicators.cross(Rows.dense(columns), solution.weights * solution.resid)
        return indicators.cross(Rows.dense(self.baseline.scores(columns)), np.ones(len(units)))

    def subject_posterior(
        self, shift: Array | float = 0.0, change: Array | float = 0.0, scale: float | None = None
    ) -> SubjectPosterior:
        """With the predictor moved by `shift`, and the effects' covariance by `change`.
        `scale` replaces the dispersion."""
        solution, at = self.solution, self.solution.mixed
        assert (
            at is not None and solution.design.subject is not None and solution.effects is not None
        )
        predictor = solution.design.dot(solution.coef) + self.problem.offset + shift
        covariance = self.scale * at.variances.subject + change
        return SubjectPosterior(
            self.problem,
            solution.design.subject,
            predictor,
            covariance,
            scale or self.scale,
            solution.effects,
        )

    @property
    def edf(self) -> float:
        """Degrees of freedom used, an estimated break among them."""
        searched = sum(term.searched for term in self.problem.terms)
        return self.solution.edf + searched - self.problem.family.has_baseline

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
            return self.solution.mixed.scale / self.problem.design_effect
        solution = self.solution
        resid = solution.noise.whiten(solution.resid[:, None], solution.weights) if given else None
        rss = solution.rss if resid is None else float(np.sum(resid**2))
        return max(rss / self.df_resid, low)

    @cached_property
    def dispersion(self) -> float:
        """`scale`, as the rows whose events are not rare show it."""
        solution = self.solution
        if self.rare_rates is None or self.is_saturated:
            return self.scale
        resid = solution.noise.whiten(solution.resid[:, None], solution.weights)
        squares = usual_squares(resid, self.rare_rates)
        return float(np.clip(squares / self.df_resid, *self.problem.scale_bounds))

    @property
    def has_theta(self) -> bool:
        """Whether an estimated θ has taken up some overdispersion."""
        return self.problem.family.estimates_theta and bool(np.isfinite(self.problem.family.theta))

    @property
    def is_overdispersed(self) -> bool:
        """Whether counts plainly vary more than their family's own noise."""
        if not self.problem.family.is_discrete or self.problem.scale_is_known:
            return False
        rare = 0 if self.rare_rates is None else int(np.count_nonzero(self.rare_rates))
        dof = max(self.df_resid - rare, 0.0)
        return bool(special.chdtrc(dof, self.dispersion * dof) < _PLAINLY)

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
