"""The rows of a mixed model as statsmodels' MixedLM takes them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.regression.mixed_linear_model import VCSpec

from formulavalid.design.random import absorbed_term
from formulavalid.fitting.mixed.components import Components
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array


class StockRows(NamedTuple):
    """MixedLM's arguments, in order. Weights enter by scaling each row by their root."""

    endog: pd.Series
    exog: pd.DataFrame
    groups: Array
    exog_re: pd.DataFrame | None
    exog_vc: VCSpec


def stock_rows(problem: Problem, parts: Components, y: Array, weights: Array) -> StockRows:
    root_w, subject = np.sqrt(weights), parts.design.subject
    names = [
        name if scale == 1 else f"{name} (standardised)"
        for own in (term.parameters() for term in problem.terms)
        for name, scale in zip(own.names, np.broadcast_to(own.scale, len(own.names)), strict=True)
    ]
    exog = pd.DataFrame(parts.fixed_matrix() * root_w[:, None], columns=names)
    groups, exog_re = np.zeros(len(root_w), int), None
    term = absorbed_term(problem.terms)
    if parts.grouped and term and subject:
        groups = term.levels.to_flat_index().to_numpy()[subject.codes]
        own = parts.own_columns(parts.subject_columns) * root_w[:, None]
        exog_re = pd.DataFrame(own, columns=["Group", *term.slope_labels])
        rows = pd.Series(groups).groupby(groups).indices
        curves = (parts.own_columns(item.weights) * root_w[:, None] for item in parts.items)
        matrices = [[curve[rows[group]] for group in sorted(rows)] for curve in curves]
    else:
        matrices = [[sparse.diags_array(root_w) @ parts.matrix(item)] for item in parts.items]
    columns = [[list(map(str, range(m.shape[1]))) for m in per_group] for per_group in matrices]
    spec = VCSpec([item.name for item in parts.items], columns, matrices)
    return StockRows(pd.Series(y * root_w, name="y"), exog, groups, exog_re, spec)
