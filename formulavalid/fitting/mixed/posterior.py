"""The posterior of one variance of a mixed model, with the others held at their estimates.

Its prior is uniform in t = log(1 + variance × information). For a balanced random intercept that
is the reference prior, under which averaging over the variance gives Student's t exactly.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from formulavalid.fitting.mixed.likelihood import Evaluation, Variances
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.quadrature import representatives

Posterior = list[tuple[float, Evaluation]]

_STEP, _NEGLIGIBLE, _MOST_STEPS = 0.8, 2 * np.log(1e3), 24
_MOST_COVARIANCES = 81


def _walk(
    at: Evaluation, start: float, move: Callable[[float], Variances], none: float = 0.0
) -> Posterior:
    """Evaluate on a grid of t, outwards from the estimate `start`. `none` is a prior weight, in
    units of t, on there being no variance at all."""
    step = _STEP
    rise = Evaluation(at.products, move(start + step), at).objective - at.objective
    if rise > 1:  # The posterior is narrow, and about one standard deviation makes a step.
        step /= min(np.sqrt(rise), 1e3)
    found = [(max(start, 0.0), at)]
    for direction in (step, -step):
        for t in start + direction * np.arange(1, _MOST_STEPS):
            if t <= -step * 0.999:
                break
            found.append((max(t, 0.0), Evaluation(at.products, move(max(t, 0.0)), at)))
            if not found[-1][1].objective < at.objective + _NEGLIGIBLE:
                break
    found = sorted(
        (pair for pair in found if np.isfinite(pair[1].objective)), key=lambda pair: pair[0]
    )
    places = np.array([t for t, _ in found])
    widths = np.convolve(np.diff(places), [0.5, 0.5]) if len(found) > 1 else np.ones(1)
    widths[0] += none * (places[0] == 0)
    weights = widths * special.softmax([-own.objective / 2 for _, own in found])
    return [
        (float(w), own)
        for w, (_, own) in zip(weights / weights.sum(), found, strict=True)
        if w > 1e-4
    ]


def _axis_posterior(at: Evaluation, direction: Array, variance: float) -> list[tuple[float, Array]]:
    """Changes to the subjects' covariance along one of its principal axes."""
    covariance, within = at.variances.subject, at.products.within
    assert within is not None
    information = float(direction @ within.mean(axis=0) @ direction)

    def move(t: float) -> Variances:
        change = np.expm1(t) / information - variance
        return Variances(at.variances.lam, covariance + change * np.outer(direction, direction))

    found = _walk(at, float(np.log1p(variance * information)), move)
    parts = representatives(np.array([weight for weight, _ in found]))
    return [(weight, found[i][1].variances.subject - covariance) for weight, i in parts]


def subject_posterior(at: Evaluation) -> list[tuple[float, Array]]:
    """Covariances of the subjects' effects, whose principal axes are held."""
    covariance, k = at.variances.subject, at.products.correlated
    values, vectors = np.linalg.eigh(covariance[:k, :k])
    found = [(1.0, covariance)]
    for value, vector in zip(values, vectors.T, strict=True):
        changes = _axis_posterior(at, np.pad(vector, (0, len(covariance) - k)), max(value, 0.0))
        found = [(p * q, own + change) for p, own in found for q, change in changes]
        if len(found) > _MOST_COVARIANCES:  # Evenly spaced quantiles stand for them.
            totals = np.cumsum([p for p, _ in found])
            shares = (np.arange(_MOST_COVARIANCES) + 0.5) / _MOST_COVARIANCES
            picks = np.unique(np.searchsorted(totals, shares * totals[-1]), return_counts=True)
            found = [(n / _MOST_COVARIANCES, found[i][1]) for i, n in zip(*picks, strict=True)]
    return found


def lam_posterior(at: Evaluation, j: int, none: float = 0.0) -> Posterior:
    """Of the variance 1/λ of penalty `j`."""
    penalty, fixed = at.products.penalties[j], np.append(~at.products.penalised, False)
    own = np.append(penalty > 0, False)
    cross = at.gram[np.ix_(fixed, own)]
    left = np.diag(at.gram)[own] - np.sum(
        cross * np.linalg.solve(at.gram[np.ix_(fixed, fixed)], cross), axis=0
    )
    information = max(float(np.max(left / penalty[penalty > 0])), 1e-290)

    def move(t: float) -> Variances:
        lam = at.variances.lam.copy()
        lam[j] = information / np.expm1(t) if t else np.inf
        return Variances(lam, at.variances.subject)

    return _walk(at, float(np.log1p(information / at.variances.lam[j])), move, none)
