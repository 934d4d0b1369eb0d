"""Serial correlation in a regular series."""

import numpy as np

from formulavalid.design.margin import Margin
from formulavalid.design.term import Term
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, orthonormalise, spans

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


def lag_correlation(resid: Array) -> float:
    """The plain lag-1 correlation of residuals that are in series order."""
    return float(resid[1:] @ resid[:-1] / (resid @ resid))


def whiten(values: Array, rho: float) -> Array:
    """AR(1) innovations (Prais and Winsten), down the first axis."""
    return np.concatenate([values[:1] * np.sqrt(1 - rho**2), values[1:] - rho * values[:-1]])


def _deviances(rhos: Array, lags: list[Array], fixed: int, shapes: list[slice], dof: int) -> Array:
    """−2 log restricted likelihood of each ρ, averaged over the shapes and their sizes."""
    rho = rhos[:, None, None]
    grams = (1 + rho**2) * lags[0] - rho * lags[1] - rho**2 * lags[2]
    own, cross = grams[:, :fixed, :fixed], grams[:, :fixed, fixed:]
    rest = grams[:, fixed:, fixed:] - cross.transpose(0, 2, 1) @ np.linalg.solve(own, cross)
    total, evidence = rest[:, -1, -1], []
    for shape in shapes:
        values, vectors = np.linalg.eigh(rest[:, shape, shape])
        kept = np.sort(values[0][values[0] > 1e-12 * values[0, -1]])[::-1]
        ratios = spectral.ratio_grid(kept, 0.7)[:, None, None]
        growth = 1 + ratios * np.maximum(values, 0)
        squares = np.einsum("rj,rjk->rk", rest[:, -1, shape], vectors) ** 2
        left = np.maximum(1 - np.sum(ratios * squares / growth, axis=2) / total, 1e-16)
        evidence.append(-(dof * np.log(left) + np.log(growth).sum(axis=2)) / 2)
    plain = np.linalg.slogdet(own)[1] - np.log1p(-(rhos**2)) + dof * np.log(total)
    return np.asarray(plain - 2 * np.logaddexp.reduce(np.concatenate(evidence)))


def estimate_correlation(fit: Fit, term: Term, curve: Margin, order: Array) -> float:
    """The errors' lag-1 correlation along a term's x.

    Residuals of the simple model would mistake a real shape for correlation, and those of a
    flexible fit would have lost the correlation. So this is its mean over a penalised `curve` and
    the term's own bends, each weighted by how well it explains the data.
    """
    x, solution = fit.problem.points[term.axes[0].key], fit.solution
    columns = np.hstack([*nuisance_columns(fit, [term]), (x - x[0])[:, None]])
    root_w = np.sqrt(solution.weights)[:, None]
    basis = orthonormalise(columns * root_w)[0]
    resid = solution.y[:, None] * root_w
    resid -= basis @ (basis.T @ resid)
    fixed, bends = basis.shape[1], []
    if len(x) - fixed < 6 or np.sum(resid**2) <= fit.floor:
        return 0.0
    for own in term.bends(basis, resid[:, 0], solution.weights):
        bends += [orthonormalise(np.hstack([basis, own * root_w]), 1e-7)[0][:, fixed:]]
    penalised, bends = curve.penalised_basis(x), [own for own in bends if own.size]

    def rows(span: slice) -> Array:
        at = order[span]
        parts = [basis[at], penalised.take(at).to_array() * root_w[at], *(own[at] for own in bends)]
        return np.hstack([*parts, resid[at]])

    ends = np.vstack([rows(slice(0, 1)), rows(slice(-1, None))])
    lags = [np.outer(ends[0], ends[0]), np.zeros((ends.shape[1],) * 2), ends.T @ ends]
    for span in chunks(len(x) - 1, ends.shape[1]):
        part = rows(slice(span.start, span.stop + 1))
        lags[0] += part[1:].T @ part[1:]
        lags[1] += part[1:].T @ part[:-1]
    lags[1] = lags[1] + lags[1].T
    shapes = spans([penalised.width, *(own.shape[1] for own in bends)])
    grid = np.linspace(_LOWEST, _HIGHEST, 15)
    while True:
        deviances = _deviances(grid, lags, fixed, shapes, len(x) - fixed)
        best, step = grid[np.argmin(deviances)], grid[1] - grid[0]
        if step < 1.5 / np.sqrt(len(x)):
            break
        grid = np.linspace(max(best - 2 * step, _LOWEST), min(best + 2 * step, _HIGHEST), 15)
    # A negative value is mostly noise, and allowing for it would make the tests too eager.
    return max(float(np.average(grid, weights=np.exp((deviances.min() - deviances) / 2))), 0.0)
