"""Serial correlation in a regular series."""

import numpy as np

from formulavalid.arrays import Array
from formulavalid.fitting.background import background
from formulavalid.fitting.problem import Fit
from formulavalid.numerics import spectral
from formulavalid.numerics.linalg import chunks, orthonormalise
from formulavalid.terms.base import Term
from formulavalid.terms.margin import Margin
from formulavalid.terms.pwl import BrokenLine, segment_columns
from formulavalid.terms.smooth import Smooth

_SHORTEST = 12
_LOWEST, _HIGHEST = -0.3, 0.98


def series_order(x: Array) -> Array | None:
    """The order of a regular series: one row per x, and evenly spaced but for some holes.

    Months and years differ a little in length, so steps within 12% count as equal.
    """
    if len(x) < _SHORTEST:
        return None
    gaps = np.diff(np.sort(x))
    step = np.median(gaps)
    even = gaps.min() > 0.88 * step and np.mean(gaps < 1.12 * step) >= 0.75
    return np.argsort(x) if even else None


def term_series(fit: Fit, term: Term) -> Array | None:
    """The order of the rows in time, where a term's tests should allow for correlation."""
    problem = fit.problem
    grouped = problem.clusters is not None or any(other.is_random for other in problem.terms)
    if grouped or not isinstance(term, BrokenLine | Smooth):
        return None
    key = ("series", term.x.key)
    if key not in fit.cache:
        fit.cache[key] = series_order(problem.points[term.x.key])
    order: Array | None = fit.cache[key]
    return order


def whiten(values: Array, rho: float) -> Array:
    """AR(1) innovations (Prais and Winsten), down the first axis."""
    return np.concatenate([values[:1] * np.sqrt(1 - rho**2), values[1:] - rho * values[:-1]])


def _deviance(rho: float, lags: list[Array], fixed: int, dof: int) -> float:
    """−2 log restricted likelihood of ρ, with the curve's variance ratio averaged out."""
    gram = (1 + rho**2) * lags[0] - rho * lags[1] - rho**2 * lags[2]
    own, cross = gram[:fixed, :fixed], gram[:fixed, fixed:]
    rest = gram[fixed:, fixed:] - cross.T @ np.linalg.solve(own, cross)
    values, vectors = spectral.directions(rest[:-1, :-1])
    shares, log_dets = spectral.profile(values, spectral.ratio_grid(values, 0.5))
    squares = (rest[-1, :-1] @ vectors) ** 2 / values
    gain = spectral.likelihood_ratio(squares[None], rest[-1, -1], dof, shares, log_dets)[0]
    plain = np.linalg.slogdet(own)[1] - np.log1p(-(rho**2)) + dof * np.log(rest[-1, -1])
    return float(plain - 2 * np.logaddexp.reduce(gain / 2))


def _estimate(fit: Fit, term: BrokenLine | Smooth, order: Array) -> float:
    x, solution = fit.problem.points[term.x.key], fit.solution
    if isinstance(term, Smooth):
        curve, breaks = term.margin, np.empty(0)
    else:
        curve, breaks = Margin.learn(term.label, x, most=20), term.breaks
    columns = np.hstack([*background(fit, [term]), segment_columns(x, breaks, None, x[0])])
    root_w = np.sqrt(solution.weights[order])[:, None]
    basis = orthonormalise(columns[order] * root_w)[0]
    resid = solution.y[order, None] * root_w
    resid -= basis @ (basis.T @ resid)
    dof = len(x) - basis.shape[1]
    if dof < 6 or np.sum(resid**2) <= fit.floor:
        return 0.0
    wiggles = curve.wiggles(x[order])

    def rows(span: slice) -> Array:
        return np.hstack([basis[span], wiggles.take(span).to_array() * root_w[span], resid[span]])

    ends = np.vstack([rows(slice(0, 1)), rows(slice(-1, None))])
    lags = [np.outer(ends[0], ends[0]), np.zeros((ends.shape[1],) * 2), ends.T @ ends]
    for span in chunks(len(x) - 1, ends.shape[1]):
        part = rows(slice(span.start, span.stop + 1))
        lags[0] += part[1:].T @ part[1:]
        lags[1] += part[1:].T @ part[:-1]
    lags[1] = lags[1] + lags[1].T
    grid = np.linspace(_LOWEST, _HIGHEST, 15)
    while True:
        deviances = np.array([_deviance(rho, lags, basis.shape[1], dof) for rho in grid])
        best, step = grid[np.argmin(deviances)], grid[1] - grid[0]
        if step < 1.5 / np.sqrt(len(x)):
            break
        grid = np.linspace(max(best - 2 * step, _LOWEST), min(best + 2 * step, _HIGHEST), 15)
    return float(np.average(grid, weights=np.exp((deviances.min() - deviances) / 2)))


def serial_correlation(fit: Fit, term: Term) -> float:
    """The errors' lag-1 correlation along a term's x; 0 unless that is a regular series.

    It is estimated together with a penalised curve. Residuals of the simple model would mistake
    a real shape for correlation, and those of a flexible fit would have lost the correlation.
    """
    order = term_series(fit, term)
    if order is None or fit.is_exact or not isinstance(term, BrokenLine | Smooth):
        return 0.0
    key = ("correlation", term.label)
    if key not in fit.cache:
        fit.cache[key] = _estimate(fit, term, order)
    return float(fit.cache[key])
