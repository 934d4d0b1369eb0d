"""Whether a spline has basis functions enough, and its enlargement where k was left open."""

import numpy as np
from scipy import special

from formulavalid import limits
from formulavalid.dependence.axes import Axis
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.numerics.linalg import chunks, distinct_count
from formulavalid.terms.ps.smooth import Smooth, Spline

_LARGEST_CURVE, _LARGEST_SURFACE = 320, 700
# −2 log likelihood that a larger basis must gain.
_WORTHWHILE = 4.0
# Up to this many rows, bins are too thin to show a quick cycle. A χ² at the 0.1% level shows it.
_FEW_ROWS, _PLAINLY = 2_000, 10.8


def _missed(fit: Fit, term: Spline, direction: int) -> tuple[float, float]:
    """How far residuals averaged in narrow bins exceed chance, as normal scores: one that allows
    for unequal variance, and one that does not and so sees more in small samples."""
    margin, solution = term.margins[direction], fit.solution
    x = fit.problem.points[term.variables[direction].key]
    count = min(max(4 * margin.k, min(len(x) // 8, 600)), len(x))
    by = term.by if isinstance(term, Smooth) else None
    low, per_unit = x.min(), (count - 1e-6) / np.ptp(x)
    totals = np.zeros((3, count * (len(by.levels) if by else 1)))
    resid, precision = solution.resid, solution.noise.precision(solution.weights)
    if solution.noise.correlation is not None:
        resid, precision = (
            solution.noise.whiten(resid[:, None], solution.weights)[:, 0],
            np.ones(len(x)),
        )
    rss = float(np.einsum("i,i,i->", precision, resid, resid))
    for rows in chunks(len(x), 2):
        bins = ((x[rows] - low) * per_unit).astype(np.int64)
        bins += count * fit.problem.points[by.key][rows] if by else 0
        scores = precision[rows] * resid[rows]
        for total, values in zip(totals, (scores, scores * scores, precision[rows]), strict=True):
            total += np.bincount(bins, values, len(total))
    sums, squares, weights = totals[0] ** 2, totals[1], totals[2]
    used = weights > 0
    edf = float(solution.column_edf[fit.span(term)].sum()) ** (1 / len(term.margins))
    spare = max(used.sum() - edf - 1, 1.0)
    # In a bin without events, the residuals are all alike and show none of their variance.
    least = weights * fit.problem.scale_bounds[0] if fit.problem.family.is_discrete else 0.0
    robust = np.sum(sums / np.maximum(np.maximum(squares, least), 1e-290))
    plain = np.sum(sums[used] / weights[used])
    rest = max(fit.df_resid - spare, 1.0)
    ratio = plain / spare / max((rss - plain) / rest, 1e-12 * rss)
    tails = special.chdtrc(used.sum(), robust), special.fdtrc(spare, rest, ratio)
    first, second = -special.ndtri(np.clip(tails, 1e-300, 1.0))
    return float(first if tails[0] > 1e-300 else 37 + robust / len(x)), float(second)


def shortfalls(fit: Fit, term: Spline, eager: bool = False) -> list[int]:
    """The directions in which the basis seems too small, the clearest first.

    `eager` also counts a basis that is merely close to used up.
    """
    if fit.is_exact:
        return []
    used = fit.solution.column_edf[fit.span(term)].sum() / term.size
    found = []
    for direction, margin in enumerate(term.margins):
        x = fit.problem.points[term.variables[direction].key]
        if margin.lam is None and margin.k < distinct_count(x, margin.k + 1):
            robust, plain = _missed(fit, term, direction)
            if (
                robust > 3.1
                or (used > 0.7 and plain > 2.3)
                or (
                    eager
                    and (plain > 2.3 or (used > 0.75 and (plain > 1 or len(x) < 10 * term.size)))
                )
            ):
                found.append((-robust, direction))
    return [direction for _, direction in sorted(found)]


def _alike(fit: Fit, term: Spline) -> bool:
    """Whether neighbouring residuals are alike, as after a cycle too quick for the basis."""
    if (
        len(term.variables) > 1
        or fit.is_exact
        or len(fit.problem.y) > _FEW_ROWS
        or term.margins[0].lam is not None
    ):
        return False
    sparse = fit.problem.family.is_sparse(fit.solution.weights)
    return not sparse and _serial_gain(fit, term) > _PLAINLY


def _enlarged(fit: Fit, term: Spline) -> Spline | None:
    if not any(margin.adjustable for margin in term.margins):
        return None
    for direction in shortfalls(fit, term, eager=True) or [0] * _alike(fit, term):
        margin, x = term.margins[direction], fit.problem.points[term.variables[direction].key]
        others = term.size // margin.k
        distinct = distinct_count(x, 4 * margin.k)
        if isinstance(term, Smooth):
            room = (limits.COEFFICIENTS // 4 - fit.solution.design.width + term.size) // others
            k = min(2 * margin.k, _LARGEST_CURVE, distinct, max(len(x) * 2 // 3, 10), room)
        else:
            k = min(2 * margin.k, _LARGEST_SURFACE // others, distinct // 2, len(x) // 2 // others)
        if margin.adjustable and k > 1.15 * margin.k:
            margins = list(term.margins)
            margins[direction] = margin.resized(k)
            return term.with_margins(margins)
    return None


def _criterion(fit: Fit) -> float:
    """−2 log marginal likelihood, by Laplace's approximation outside the Gaussian family."""
    at = fit.solution.mixed
    assert at is not None
    # Undo the scaling of the unpenalised columns, which changes with k.
    fixed = np.log(np.diag(at.products.gram)[:-1][~at.products.penalised]).sum() * at.products.reml
    penalty = at.q - fit.solution.rss
    return float(at.log_det - fixed + at.products.profiled(fit.deviance + penalty)[1])


def _serial_gain(fit: Fit, term: Spline) -> float:
    """What AR(1) errors would gain. A larger basis must do better, or it only follows the noise."""
    if len(term.variables) > 1 or fit.problem.noise.correlation is not None:
        return 0.0
    axis, solution = Axis("", fit.problem.points[term.variables[0].key]), fit.solution
    if axis.has_ties:
        return 0.0
    resid = (solution.resid * np.sqrt(solution.noise.precision(solution.weights)))[axis.order]
    rho = max(resid[1:] @ resid[:-1] / (resid @ resid), 0.0)
    return float(-len(resid) * np.log1p(-(rho**2)))


def enlarge_bases(fit: Fit, kind: type[Spline]) -> Fit:
    """Double each default k for as long as it seems too small; keep the likeliest fit."""
    for term in list(fit.problem.each(kind)):
        trial, bar = fit, None
        while (larger := _enlarged(trial, trial.problem.named(term))) is not None:
            bar = _criterion(fit) - _serial_gain(fit, term) if bar is None else bar
            try:
                trial = fit_coefficients(trial.problem.replacing(larger))
            except Unidentified:  # The smaller basis did fit, and so it stands.
                break
            if _criterion(trial) < bar - _WORTHWHILE:
                fit, bar = trial, _criterion(trial)
            elif not (shortfalls(trial, trial.problem.named(term)) or _alike(trial, term)):
                break
    return fit
