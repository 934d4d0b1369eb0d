"""The profile of each jump's place, and the interval that follows from it."""

import numpy as np
from scipy import special

from formulavalid.dependence.axes import Axis
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.fit import Fit
from formulavalid.inference.covariance import t_quantile
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.axis import BreakAxis
from formulavalid.terms.pwl.contrasts import change_contrasts
from formulavalid.terms.pwl.jump_search import JumpSearch, jump_critical
from formulavalid.terms.pwl.profile import BreakProfile, inflation, rivals
from formulavalid.terms.pwl.term import BrokenLine

_SHOWN, _NEIGHBOURS = 300, 5


def _limit(model: FittedModel, line: BrokenLine, j: int, alpha: float) -> float:
    """The rise in Q at which the interval ends. The errors' variance is their long-run one, or that
    of the rows beside the jump."""
    fit, covariance = model.fit, model.covariance
    if fit.is_exact or not fit.df_resid:
        return 0.0
    contrast, local = change_contrasts(fit, line)[j], 1.0
    if (variance := model.errors.estimates.variance) is not None and fit.problem.noise.is_plain:
        row = int(np.searchsorted(line.axis.sorted, line.breaks[j]))
        local = variance.values[
            line.axis.sorting.order[max(row - _NEIGHBOURS, 0) : row + _NEIGHBOURS]
        ].mean()
    # The variance is itself uncertain, as far as Student's t exceeds the normal.
    critical = t_quantile(covariance.profile_dof(contrast[None]), alpha)[0]
    doubt = (critical / special.ndtri(1 - alpha / 2)) ** 2
    size = fit.scale * max(inflation(covariance.root, covariance.working_root, contrast), local)
    return float(jump_critical(alpha) * size * doubt)


def _true_over_working(fit: Fit, line: BrokenLine, j: int, places: Array) -> Array | float:
    """How many times the working model's rise the true rise in deviance is, as rows pass to the
    other side of a jump with the coefficients held. A large jump is far from quadratic."""
    problem, at, axis = fit.problem, fit.solution, line.axis
    if problem.family.is_linear or not problem.noise.is_plain:
        return 1.0
    changes, gaps = (
        (change_contrasts(fit, line) @ at.coef)[j :: line.count],
        axis.x - line.breaks[j],
    )
    shifts = np.where(gaps < 0, 1, -1) * (changes[0] + gaps * changes[1:].sum())
    rows = np.searchsorted(axis.sorted, np.append(line.breaks[j], places))

    def rises(each: Array) -> Array:
        totals = np.append(0, np.cumsum(np.nan_to_num(each, posinf=0)[axis.sorting.order]))[rows]
        return np.asarray(np.abs(totals[1:] - totals[0]) + 1e-9)

    with np.errstate(all="ignore"):
        moved = problem.family.link.mean(at.predictor + problem.offset + shifts)
        if fit.baseline is not None:
            moved = fit.expected * np.exp(shifts)
        after, before = (
            problem.family.row_deviances(problem.y, own, problem.weights)
            for own in (moved, fit.expected)
        )
    return np.asarray(rises(after - before) / rises(at.weights * shifts * (shifts - 2 * at.resid)))


def _earliest(axis: BreakAxis, first: float) -> float:
    """On a lattice such as years, a break is one of its places. Otherwise the level may have
    changed anywhere after the x before."""
    if Axis("", axis.distinct).is_time:
        return first
    return float(np.nextafter(axis.before(first), np.inf))


def jump_profile(model: FittedModel, line: BrokenLine, j: int, alpha: float) -> BreakProfile:
    fit, axis, others = model.fit, line.axis, np.delete(line.breaks, j)
    room = tuple(edges[j] for edges in axis.room(others))
    places, gains = JumpSearch(fit.problem, fit.solution, line).gains(others, line.breaks[[j]])
    kept = (room[0] <= places) & (places <= room[1])
    places, gains = places[kept], gains[kept]
    best = int(np.searchsorted(places, line.breaks[j]))
    excess = np.maximum(gains[best] - gains, 0.0) * _true_over_working(fit, line, j, places)
    limit = max(_limit(model, line, j, alpha), 1e-10 * gains[best])
    first, last = np.flatnonzero(excess <= limit)[[0, -1]]
    # Where some places were not tried, the interval takes in all up to the next that was.
    lower = axis.knots[np.searchsorted(axis.knots, places[first - 1]) + 1] if first else places[0]
    upper = places[last]
    if last + 1 < len(places):
        upper = axis.knots[np.searchsorted(axis.knots, places[last + 1]) - 1]
    nearby = axis.around(line.breaks[[j]], len(places), 1.1)
    shown = np.isin(places, np.append(axis.spread(_SHOWN), nearby))
    return BreakProfile(
        float(line.breaks[j]),
        max(_earliest(axis, lower), axis.within[0]),
        float(upper),
        best in (0, len(places) - 1),
        _distant_rivals(places[shown], excess[shown], line.breaks[j], limit),
        places[shown],
        excess[shown],
        limit,
        float(gains[best]),
        (places[0], places[-1]),
    )


def _distant_rivals(places: Array, excess: Array, estimate: float, limit: float) -> Array:
    """The profile is jagged, so only a minimum beyond a ridge of twice the limit is a rival."""
    best = int(np.searchsorted(places, estimate))
    found = np.searchsorted(places, rivals(places, excess, best, 2 * limit))
    apart = [
        i for i in found if excess[min(i, best) : max(i, best)].max() > 2 * limit > 2 * excess[i]
    ]
    return np.asarray(places[apart])
