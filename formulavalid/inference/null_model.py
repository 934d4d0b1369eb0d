"""A null model in whitened coordinates."""

import copy

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.frailty import Frailties
from formulavalid.dependence.whitening import Scenario, Whitening
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.families.rare import usual_squares
from formulavalid.fitting.coefficients import iterate
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.hazards import LOST
from formulavalid.fitting.nuisance import population_columns
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.numerics.risk_sets import Baseline
from formulavalid.numerics.rows import Rows

_MANY_ROWS = 20_000


def _refit(fit: Fit, columns: Array) -> Array:
    """The predictor, with its offset, of the generalised model with these columns."""
    problem, basis = fit.problem, orthonormalise(columns, 1e-7)[0]

    def solve(y: Array, weights: Array, baseline: Baseline | None) -> Array:
        gram, products = basis.T @ (basis * weights[:, None]), (weights * y) @ basis
        if baseline is not None:
            columns = np.column_stack([basis, baseline.predictor - problem.offset])
            taken = baseline.taken(Rows.dense(columns))
            lost = taken[:, :-1].T @ taken
            inverse = np.linalg.pinv(gram - lost[:, :-1], LOST, hermitian=True)
            return np.asarray(basis @ (inverse @ (products - lost[:, -1])))
        # A trace of ridge keeps a region without events solvable.
        gram += 1e-12 * np.trace(gram) * np.eye(len(gram))
        return np.asarray(basis @ np.linalg.solve(gram, products))

    return iterate(problem, solve)[0]


class NullModel:
    """The rest of the model plus `columns`, in place of the `tested` terms.

    Rows are whitened as the textbook would, or `under` another scenario, and put in canonical
    `order`. `basis` is orthonormal, and `resid` is what it leaves of y. A generalised model is
    fitted again, unless `refit` is False, or the rows are grouped outside a Cox model. `rare` holds
    its rates of rare outcomes, unless a sandwich is used.

    Very many independent rows stay as they came, unless they are needed `in_order`, since to gather
    them costs more than all else. Their resamples are then drawn by value, and not by position.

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
        in_order: bool = False,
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
        problem, self.baseline = self.fit.problem, self.fit.baseline
        rare = self.fit.rare_rates
        if refit and not problem.family.is_linear and (rows.units is None or self.baseline):
            predictor = _refit(self.fit, self.design)
            y, self._weights = problem.family.working(problem.y, problem.weights, predictor)
            self._y = y - problem.offset
            self.baseline = problem.family.baseline(problem.weights, predictor)
            rare = problem.family.rare_rates(predictor, problem.own_weights)
        is_many = len(self._y) > _MANY_ROWS and rows.units is None and self.baseline is None
        self.order = slice(None) if is_many and not in_order else rows.order(key)
        self._further = sum(own.shape[1] for own in self._effects)
        self.nobs = len(self._y) + self._further
        is_modelled = errors.sandwich_units is None
        self.rare = self.ordered(rare) if rare is not None and is_modelled else None
        self._whiten(Scenario())
        is_ones = self.is_unweighted and not self._further
        self.ones = self.whitening.root_w if is_ones else np.ones(self.nobs)

    def _whiten(self, scenario: Scenario) -> None:
        self.whitening = Whitening(self.fit.solution, self._weights, scenario)
        design = self.design
        if self._effects:  # Repeated columns would make the wide matrix slow to factor.
            design = np.hstack([*self._effects, orthonormalise(design, 1e-8)[0]])
        design = self.whitened(design)
        design[len(self._y) :, : self._further] = np.eye(self._further)
        self.basis = orthonormalise(design, 1e-8)[0]
        self.dof = self.nobs - self.basis.shape[1]
        if self.baseline is not None:
            self._allow_for(self.baseline)
        else:
            self.resid = self.project(self.project(self.whitened(self._y[:, None])[:, 0]))
        self.rss = self._rss()

    def _rss(self) -> float:
        problem = self.fit.problem
        if problem.is_survival:  # Their scale is known, and squared residuals are no guide to it.
            return float(self.dof)
        squares = usual_squares(self.resid, self.rare)
        if self.rare is None or self.fit.has_theta:
            return squares
        return float(np.clip(squares, *self.dof * np.array(problem.scale_bounds)))

    def _allow_for(self, baseline: Baseline) -> None:
        """The basis becomes orthonormal in Cox's information. `resid` gives the scores by its plain
        products with columns."""
        taken = self.taken(self.basis)
        values, vectors = spectral.directions(np.eye(taken.shape[1]) - taken.T @ taken)
        self.basis = self.basis @ (vectors / np.sqrt(values))[:, values > LOST]
        own = self.whitened((baseline.predictor - self.fit.problem.offset)[:, None])
        scores = self.whitened((baseline.resid / self._weights)[:, None])
        gap = self.project(own) - self.basis @ (self.basis.T @ scores)
        self._misfit = self.informed(gap)
        self.resid = (scores + self._misfit)[:, 0]

    def _raw(self, values: Array) -> Array:
        """Whitened columns as they were, where whitening only weights the rows."""
        raw = np.empty(values.shape)
        raw[self.order] = values / self.root_w[:, None]
        return raw

    def taken(self, values: Array) -> Array:
        """Rows whose cross-products a baseline hazard takes from those of whitened columns."""
        return (
            values[:0]
            if self.baseline is None
            else self.baseline.taken(Rows.dense(self._raw(values)))
        )

    def informed(self, values: Array) -> Array:
        """The information times whitened columns, which is I but for a baseline hazard."""
        if self.baseline is None:
            return values
        shared = self.baseline.shared(self._raw(values))
        return np.asarray(values - self.ordered(shared) / self.root_w[:, None])

    def row_scores(self, values: Array) -> Array:
        """Each row's part in a Cox model's scores of whitened columns."""
        assert self.baseline is not None
        return np.asarray(
            self.ordered(self.baseline.scores(self._raw(values))) + values * self._misfit
        )

    def frailties(self, values: Array) -> Frailties:
        """Of a Cox model's clusters, for whitened columns."""
        assert self.baseline is not None and self.errors.rows.units is not None
        return Frailties.of(self.baseline, self.errors.rows.units, self._raw(values))

    def ordered(self, values: Array) -> Array:
        """The data's rows in canonical order, and then zeros for the further rows."""
        values = values if isinstance(self.order, slice) else values.take(self.order, axis=0)
        return (
            np.concatenate([values, np.zeros((self._further, *values.shape[1:]))])
            if self._further
            else values
        )

    def units(self, labels: Array) -> Array:
        """The clusters' labels in canonical order. Each further row is a cluster of its own."""
        return np.append(labels[self.order], labels.max() + 1 + np.arange(self._further))

    def under(self, scenario: Scenario) -> NullModel:
        if scenario.is_plain:
            return self
        other = copy.copy(self)
        other._whiten(scenario)
        return other

    @property
    def root_w(self) -> Array:
        return np.asarray(self.whitening.root_w[slice(None) if self.is_unweighted else self.order])

    @property
    def is_unweighted(self) -> bool:
        return self.whitening.is_unweighted

    @property
    def is_by_row(self) -> bool:
        """Whether each row counts by its weight alone, so that sparse columns can stay sparse."""
        return self.whitening.is_by_row and self.baseline is None

    @property
    def is_exact(self) -> bool:
        return self.rss <= self.fit.floor

    def whitened(self, columns: Array) -> Array:
        """The data's columns in this model's coordinates."""
        return self.ordered(self.whitening(columns))

    def project(self, values: Array) -> Array:
        """What the null model leaves of whitened values."""
        left = self.basis @ -(self.informed(self.basis).T @ values)
        left += values
        if self.baseline is None:
            return np.asarray(left)
        constant = self.root_w / np.linalg.norm(self.root_w)
        return np.asarray(left - np.outer(constant, constant @ left))
