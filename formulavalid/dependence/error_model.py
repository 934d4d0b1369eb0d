"""One fit's error model: what is assumed of the errors, for every interval and every test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulavalid.dependence.estimation import Estimates, Estimation
from formulavalid.dependence.request import ROW_SANDWICHES, ErrorRequest
from formulavalid.dependence.rows import RowStructure
from formulavalid.dependence.series import Weighted
from formulavalid.dependence.whitening import Scenario
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.mixed.posterior import subject_posterior
from formulavalid.fitting.noise import Noise
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas

_MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """What the user has said of the errors, how the rows are grouped, and what the data show.

    That last is estimated when it is first needed, unless it is `given`: from `fit`, or from the
    simpler one that `pilot` makes of it.
    """

    fit: Fit
    request: ErrorRequest
    rows: RowStructure
    given: Estimates | None = None
    pilot: Callable[[Fit], Fit] | None = None

    @cached_property
    def estimates(self) -> Estimates:
        if self.given is not None:
            return self.given
        fit = self.fit
        if (
            self.request.cov_type != "auto"
            or fit.is_exact
            or fit.is_saturated
            or fit.problem.is_survival
        ):
            return Estimates()
        with single_threaded_blas():
            pilot = self.pilot(self.fit) if self.pilot else self.fit
            return Estimation(pilot, self.fit, self.request, self.rows).run()

    def of(self, fit: Fit) -> ErrorModel:
        """The same model of the errors, for another fit to the same rows."""
        return self if fit is self.fit else replace(self, fit=fit, given=self.estimates)

    def anew(self, fit: Fit) -> ErrorModel:
        """The model of the errors that another fit to the same rows would suggest."""
        return self if fit is self.fit else replace(self, fit=fit, given=None)

    @property
    def sandwich_units(self) -> Array | None:
        """The units whose scores show their own variance, or None where the model gives it."""
        cov_type = self.request.cov_type
        if cov_type in ROW_SANDWICHES:
            return np.arange(len(self.fit.problem.y))
        by_unit = cov_type == "cluster" or (cov_type == "auto" and self.rows.has_many_units)
        return self.rows.units if by_unit else None

    @property
    def sandwich_dof(self) -> float:
        """One fewer than the clusters, a survey's own, or no limit for single rows."""
        if (survey := self.fit.problem.survey) is not None:
            return survey.dof
        return np.inf if self.rows.units is None else self.rows.count - 1

    def spread(self, totals: Array) -> Array:
        """From the `sandwich_units`' totals of a score, rows R such that R′R is the variance of
        their sum. By default, G clusters get the factor G/(G − 1)."""
        if (survey := self.fit.problem.survey) is not None:
            return survey.spread(totals)
        return np.asarray(
            totals * np.sqrt(1 + (self.request.cov_type == "auto") / self.sandwich_dof)
        )

    @property
    def has_few_groups(self) -> bool:
        """Whether a model stands in for the groups' own covariance, or for half of it."""
        return self.request.cov_type == "auto" and self.rows.has_few_units

    @property
    def is_plain(self) -> bool:
        """Whether it adds nothing to what the textbook assumes of this model."""
        return self.estimates.is_plain and self.sandwich_units is None and not self.has_few_groups

    @cached_property
    def scenarios(self) -> list[Scenario]:
        """The covariances over which a test or an interval is averaged."""
        solution, noise = self.fit.solution, self.estimates.noise
        if self.sandwich_units is not None:
            return [Scenario(1.0, solution.noise)]
        subjects: list[tuple[float, Array | None]] = [(1.0, None)]
        if self.has_few_groups and solution.mixed is not None and solution.design.subject:
            subjects = [*subject_posterior(solution.mixed)]
        # With several uncertain variances, or many rows, the correlation is held, to keep the
        # scenarios few.
        held: Weighted = [(1.0, noise.correlation)]
        many = len(subjects) > 9 or (len(subjects) > 1 and len(solution.y) > _MANY_ROWS)
        return [
            Scenario(first * second, Noise(noise.variance, correlation), subject)
            for first, correlation in (held if many else self.estimates.correlations)
            for second, subject in subjects
        ]
