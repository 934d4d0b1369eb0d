"""Rows whose outcome is all but certain, as at either end of a dose-response curve.

Their Pearson residuals are next to nothing as a rule, and now and then vast. So they cannot stand
in for other rows' residuals, and show their variance only together. `rates` holds the rate of each
such row's rare outcome, with the sign of the residual that it would give, and zero for other rows.
It is None if there is no such row.
"""

import numpy as np

from formulavalid.numerics.arrays import Array

# An outcome is rare below this rate, if that is also under this share of an informative row's.
_RARE, _OF_TYPICAL = 0.05, 0.25


def is_rare(variances: Array) -> Array:
    """From the variances of the rows' counts. Where all events are about equally rare, the
    residuals are alike, and no row stands out."""
    typical = variances @ variances / variances.sum()
    return np.asarray(variances < min(_RARE, _OF_TYPICAL * typical))


def usual_squares(resid: Array, rates: Array | None) -> float:
    """The sum of squares of weighted residuals, were all the rows like the usual ones."""
    usual = resid.ravel() if rates is None else resid.ravel()[rates == 0]
    return float(usual @ usual) * (resid.size / len(usual))


def evened(resid: Array, rates: Array | None) -> Array:
    """Pearson residuals, of which those of rare outcomes get their common size."""
    if rates is None:
        return resid
    dispersion = max(float(np.average(resid**2, weights=np.abs(rates))), 1.0)
    return np.where(rates == 0, resid, np.sqrt(dispersion))
