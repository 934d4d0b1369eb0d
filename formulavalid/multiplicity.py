"""Adjusting p-values for their number."""

import numpy as np

from formulavalid.arrays import Array
from formulavalid.errors import FormulaValidError


def adjusted(pvalues: Array, method: str, alpha: float) -> Array:
    """By any method of statsmodels' `multipletests`. NaN is not a test, and stays NaN."""
    from statsmodels.stats.multitest import multipletests, multitest_alias

    if not isinstance(method, str) or method.lower() not in multitest_alias:
        choices = ", ".join(sorted(set(multitest_alias.values())))
        raise FormulaValidError(f"method must be one of {choices}; not {method!r}.")
    result, tested = np.full(len(pvalues), np.nan), ~np.isnan(pvalues)
    if tested.any():
        with np.errstate(divide="ignore"):
            result[tested] = multipletests(pvalues[tested], alpha, method)[1]
    return result


def method_name(method: str) -> str:
    from statsmodels.stats.multitest import multitest_alias, multitest_methods_names

    return str(multitest_methods_names[multitest_alias[method.lower()]])
