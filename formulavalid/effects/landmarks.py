"""Places on a curve: its lowest and highest points, and where it reaches a value."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from formulavalid.design.term import Term
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_term import sample_paths
from formulavalid.effects.observations import noise_variance
from formulavalid.inference.covariance import t_quantile
from formulavalid.numerics.arrays import Array

_PATHS, _FINE = 4_000, 2_000
# The curve says nothing where its standard error is this many times that at a typical row, and
# also exceeds that of the mean of so many rows.
_VAGUE, _FEW_ROWS = 5, 5
# A tail is long if it adds this share to the range of the other rows.
_LONG_TAIL = 0.15


class Extreme(NamedTuple):
    """`value` is on the link's scale."""

    estimate: float
    lower: float
    upper: float
    value: float
    interior: bool


class Crossing(NamedTuple):
    estimate: float
    se: float
    lower: float
    upper: float
    interior: bool


def without_tails(fitted: FittedCurve[Term], code: int = 0) -> Array:
    """The range of x, less any long tail that holds one row in two hundred."""
    own = fitted.fit.problem.points[fitted.x.key][fitted.level_rows(code)]
    count, ends = len(own) // 200, np.array([own.min(), own.max()])
    inner = np.partition(own, [count, -count - 1])[[count, -count - 1]]
    return np.where(
        (np.abs(inner - ends) > _LONG_TAIL * np.ptp(inner)) & (inner[0] < inner[1]), inner, ends
    )


def informed(fitted: FittedCurve[Term], code: int, x: Array) -> Array:
    """Those of `x` that lie neither in a gap of the data nor among a few stray rows."""
    fit, covariance, size = fitted.fit, fitted.model.covariance, len(fitted.fit.solution.coef)
    own = fit.problem.points[fitted.x.key][fitted.level_rows(code)]
    typical = np.quantile(own, np.linspace(0.05, 0.95, 19), method="nearest")
    rows = fitted.rows(fitted.points_at(np.append(typical, x), code), 0)[0][:, :size]
    usual, errors = np.split(
        covariance.errors(rows - rows[: len(typical)].mean(axis=0)), [len(typical)]
    )
    few = np.sqrt(fit.scale / (_FEW_ROWS * fit.solution.weights.mean()))
    return np.asarray(x[~(errors > max(_VAGUE * np.sqrt(np.mean(usual**2)), few))])


def _lowest(paths: Array) -> tuple[Array, Array]:
    """Each path's first and last place at its minimum. They differ on a level stretch."""
    is_low = paths <= paths.min(axis=1, keepdims=True) + 1e-12 * np.ptp(
        paths, axis=1, keepdims=True
    )
    return is_low.argmax(axis=1), is_low.shape[1] - 1 - is_low[:, ::-1].argmax(axis=1)


def _plausible(
    fitted: FittedCurve[Term], rows: Array, sign: float, alpha: float
) -> tuple[int, int]:
    """The rows between which the curves that the covariance allows are lowest."""
    covariance, estimate = fitted.model.covariance, sign * fitted.estimate(rows)
    gaps = rows - rows[np.argmin(estimate)]
    paths = sample_paths(gaps @ covariance.root[: gaps.shape[1]], _PATHS)
    if not np.all(np.isfinite(paths)):
        return 0, len(rows) - 1
    dof = min(float(np.median(covariance.dof(gaps[gaps.any(axis=1)]))) if gaps.any() else 1, 1e6)
    paths /= np.sqrt(np.random.default_rng(1).chisquare(dof, (_PATHS, 1)) / dof)
    first, last = _lowest(estimate + paths)
    return int(np.quantile(first, alpha / 2, method="lower")), int(
        np.quantile(last, 1 - alpha / 2, method="higher")
    )


def extreme(fitted: FittedCurve[Term], code: int, sign: float, alpha: float) -> Extreme:
    """The minimum of `sign` times the curve. A long tail counts only if it plainly holds that."""
    x, (low, high) = fitted.nodes(code), without_tails(fitted, code)
    found = _extreme_among(fitted, code, x, sign, alpha)
    if found.lower < high and found.upper > low and (x[0] < low or x[-1] > high):
        return _extreme_among(fitted, code, np.unique(x.clip(low, high)), sign, alpha)
    return found


def _extreme_among(
    fitted: FittedCurve[Term], code: int, x: Array, sign: float, alpha: float
) -> Extreme:
    """Corners are held while the curve is drawn afresh, and then bring their own intervals."""
    size = len(fitted.fit.solution.coef)
    for _ in range(2):  # The second grid is finer where the first found the answer.
        x = informed(fitted, code, x)
        nodes, rows = x, fitted.rows(fitted.points_at(x, code), 0)[0][:, :size]
        low, high = _plausible(fitted, rows, sign, alpha)
        values = sign * fitted.estimate(rows)
        first, last = (int(own[0]) for own in _lowest(values[None]))
        low, high = min(low, first), max(high, last)
        padded = np.pad(x, 1, "edge")
        interval = np.linspace(padded[low], padded[high + 2], 200)
        x = np.unique(
            np.concatenate([x, interval, np.linspace(padded[first], padded[first + 2], 100)])
        )
    lower, upper = fitted.with_corners(code, nodes[low], nodes[high], alpha)
    interior = bool(nodes[0] < lower and upper < nodes[-1])
    return Extreme((nodes[first] + nodes[last]) / 2, lower, upper, sign * values[first], interior)


def _where_zero(x: Array, values: Array, i: int) -> float:
    """Between places i and i + 1."""
    before, after = values[i : i + 2]
    return float(x[i] + (x[i + 1] - x[i]) * (before / (before - after) if before != after else 0))


def _with_noise(
    fitted: FittedCurve[Term], code: int, x: Array, band: pd.DataFrame, readings: int, alpha: float
) -> pd.DataFrame:
    """The band for a mean of new observations, which weigh what the rows beside them do."""
    problem, rows, mean = fitted.fit.problem, fitted.level_rows(code), band["estimate"].to_numpy()
    at, codes = np.unique(problem.points[fitted.x.key][rows], return_inverse=True)
    logs = np.bincount(codes, np.log(problem.own_weights[rows])) / np.bincount(codes)
    weights = readings * np.exp(np.interp(x, at, logs))
    scale, dof = noise_variance(fitted.model, fitted.points_at(x, code), mean, 0.0, weights)
    noise = np.sqrt(scale / weights)
    below, above = (
        np.hypot(band[end] - mean, t_quantile(dof, alpha) * noise) for end in ("lower", "upper")
    )
    return band.assign(se=np.hypot(band["se"], noise), lower=mean - below, upper=mean + above)


def crossings(
    fitted: FittedCurve[Term], code: int, target: float, alpha: float, readings: int | None = None
) -> list[Crossing]:
    """Where the curve equals `target`, each with the stretch over which its band holds that value
    (Fieller 1954). A curve that never does gives one with no estimate, and so does each stretch
    where it comes within its band's reach of the target."""
    x = informed(fitted, code, fitted.nodes(code, _FINE))
    band = fitted.band(fitted.points_at(x, code), alpha)
    band = _with_noise(fitted, code, x, band, readings, alpha) if readings else band
    gaps, lows, highs = (band[name].to_numpy() - target for name in ("estimate", "lower", "upper"))
    # Zero or less where the band holds the target.
    outside = np.nan_to_num(np.maximum(lows, -highs), nan=-1.0)
    clear = np.flatnonzero(outside > 0)

    def stretch(before: int, after: int) -> tuple[float, float, bool]:
        """Out to the nearest clear places, from `before` down and from `after` up."""
        left, right = clear[clear <= before], clear[clear >= after]
        edges = [lows if lows[i] > 0 else highs for i in (*left[-1:], *right[:1])]
        lower = _where_zero(x, edges[0], left[-1]) if len(left) else x[0]
        upper = _where_zero(x, edges[-1], right[0] - 1) if len(right) else x[-1]
        return lower, upper, bool(len(left) and len(right))

    found = []
    for i in np.flatnonzero((gaps[:-1] * gaps[1:] <= 0) & (gaps[1:] != gaps[:-1])).tolist():
        if gaps[i] == 0 and i and gaps[i - 1] != 0:  # The step before has counted it.
            continue
        is_jump = x[i + 1] == np.nextafter(x[i], np.inf)
        at = x[i + 1] if is_jump else _where_zero(x, gaps, i)
        error = np.interp(at, x, band["se"]) * (x[i + 1] - x[i]) / abs(gaps[i + 1] - gaps[i])
        lower, upper, interior = stretch(i, i + 1)
        if is_jump:
            lower, upper = fitted.with_corners(code, lower, upper, alpha)
        found.append(Crossing(at, np.nan if is_jump else error, lower, upper, interior))
    held = np.flatnonzero(outside <= 0)
    if not len(held):
        return found or [Crossing(np.nan, np.nan, np.nan, np.nan, False)]
    if not found:
        return [Crossing(np.nan, np.nan, *stretch(held[0] - 1, held[-1] + 1)[:2], False)]
    for run in np.split(held, np.flatnonzero(np.diff(held) > 1) + 1):
        lower, upper, _ = stretch(run[0] - 1, run[-1] + 1)
        # Where the curve moves away, the band holds the target only for lack of data.
        beside = np.intersect1d(clear, [run[0] - 1, run[-1] + 1])
        is_nearing = np.all(np.abs(gaps[run]).min() < np.abs(gaps[beside]))
        if is_nearing and not any(own.lower <= upper and lower <= own.upper for own in found):
            found.append(Crossing(np.nan, np.nan, lower, upper, False))
    return found
