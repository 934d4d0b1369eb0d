"""One fit's error model: what is assumed of the errors, and what follows for its scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.dependence.clusters import independent_units
from formulavalid.dependence.series import estimate_correlation, series_order, whiten
from formulavalid.dependence.variance import PLAINLY, unequal_variance
from formulavalid.design.blocks import Block
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, stacked_order
from formulavalid.numerics.rows import Rows
from formulavalid.reporting.references import Method, Reference

# Residual degrees of freedom below which a sandwich estimate is noisier than it is worth.
_ENOUGH_ROWS = 30
# The normal quantile of a one-sided 1% test.
PLAIN_Z = 2.3


@dataclass(frozen=True)
class Sandwich:
    """The scores' covariance, in coordinates where the textbook model's is scale × I."""

    meat: Array
    dof: float | None
    description: str
    method: Method


class ErrorModel:
    """`units` labels the clusters that are independent of each other, if the rows are not, and
    `inner_terms` are the random terms that lie within them."""

    def __init__(self, fit: Fit, rows_like: "ErrorModel | None" = None) -> None:
        self.fit, self._rows_like = fit, rows_like
        self.units, self.inner_terms = independent_units(fit)
        self._orders: dict[str, Array] = {}
        self._series: dict[str, Array | None] = {}
        self._correlations: dict[str, float] = {}

    def of(self, fit: Fit) -> "ErrorModel":
        """The error model of another fit to the same rows."""
        return self if fit is self.fit else ErrorModel(fit, self)

    def order(self, key: str = "") -> Array:
        """An order of the rows that does not depend on the one they came in; first by `key`."""
        if self._rows_like is not None:
            return self._rows_like.order(key)
        if key not in self._orders:
            problem = self.fit.problem
            first = [problem.points[key]] if key else []
            others = [c for values in problem.points.values() for c in np.atleast_2d(values.T)]
            extras = [a for a in (problem.offset, problem.clusters) if isinstance(a, np.ndarray)]
            self._orders[key] = stacked_order(
                [*first, problem.y, problem.weights, *extras, *others]
            )
        return self._orders[key]

    def series(self, term: Term) -> Array | None:
        """The order of the rows in time, where a term's tests should allow for correlation."""
        problem = self.fit.problem
        if problem.clusters is not None or random_terms(problem.terms) or not term.axes:
            return None
        if term.label not in self._series:
            order = series_order(problem.points[term.axes[0].key])
            self._series[term.label] = order if order is not None and term.trend_basis else None
        return self._series[term.label]

    def correlation(self, term: Term) -> float:
        """The errors' lag-1 correlation along a term's x; 0 unless that is a regular series."""
        order = self.series(term)
        if order is None or self.fit.is_exact or (curve := term.trend_basis) is None:
            return 0.0
        if term.label not in self._correlations:
            self._correlations[term.label] = estimate_correlation(self.fit, term, curve, order)
        return self._correlations[term.label]

    @cached_property
    def variance_pvalue(self) -> float:
        """Whether the residuals vary in size along the shaped variables, or else the mean."""
        problem, solution = self.fit.problem, self.fit.solution
        drivers = [problem.points[x.key] for term in problem.terms for x in term.axes]
        if problem.ordinary.covariates.variables or not drivers:
            drivers.append(solution.predictor)
        resid = solution.resid * np.sqrt(solution.weights)
        return 1.0 if self.fit.is_exact else unequal_variance(resid, drivers)

    def sandwich(self, linear: Solution, guarded: bool) -> Sandwich | None:
        """None where the textbook covariance serves. `linear` has the breaks' tangents.

        A fixed design keeps the textbook's, unless `guarded` and the errors plainly break it.
        """
        fit, problem = self.fit, self.fit.problem
        if problem.clusters is not None:
            name, dof = "cluster-robust", float(problem.clusters.max())
            return Sandwich(self._meat(linear, False, None), dof, name, _method(name, False))
        estimated = any(term.searched for term in problem.terms)
        if not (estimated or guarded) or problem.scale_is_known or problem.is_mixed:
            return None
        robust = fit.df_resid >= _ENOUGH_ROWS and (estimated or self.variance_pvalue < PLAINLY)
        least = (1.0 if estimated else PLAIN_Z) / np.sqrt(len(problem.y))
        serial = next((term for term in problem.terms if self.correlation(term) > least), None)
        names = ["robust to unequal variance (HC3{})"] if robust else []
        if serial:
            rho = self.correlation(serial)
            names.append(f"allowing for serial correlation (AR(1), ρ = {rho:.2f})")
        if not names:
            return None
        name = " and ".join(names)
        return Sandwich(
            self._meat(linear, robust, serial), None, name.format(""), _method(name, robust)
        )

    def _meat(self, linear: Solution, robust: bool, line: Term | None) -> Array:
        fit = self.fit
        root_w, clusters = np.sqrt(linear.weights), fit.problem.clusters
        resid, size = fit.solution.resid * root_w, linear.root.shape[1]
        if clusters is not None:
            count = int(clusters.max()) + 1
            shared = fit.edf - (fit.solution.mixed.subject_edf if fit.solution.mixed else 0)
            scores = linear.design.cross(Block(Rows.indicators(clusters, count)), resid * root_w)
            scores = linear.root.T @ scores
            return np.asarray(
                scores @ scores.T * count / (count - 1) * (len(resid) - 1) / (len(resid) - shared)
            )
        if robust:
            resid /= np.maximum(1 - linear.leverage(), 0.1)
        if line is None:
            meat = np.zeros((size, size))
            for rows in chunks(len(resid), size):
                scores = linear.design.to_array(rows) @ linear.root * (root_w * resid)[rows, None]
                meat += scores.T @ scores
            return meat
        from scipy.signal import lfilter

        order, rho = self.series(line), self.correlation(line)
        assert order is not None
        innovations = whiten(resid[order], rho)
        if not robust:
            innovations[:] = np.sqrt(innovations @ innovations / fit.df_resid)
        # Each innovation reaches all later rows.
        columns = (linear.design.dot(linear.root) * root_w[:, None])[order]
        scores = lfilter([1], [1, -rho], columns[::-1], axis=0)[::-1] * innovations[:, None]
        scores[0] /= np.sqrt(1 - rho**2)
        return np.asarray(scores.T @ scores)


def _method(name: str, robust: bool) -> Method:
    text = f"Standard errors were {name.format('; MacKinnon and White 1985')}."
    return Method(text, (Reference.MACKINNON,) if robust else ())
