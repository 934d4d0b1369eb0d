"""A null model in whitened coordinates."""

import copy

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.whitening import Scenario, Whitening
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.fitting.coefficients import iterate
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import population_columns
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise


def _refit(fit: Fit, columns: Array) -> tuple[Array, Array]:
    """The working response and weights of the generalised model with these columns."""
    problem, basis = fit.problem, orthonormalise(columns, 1e-7)[0]

    def solve(y: Array, weights: Array) -> Array:
        gram = basis.T @ (basis * weights[:, None])
        # A trace of ridge keeps a region without events solvable.
        gram += 1e-12 * np.trace(gram) * np.eye(len(gram))
        return np.asarray(basis @ np.linalg.solve(gram, (weights * y) @ basis))

    predictor = iterate(problem, solve)[0]
    y, weights = problem.family.working(problem.y, problem.weights, predictor)
    return y - problem.offset, weights


class NullModel:
    """The rest of the model plus `columns`, in place of the `tested` terms.

    Rows are whitened as the textbook would, or `under` another scenario, and put in canonical
    `order`. `basis` is orthonormal, and `resid` is what it leaves of y. A generalised model is
    fitted again, unless the rows are grouped or `refit` is False.

    Subjects are whitened away. Each effect of another random term gets a column, and a further row
    that says it is near zero (Henderson's equations), since fixed effects would hide whatever
    varies between its levels. With `grouped`, those within a sandwich's clusters are left to it.
    """

    def __init__(
        self,
        errors: ErrorModel,
        tested: list[Term],
        columns: list[Array],
        key: str = "",
        grouped: bool = True,
        refit: bool = True,
    ) -> None:
        self.errors, self.fit, solution = errors, errors.fit, errors.fit.solution
        rows, random = errors.rows, random_terms(self.fit.problem.terms)
        inside = rows.inner_terms if grouped and errors.sandwich_units is rows.units else []
        left_out = {term.label for term in (*tested, *inside)}
        self._effects = [
            self.fit.block(term).to_array() / np.sqrt(self.fit.lam(term))
            for term in random
            if not term.absorbed and term.label not in left_out
        ]
        self.design = np.hstack([*population_columns(self.fit, tested), *columns])
        self._y, self._weights = solution.y, solution.weights
        if refit and not self.fit.problem.family.is_linear and rows.units is None:
            self._y, self._weights = _refit(self.fit, self.design)
        self.order, self._further = rows.order(key), sum(own.shape[1] for own in self._effects)
        self.nobs = len(self._y) + self._further
        self._whiten(Scenario())

    def _whiten(self, scenario: Scenario) -> None:
        self.whitening = Whitening(self.fit.solution, self._weights, scenario)
        design = self.whitened(
            np.hstack([*self._effects, self.design]) if self._effects else self.design
        )
        design[len(self._y) :, : self._further] = np.eye(self._further)
        self.basis = orthonormalise(design, 1e-8)[0]
        self.resid = self.project(self.project(self.whitened(self._y[:, None])[:, 0]))
        self.rss = float(self.resid @ self.resid)
        self.dof = self.nobs - self.basis.shape[1]

    def ordered(self, values: Array) -> Array:
        """The data's rows in canonical order, and then zeros for the further rows."""
        values = values.take(self.order, axis=0)
        return (
            np.concatenate([values, np.zeros((self._further, *values.shape[1:]))])
            if self._further
            else values
        )

    def units(self, labels: Array) -> Array:
        """The clusters' labels in canonical order. Each further row is a cluster of its own."""
        return np.append(labels[self.order], labels.max() + 1 + np.arange(self._further))

    def under(self, scenario: Scenario) -> "NullModel":
        if scenario.noise.is_plain and scenario.subject is None:
            return self
        other = copy.copy(self)
        other._whiten(scenario)
        return other

    @property
    def root_w(self) -> Array:
        return np.asarray(self.whitening.root_w[self.order])

    @property
    def is_exact(self) -> bool:
        return self.rss <= self.fit.floor

    def whitened(self, columns: Array) -> Array:
        """The data's columns in this model's coordinates."""
        return self.ordered(self.whitening(columns))

    def project(self, values: Array) -> Array:
        """What the null model leaves of whitened values."""
        return np.asarray(values - self.basis @ (self.basis.T @ values))
