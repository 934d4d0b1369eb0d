"""Checks of the errors' variance."""

import numpy as np
from scipy import special

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise

PLAINLY = 0.01


def unequal_variance(resid: Array, drivers: list[Array]) -> float:
    """The p-value of Koenker's test that the size of the residuals follows any of `drivers`.

    It uses absolute residuals and the drivers' ranks, so that a few extreme rows do not decide it.
    Fewer than ten rows give NaN.
    """
    n = len(resid)
    sizes = np.abs(resid) - np.abs(resid).mean()
    total = float(sizes @ sizes)
    if n < 10:
        return np.nan
    if total <= 1e-20 * float(resid @ resid):
        return 1.0
    columns = [np.ones(n)]
    for driver in drivers:
        sample = np.sort(driver if n <= 20_000 else driver[:: n // 10_000])
        share = np.linspace(-1, 1, 41)
        # Piecewise-linear in the quantiles: ranks, without sorting a large column.
        ranks = np.interp(driver, np.quantile(sample, (share + 1) / 2), share)
        columns += [ranks, ranks * ranks]
    basis = orthonormalise(np.array(columns).T, 1e-6)[0]
    statistic = n * np.sum((sizes @ basis) ** 2) / total
    return float(special.chdtrc(basis.shape[1] - 1, statistic)) if basis.shape[1] > 1 else 1.0
