"""A model before and after it is fitted, as plain records for everything that describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from formulavalid.data.formula.dataset import Dataset
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.request import ErrorRequest
from formulavalid.design.context import Readable
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError
from formulavalid.families.response import Response
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.problem import Problem
from formulavalid.inference.covariance import Covariance, covariance_of
from formulavalid.inference.proportional_hazards import proportional_hazards
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.progress import waiting
from formulavalid.numerics.scheduling import single_threaded_blas


@dataclass(frozen=True, eq=False)
class Specification:
    """A formula bound to its rows. `variables` reads new rows as those were read, and `alpha` is
    the level of any test that the fit itself makes. `on_rows` gives the same model on some rows."""

    formula: str
    data: Dataset
    response: Response
    variables: dict[str, Readable]
    problem: Problem
    errors: ErrorRequest
    alpha: float
    on_rows: Callable[[Array], Specification]

    def under(self, errors: ErrorRequest, clusters: Array | None) -> Specification:
        """The same model, with something else said of its errors."""
        problem = replace(self.problem, clusters=clusters)
        on_rows = partial(self._rows_under, errors, clusters)
        return replace(self, problem=problem, errors=errors, on_rows=on_rows)

    def _rows_under(
        self, errors: ErrorRequest, clusters: Array | None, rows: Array
    ) -> Specification:
        own = self.on_rows(rows)
        kept = None if clusters is None else np.unique(clusters[rows], return_inverse=True)[1]
        return own.under(replace(own.errors, cov_type=errors.cov_type, use_t=errors.use_t), kept)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`solve` fits another specification, and `publish` gives a fit as the user's `Results`."""

    specification: Specification
    errors: ErrorModel
    solve: Callable[[Specification], FittedModel]
    publish: Callable[[FittedModel], Any]

    @property
    def data(self) -> Dataset:
        return self.specification.data

    @property
    def response(self) -> Response:
        return self.specification.response

    @property
    def fit(self) -> Fit:
        return self.errors.fit

    def adjusted_for(self, term: Term) -> list[str]:
        """The other terms of the population's mean, as they were written."""
        problem = self.fit.problem
        ordinary = [name for name in problem.ordinary.covariates.factor_names if name]
        shaped = (own for own in problem.terms if own.axes and not own.is_part)
        return ordinary + [own.label for own in shaped if own.label != term.label]

    def without(self, rows: list[int]) -> FittedModel | None:
        """The model fitted again without some rows, if it can be."""
        kept = np.ones(len(self.fit.problem.y), bool)
        kept[rows] = False
        try:
            own = self.specification.on_rows(kept)
            return self.solve(
                replace(own, problem=replace(own.problem, reml=self.fit.problem.reml))
            )
        except FormulaValidError:
            return None

    @cached_property
    def covariance(self) -> Covariance:
        """The one covariance behind every standard error and interval."""
        with single_threaded_blas(), waiting("standard errors"):
            return covariance_of(self.errors)

    @cached_property
    def proportional_hazards(self) -> pd.DataFrame:
        with single_threaded_blas():
            return proportional_hazards(self.errors)
