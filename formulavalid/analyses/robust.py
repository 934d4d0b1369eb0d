"""A fitted model again, under a covariance that the user names."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulavalid.analyses.stock import stock_results
from formulavalid.data.formula.columns import clean
from formulavalid.data.formula.source import RowValues, as_series
from formulavalid.dependence.request import COV_TYPES, check_grouping
from formulavalid.design.random import absorbed_term, is_nested
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


def _clusters(model: FittedModel, groups: RowValues) -> Array:
    data, problem = model.data, model.fit.problem
    index, labels = data.index[data.originals], as_series(groups, "groups")
    if isinstance(groups, pd.Series) and labels.index.is_unique and index.isin(labels.index).all():
        labels = labels.loc[index]
    if len(labels) != len(index) or labels.isna().any() or labels.nunique() < 2:
        raise FormulaValidError(
            f"groups needs a label for each of the {len(index):,} rows used, and two clusters."
        )
    codes = np.asarray(clean(labels, "groups").labels().codes, np.int64)
    if data.origins is not None:
        codes = codes[np.unique(data.origins, return_inverse=True)[1]]
    subjects = absorbed_term(problem.terms)
    if subjects and not is_nested(subjects.codes(problem.points), codes):
        raise FormulaValidError(f"Each subject of {subjects.label} must lie in one of the groups.")
    return codes


def _stock(model: FittedModel, cov_type: str, use_t: bool, options: dict[str, Any]) -> Any:
    if model.fit.problem.is_mixed or model.fit.problem.family.has_baseline:
        raise FormulaValidError(
            f"This model has no cov_type={cov_type!r} with those options. For serial "
            "correlation, fit it with time=; for clusters, with cluster=."
        )
    if np.ndim(options.get("groups", 0)) == 1:
        options = options | {"groups": _clusters(model, options["groups"])}
    try:
        return stock_results(model, cov_type=cov_type, cov_kwds=options, use_t=use_t)
    except (KeyError, ValueError) as error:
        cause = f"it needs the option {error}" if isinstance(error, KeyError) else error
        raise FormulaValidError(f"statsmodels refuses cov_type={cov_type!r}: {cause}.") from None


def with_cov_type(
    model: FittedModel, cov_type: str, use_t: bool | None, options: dict[str, Any]
) -> Any:
    """Our results where `fit` has that covariance, and otherwise statsmodels' own."""
    own, problem = model.specification, model.specification.problem
    if problem.survey is not None:
        raise FormulaValidError("A survey's errors follow from its design. Use them as they are.")
    name = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower())
    is_clustered = (
        name == "cluster" and use_t is not False and np.ndim(options.get("groups", 0)) < 2
    )
    if name is None or (
        set(options) - {"groups"} if is_clustered else options or name == "cluster"
    ):
        return _stock(model, cov_type, use_t is not False, options)
    if problem.family.has_baseline and name in ("HC1", "HC2", "HC3"):
        raise FormulaValidError("A Cox model has one sandwich for single rows: cov_type='HC0'.")
    if "groups" in options:
        problem = replace(problem, clusters=_clusters(model, options["groups"]))
    check_grouping(name, problem.clusters is not None or absorbed_term(problem.terms) is not None)
    request = replace(own.errors, cov_type=name, use_t=use_t is not False)
    return model.publish(model.solve(own.under(request, problem.clusters)))
