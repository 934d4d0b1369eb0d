"""A model before and after it is fitted, as plain records for everything that describes it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from formulavalid.data.formula.dataset import Dataset
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.context import Readable
from formulavalid.families.response import Response
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.problem import Problem
from formulavalid.inference.wald import Covariance, covariance_of
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Specification:
    """A formula bound to its rows. `variables` reads new rows as those were read, and `alpha` is
    the level of any test that the fit itself makes. `on_rows` gives the same model on some rows."""

    formula: str
    data: Dataset
    response: Response
    variables: dict[str, Readable]
    problem: Problem
    alpha: float
    on_rows: Callable[[Array], "Specification"]


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`solve` fits another specification, and `publish` gives a fit as the user's `Results`."""

    specification: Specification
    fit: Fit
    solve: Callable[[Specification], "FittedModel"]
    publish: Callable[["FittedModel"], Any]

    @property
    def data(self) -> Dataset:
        return self.specification.data

    @property
    def response(self) -> Response:
        return self.specification.response

    @cached_property
    def errors(self) -> ErrorModel:
        return ErrorModel(self.fit)

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance behind `bse` and predictions."""
        return covariance_of(self.errors)

    @cached_property
    def guarded_covariance(self) -> Covariance:
        """The same, but robust for a fixed design too where the errors plainly need it."""
        searched = any(term.searched for term in self.fit.problem.terms)
        return self.covariance if searched else covariance_of(self.errors, guarded=True)
