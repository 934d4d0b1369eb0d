"""An indicator adjusted for a confounder, by Mantel and Haenszel's (1959) method."""

import warnings

import numpy as np
from scipy import special
lazy from statsmodels.stats.contingency_tables import StratifiedTable

from formulavalid.numerics.arrays import Array


def common_odds(totals: Array) -> tuple[float, float]:
    """The numerator and denominator of the odds ratio, from each stratum's cells (strata, 4)."""
    (a, b, c, d), sizes = totals.T, np.maximum(totals.sum(axis=1), 1)
    return float(np.sum(a * d / sizes)), float(np.sum(b * c / sizes))


def stratified_measures(totals: Array, alpha: float) -> dict[str, float]:
    """The test has no continuity correction, and the interval is Robins, Breslow and Greenland's.
    All are NaN if no stratum has both values of the indicator and of the outcome."""
    names = ("pvalue", "log10_pvalue", "odds_ratio", "odds_ratio_lower", "odds_ratio_upper")
    if not any(common_odds(totals)):
        return dict.fromkeys(names, np.nan)
    table = StratifiedTable(totals[totals.sum(axis=1) > 1].T.reshape(2, 2, -1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A ratio of 0 or ∞ has no interval.
        log_p = np.log(2) + special.log_ndtr(
            -np.sqrt(table.test_null_odds(correction=False).statistic)
        )
        found = (
            np.exp(log_p),
            log_p / np.log(10),
            table.oddsratio_pooled,
            *table.oddsratio_pooled_confint(alpha),
        )
    return dict(zip(names, map(float, found), strict=True))
