"""Adjusting p-values for their number."""

import numpy as np
lazy from statsmodels.stats.multitest import multipletests, multitest_alias, multitest_methods_names

from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


def _holm(pvalues: Array) -> Array:
    """statsmodels' version runs the garbage collector, which costs more than 2,000 exact tests."""
    order, result = np.argsort(pvalues), np.empty(len(pvalues))
    result[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(result, 1.0)


def method_name(method: str) -> str:
    """What statsmodels calls one of the methods of `multipletests`."""
    if method == "holm":
        return "Holm"
    if not isinstance(method, str) or method.lower() not in multitest_alias:
        choices = ", ".join(sorted(set(multitest_alias.values())))
        raise FormulaValidError(f"method must be one of {choices}; not {method!r}.")
    return str(multitest_methods_names[multitest_alias[method.lower()]])


def adjusted(pvalues: Array, method: str, alpha: float) -> Array:
    """NaN is not a test, and stays NaN."""
    result, tested = np.full(len(pvalues), np.nan), ~np.isnan(pvalues)
    if method_name(method) == "Holm":
        result[tested] = _holm(pvalues[tested])
    elif tested.any():
        with np.errstate(divide="ignore"):
            result[tested] = multipletests(pvalues[tested], alpha, method)[1]
    return result
