"""`Results.model`: a formula's rows and columns, as statsmodels' functions look for them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy

from formulavalid.analyses.stock import check_sums_of_squares
from formulavalid.effects.fitted_model import FittedModel, Specification
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.parameters import ParameterMap
from formulavalid.numerics.arrays import Array


def term_columns(fit: Fit) -> dict[str, list[int]]:
    """Each term's places among the parameters, under its name as written."""
    problem = fit.problem
    wholes = {part.label: term.label for term in problem.terms for part in term.parts}
    owners = [
        wholes.get(term.label, term.owner(column))
        for term in problem.terms
        for column in range(len(term.parameters().names))
    ][problem.family.has_baseline :]
    return {name: [i for i, own in enumerate(owners) if own == name] for name in owners}


class ModelData:
    """As statsmodels' `model.data`."""

    def __init__(self, model: BoundFormula) -> None:
        self._model, data = model, model._specification.data
        self.row_labels = data.index[data.originals]
        self.param_names = self.cov_names = self.xnames = model.exog_names
        self.ynames = model.endog_names

    @property
    def orig_endog(self) -> pd.Series:
        return pd.Series(self._model.endog, self.row_labels, name=self.ynames)

    @property
    def orig_exog(self) -> pd.DataFrame:
        return pd.DataFrame(self._model.exog, self.row_labels, self.xnames)

    @property
    def model_spec(self) -> patsy.DesignInfo:
        """The terms and their columns, which `anova_lm` tests."""
        fit = self._model._fitted.fit
        check_sums_of_squares(fit, "anova()")
        spec, spans = patsy.DesignInfo(self.xnames), term_columns(fit)
        spec.term_name_slices = {name: slice(own[0], own[-1] + 1) for name, own in spans.items()}
        factors: dict[str, list[str]] = fit.problem.ordinary.covariates.factor_names | {
            "Intercept": []
        }
        spec.term_slices = {
            patsy.Term([*map(patsy.LookupFactor, factors.get(name, [name]))]): span
            for name, span in spec.term_name_slices.items()
        }
        return spec

    design_info = model_spec  # Its name before statsmodels 0.15.


class BoundFormula:
    """The part of `Model` that describes its rows."""

    def __init__(self, specification: Specification) -> None:
        self._specification = specification
        self.formula, self.endog_names = specification.formula, specification.response.label

    @cached_property
    def _fitted(self) -> FittedModel:
        raise NotImplementedError

    def fit(self, reml: bool | None = None) -> Any:
        raise NotImplementedError

    def _by_row(self, values: Array) -> Array:
        return np.array(values[self._specification.data.originals])

    @property
    def endog(self) -> Array:
        """The response of each row used: a proportion for trials, and a Cox model's event."""
        return self._by_row(self._specification.problem.y)

    @property
    def weights(self) -> Array:
        """Each row's weight."""
        return self._by_row(self._specification.problem.weights)

    @cached_property
    def exog(self) -> Array:
        """The columns that `params` multiply, with any breaks where the fit finds them."""
        return self._by_row(ParameterMap.of(self._fitted.fit).columns(self._fitted.fit))

    @property
    def exog_names(self) -> list[str]:
        """The names of those columns."""
        return ParameterMap.of(self._fitted.fit).names

    @property
    def data(self) -> ModelData:
        """Labels and frames, for statsmodels' functions."""
        return ModelData(self)
