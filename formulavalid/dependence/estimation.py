"""Estimating the errors' correlation and variance function from a fit's residuals."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from formulavalid.data.formula.variables import Factor
from formulavalid.dependence.axes import Axis, axes_of
from formulavalid.dependence.means import means_along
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
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.linearised import enlarged_resid
from formulavalid.fitting.noise import Correlation, Noise
from formulavalid.numerics.arrays import Array

# Along a variable that is not a time, correlation is less likely, and a slow drift is the mean's.
_IN_TIME, _ELSEWHERE, _IN_CLUSTERS = Prior(0.5), Prior(0.6, 0.1), Prior(0.0)
# The normal score of `Axis.likeness` from which correlation is looked into. Up to `_ALWAYS`
# rows, a time or a variable with repeated values is looked into in any case.
_SUSPICIOUS, _ALWAYS = 2.5, 2_000
# With fewer distinct values than this, correlation cannot be told from the shape.
_SHORTEST_SERIES, _FEWEST_RESIDUALS = 10, 6
_MOST_COVARIATES = 20
# The level of the evidence asked for a variance that changes. Less is asked where a change is to be
# expected, and where so few residuals are left that the test would miss a large one.
_EVIDENCE, _LESS_EVIDENCE, _FEW_RESIDUALS = 0.05, 0.2, 25
# Expected counts within this share of each other can hardly differ in dispersion.
_ALIKE = 0.1
# What makes counts overdispersed tends to last, which makes independence this much less probable.
_EXTRA_VARIATION, _PLAINLY = 0.6, 0.01
# A mean leverage below this leaves the residuals as large as the errors.
_SLIGHT = 0.1


def _fitted_axis(label: str, values: Array, key: str) -> Axis:
    """Rounded, so that rows with one fitted value are tied."""
    step = 2.0 ** np.ceil(np.log2(1e-9 * np.ptp(values) + 1e-12 * np.abs(values).max() + 1e-290))
    return Axis(label, np.round(values / step) * step, key=key)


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

    def with_variance(self, fit: Fit, axes: list[Axis]) -> "Estimates":
        power, (resid, room) = (
            fit.problem.family.size_power(fit.solution.weights),
            enlarged_resid(fit),
        )
        return replace(self, variance=fit_variance(self.innovations(resid), room, axes, power))


class Estimation:
    """The correlation first, then the variance of what it leaves, then the correlation again."""

    def __init__(self, fit: Fit, request: ErrorRequest, rows: RowStructure) -> None:
        self.fit, self.request, self.rows = fit, request, rows
        self.shaped, ordinary = axes_of(fit.problem)
        self.ordinary = ordinary if len(ordinary) <= _MOST_COVARIATES else []
        self.resid = fit.solution.resid * np.sqrt(fit.solution.weights)

    def run(self) -> Estimates:
        fit, problem = self.fit, self.fit.problem
        found = self._with_correlation(Estimates(self._ordering()))
        if problem.scale_is_known or fit.scale <= problem.scale_bounds[0]:
            return found
        drivers = self.shaped + self.ordinary
        if len(problem.ordinary.covariates.names) + len(self.shaped) > 2:
            drivers.append(_fitted_axis("the mean", fit.solution.predictor, MEAN))
        resid = found.innovations(
            enlarged_resid(fit)[0] if fit.edf > _SLIGHT * len(self.resid) else self.resid
        )
        level = (
            _LESS_EVIDENCE if self._is_overdispersed or fit.df_resid < _FEW_RESIDUALS else _EVIDENCE
        )
        power = problem.family.size_power(fit.solution.weights)
        unequal = unequal_along(resid, drivers, power, fit.df_resid, level)
        if self._is_overdispersed and fit.df_resid >= FEWEST_RESIDUALS:
            # Extra variation grows with the count, as a rule, so no evidence is asked for that.
            size = _fitted_axis("the expected count", fit.solution.weights, SIZE)
            unequal = (
                [size, *unequal] if np.ptp(size.values) > _ALIKE * size.values.max() else unequal
            )
        if not unequal:
            return found
        found = found.with_variance(fit, unequal)
        return self._with_correlation(found) if found.correlated else found

    @property
    def _is_overdispersed(self) -> bool:
        """Whether counts plainly vary more than their family's own noise."""
        fit = self.fit
        free = fit.problem.family.is_discrete and not fit.problem.scale_is_known
        return free and bool(special.chdtrc(fit.df_resid, fit.scale * fit.df_resid) < _PLAINLY)

    def _ordering(self) -> Axis | None:
        """The variable along which the rows may be correlated."""
        request, count = self.request, len(self.resid)
        if request.independent or count < _SHORTEST_SERIES:
            return None
        if request.time is None and (request.known_scale or self.rows.has_many_units):
            return None
        numbers = [axis for axis in self.ordinary if len(axis.distinct) >= _SHORTEST_SERIES]
        curves = {term.axes[0].key for term in self.fit.problem.terms if len(term.axes) == 1}
        shaped = [a for a in self.shaped if a.key in curves and len(a.distinct) >= _SHORTEST_SERIES]
        own = [request.time] if request.time else [a for a in shaped + numbers if a.is_time]
        if own and (count <= _ALWAYS or self.rows.units is not None):
            return own[0]
        # Of several ordinary columns, none stands out as the order of the rows.
        candidates = own[:1] or shaped or numbers * (len(numbers) == 1)
        if len(candidates) == 1 and 2 * len(candidates[0].distinct) <= count <= _ALWAYS:
            return candidates[0]
        scores = [
            axis.likeness(self.resid, self.fit.edf, self._series(axis)) for axis in candidates
        ]
        return candidates[int(np.argmax(scores))] if max(scores, default=0) > _SUSPICIOUS else None

    def _series(self, axis: Axis | None) -> Array | None:
        """Which series each row belongs to: its subject's, its cluster's or its own curve's."""
        problem, subject = self.fit.problem, self.fit.solution.design.subject
        if subject is not None or self.rows.units is not None or axis is None:
            return self.rows.units if subject is None else subject.codes
        factors = (
            own for term in problem.terms[1:] for own in term.inputs if isinstance(own, Factor)
        )
        return next((problem.points[own.key] for own in factors), None)

    def _with_correlation(self, found: Estimates) -> Estimates:
        fit, rows, axis = self.fit, self.rows, found.axis
        by_cluster = fit.problem.clusters is not None and not rows.inner_terms
        if rows.has_many_units and not fit.problem.is_mixed:
            return replace(found, axis=None)  # Neither the fit nor its sandwich would use it.
        if axis is None and not by_cluster:
            return found
        series = series_of(None if axis is None else axis.values, self._series(axis), rows.order())
        means = means_along(fit, axis, found.noise.precision(fit.solution.weights))
        if means.dof < _FEWEST_RESIDUALS:
            return found
        prior = _IN_TIME if axis and axis.is_time else _ELSEWHERE
        if by_cluster or self._is_overdispersed:
            prior = (
                _IN_CLUSTERS
                if by_cluster
                else replace(prior, independence=prior.independence * _EXTRA_VARIATION)
            )
        found = replace(found, correlations=condensed(series, posterior(series, means, prior)))
        # Allowing for correlation costs power, so it must be more probable than not.
        return found if found.correlated > 0.5 else Estimates(variance=found.variance)
