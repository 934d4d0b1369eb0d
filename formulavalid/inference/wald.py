"""Wald inference: intervals and p-values from the coefficients' covariance."""

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.errors import probability
from formulavalid.fitting.fit import Fit
from formulavalid.inference.covariance import Covariance, t_quantile
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import invert_upper, upper_factor


def wald_table(fit: Fit, covariance: Covariance, contrasts: Array, alpha: float) -> pd.DataFrame:
    """For each row of `contrasts`: `estimate`, `se`, `statistic`, `pvalue`, `lower` and `upper`."""
    estimate = contrasts[:, : len(fit.solution.coef)] @ fit.solution.coef
    se = covariance.errors(contrasts)
    statistic = t_ratio(fit.beyond_rounding(contrasts), se)
    dof = covariance.dof(contrasts)
    half = t_quantile(dof, probability("alpha", alpha)) * se
    columns = {"estimate": estimate, "se": se, "statistic": statistic}
    columns["pvalue"] = 2 * special.stdtr(dof, -np.abs(statistic))
    return pd.DataFrame(columns | {"lower": estimate - half, "upper": estimate + half})


def t_ratio(estimates: Array, errors: Array) -> Array:
    """Estimate over standard error; an exact zero with no error gives zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((estimates == 0) & ~np.isnan(errors), 0.0, estimates / errors)


def wald_test(
    fit: Fit, covariance: Covariance, contrasts: Array, words: str, values: Array | float = 0.0
) -> TestResult:
    """Test that all the `contrasts` equal their `values`, by Hotelling's T² on their mean degrees
    of freedom. The statistic is an F, whose `df_denom` is in the details.

    It does not depend on their order or basis, and for one is the t-test of `wald_table`.
    """
    estimates, count = fit.beyond_rounding(contrasts) - values, len(contrasts)
    if fit.is_saturated:
        raise Inapplicable("The model leaves no residual degrees of freedom.")
    if fit.is_exact:
        return TestResult(words, np.inf, 0.0) if estimates.any() else TestResult.exact_fit(words)
    model, robust = (
        contrasts @ root[: contrasts.shape[1]] for root in (covariance.model_root, covariance.root)
    )
    whitening = invert_upper(upper_factor(model.T)).T
    axes, sizes, _ = np.linalg.svd(whitening @ robust, full_matrices=False)
    mixture = axes.T @ whitening
    dof = min(1 / float(np.mean(1e-12 + 1 / np.asarray(covariance.dof(mixture @ contrasts)))), 1e9)
    # A sandwich estimates the whole matrix, and a model only its size.
    left = dof - (count - 1) * covariance.meat.is_sandwich
    if left < 1 or sizes[-1] < 1e-7 * sizes[0]:
        raise Inapplicable("Too few clusters bear on the parameters that are to be tested.")
    statistic = float(np.mean((mixture @ estimates / sizes) ** 2)) * left / dof
    squares = float(np.sum((whitening @ estimates) ** 2))
    textbook = float(special.fdtrc(count, min(fit.dof, 1e9), squares / count))
    pvalue = float(special.fdtrc(count, left, statistic))
    return TestResult(
        words,
        statistic,
        pvalue,
        textbook_pvalue=textbook,
        explained=squares / (squares + fit.df_resid),
        details={"df_denom": left},
    )
