"""Estimating the errors' correlation and variance function from a fit's residuals."""

from dataclasses import dataclass, field, replace

import numpy as np

from formulavalid.data.formula.variables import Factor
from formulavalid.dependence.axes import Axis, axes_of, level_axes
from formulavalid.dependence.means import means_along
from formulavalid.dependence.orderings import Ordering, orderings
from formulavalid.dependence.request import ErrorRequest
from formulavalid.dependence.rows import RowStructure
from formulavalid.dependence.series import Prior, Weighted, condensed, posterior, series_of
from formulavalid.dependence.variance import (
    FEWEST_RESIDUALS,
    MEAN,
    SIZE,
    VarianceFunction,
    fit_variance,
    unequal_along,
)
from formulavalid.families.rare import evened
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.linearised import enlarged_resid
from formulavalid.fitting.noise import Correlation, Noise
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array

# Along a variable that is not a time, correlation is less likely, and a slow drift is the mean's.
_IN_TIME, _ELSEWHERE, _IN_CLUSTERS = Prior(0.5), Prior(0.6, 0.1), Prior(0.0)
_MOST_COVARIATES, _FEWEST_LEFT = 20, 6
# The level of the evidence asked for a variance that changes. Less is asked where a change is to be
# expected, and where so few residuals are left that the test would miss a large one.
_EVIDENCE, _LESS_EVIDENCE, _FEW_RESIDUALS = 0.05, 0.2, 25
# Expected counts within this share of each other can hardly differ in dispersion.
_ALIKE = 0.1
# What makes counts overdispersed tends to last, which makes independence this much less probable.
_EXTRA_VARIATION = 0.6
# A mean leverage below this leaves the residuals as large as the errors.
_SLIGHT = 0.1


def _fitted_axis(label: str, values: Array, key: str) -> Axis:
    """Rounded, so that rows with one fitted value are tied."""
    step = 2.0 ** np.ceil(np.log2(1e-9 * np.ptp(values) + 1e-12 * np.abs(values).max() + 1e-290))
    return Axis(label, np.round(values / step) * step, key=key)


def _curves_levels(problem: Problem) -> list[Array]:
    """The codes of each factor whose levels have a penalised curve each."""
    curves = [term for term in problem.terms if term.penalties and not term.is_random]
    factors = [own for term in curves for own in term.inputs if isinstance(own, Factor)]
    return [problem.points[own.key] for own in factors]


def _shown_errors(fit: Fit) -> tuple[Array, Array]:
    """`enlarged_resid`. The curve of a noisy level may run through most of its rows, which then
    show their errors only when each is left out."""
    resid, room = enlarged_resid(fit)
    for codes in _curves_levels(fit.problem):
        followed = (np.bincount(codes, room) < np.bincount(codes) / 2)[codes]
        deleted = fit.solution.resid * np.sqrt(fit.solution.weights) / np.maximum(room, 1e-6)
        resid, room = np.where(followed, deleted, resid), np.where(followed, 1.0, room)
    return resid, room


@dataclass(frozen=True)
class Estimates:
    """The correlation along `axis` is one of `correlations`, each with its probability."""

    axis: Axis | None = None
    correlations: Weighted = field(default_factory=lambda: [(1.0, None)])
    variance: VarianceFunction | None = None

    @property
    def correlated(self) -> float:
        """The probability that the rows are correlated."""
        return sum(weight for weight, own in self.correlations if own is not None)

    @property
    def is_plain(self) -> bool:
        return self.variance is None and not self.correlated

    @property
    def noise(self) -> Noise:
        """The median one."""
        weights = np.cumsum([weight for weight, _ in self.correlations])
        correlation = self.correlations[int(np.searchsorted(weights, 0.5))][1]
        return Noise(None if self.variance is None else self.variance.values, correlation)

    @property
    def likely_correlation(self) -> Correlation:
        """The median one, given that there is any."""
        found = [(weight, own) for weight, own in self.correlations if own is not None]
        weights = np.cumsum([weight for weight, _ in found])
        return found[int(np.searchsorted(weights, weights[-1] / 2))][1]

    def innovations(self, resid: Array) -> Array:
        """Weighted residuals with the median correlation taken out."""
        correlation = self.noise.correlation
        return resid if correlation is None else correlation.whiten(resid[:, None])[:, 0]

    def with_variance(self, fit: Fit, axes: list[Axis]) -> Estimates:
        resid, room = _shown_errors(fit)
        power = fit.problem.family.size_power(fit.solution.weights)
        resid = evened(self.innovations(resid), fit.rare_rates)
        return replace(self, variance=fit_variance(resid, room, axes, power))


class Estimation:
    """The correlation first, then the variance of what it leaves, then the correlation again.

    They are judged from `fit`, which may have fewer breaks than the `full` one.
    """

    def __init__(self, fit: Fit, full: Fit, request: ErrorRequest, rows: RowStructure) -> None:
        self.fit, self.request, self.rows = fit, request, rows
        pairs = zip(fit.problem.terms, full.problem.terms, strict=True)
        self.left_out = {
            x.key for own, term in pairs if own.searched < term.searched for x in term.axes
        }
        self.shaped, ordinary = axes_of(fit.problem)
        self.ordinary = ordinary if len(ordinary) <= _MOST_COVARIATES else []
        self.resid = fit.solution.resid * np.sqrt(self.weights)

    @property
    def weights(self) -> Array:
        return self.fit.solution.weights / self.fit.problem.sampling

    def run(self) -> Estimates:
        fit, problem = self.fit, self.fit.problem
        found, ordering = self._likeliest()
        is_at_floor = problem.scale_is_known or fit.dispersion <= problem.scale_bounds[0]
        if self.request.known_scale or (is_at_floor and not fit.has_theta):
            return found
        drivers = self.shaped + self.ordinary + level_axes(problem)
        if len(problem.ordinary.covariates.names) + len(self.shaped) > 2:
            drivers.append(_fitted_axis("the mean", fit.solution.predictor, MEAN))
        is_slight = fit.edf <= _SLIGHT * len(self.resid) and not _curves_levels(problem)
        resid = found.innovations(self.resid if is_slight else _shown_errors(fit)[0])
        level = (
            _LESS_EVIDENCE
            if fit.is_overdispersed or fit.has_theta or fit.df_resid < _FEW_RESIDUALS
            else _EVIDENCE
        )
        power = problem.family.size_power(fit.solution.weights)
        unequal = unequal_along(evened(resid, fit.rare_rates), drivers, power, fit.df_resid, level)
        if self.fit.is_overdispersed and fit.df_resid >= FEWEST_RESIDUALS:
            # Extra variation grows with the count, as a rule, so no evidence is asked for that.
            size = _fitted_axis("the expected count", self.weights, SIZE)
            unequal = (
                [size, *unequal] if np.ptp(size.values) > _ALIKE * size.values.max() else unequal
            )
        if not unequal:
            return found
        found = found.with_variance(fit, unequal)
        return self._correlated(ordering, found.variance)[0] if ordering else found

    def _likeliest(self) -> tuple[Estimates, Ordering | None]:
        """The best supported correlation, if there is any, and the ordering that it follows."""
        fit, rows = self.fit, self.rows
        if rows.has_many_units and (fit.problem.survey or not fit.problem.is_mixed):
            return Estimates(), None  # Neither the fit nor its sandwich would use it.
        # Counts with no more than their own noise leave no room for any that lasts.
        is_bare = fit.dispersion <= fit.problem.scale_bounds[0] < fit.problem.scale_bounds[1]
        request = (
            replace(self.request, known_scale=True)
            if is_bare and not fit.problem.is_mixed
            else self.request
        )
        tried = orderings(fit, request, rows, self.shaped, self.ordinary)
        if self._is_by_cluster and not tried:
            tried = [Ordering(None, rows.units)]
        found = [(*self._correlated(own, None), own) for own in tried]
        best = max(
            (own for own in found if own[0].correlated), key=lambda own: own[1], default=None
        )
        return (Estimates(), None) if best is None else (best[0], best[2])

    def _correlated(
        self, ordering: Ordering, variance: VarianceFunction | None
    ) -> tuple[Estimates, float]:
        """With the log odds of correlation against independence."""
        axis, plain = ordering.axis, Estimates(variance=variance)
        weights = plain.noise.precision(self.fit.solution.weights)
        means = means_along(self.fit, axis, weights, self.left_out)
        if means.dof < _FEWEST_LEFT:
            return plain, 0.0
        prior = _IN_TIME if axis and axis.is_time else _ELSEWHERE
        if self.fit.is_overdispersed or self.fit.has_theta:
            prior = replace(prior, independence=prior.independence * _EXTRA_VARIATION)
        series = series_of(None if axis is None else axis.values, ordering.units, self.rows.order())
        weighted, log_odds = posterior(
            series, means, _IN_CLUSTERS if self._is_by_cluster else prior
        )
        # Allowing for correlation costs power, so it must be more probable than not.
        found = Estimates(axis, condensed(series, weighted), variance) if log_odds > 0 else plain
        return (found if found.correlated else plain), log_odds

    @property
    def _is_by_cluster(self) -> bool:
        """Whether the rows are in clusters that no random term describes."""
        return self.fit.problem.clusters is not None and not self.rows.inner_terms
