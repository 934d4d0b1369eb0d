"""The profile Q(B) of each break, and the interval that follows from it."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.blocks import Block
from formulavalid.fitting.coefficients import solve_working
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.problem import Problem
from formulavalid.inference.covariance import Covariance, t_quantile
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinge_pool import Break, HingePool
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.term import BrokenLine

# One pool serves all the lines of a fit.
_pools = WeakKeyDictionary[ErrorModel, HingePool]()


@dataclass(frozen=True)
class BreakProfile:
    """One break. `excess` is the rise in Q at `positions` with the other breaks held, and `limit`
    the rise at which the interval ends. `gain` is the fall in Q that it brings, and `room` the
    range that it was sought in. A kink's `squares` are each position's t² against it."""

    estimate: float
    lower: float
    upper: float
    on_bound: bool
    rivals: Array
    positions: Array
    excess: Array
    limit: float
    gain: float
    room: tuple[float, float]
    identified: bool = True
    squares: Array = field(default_factory=lambda: np.empty(0))

    def unidentified(self) -> BreakProfile:
        lower, upper = min(self.lower, self.room[0]), max(self.upper, self.room[1])
        return replace(self, lower=lower, upper=upper, rivals=np.empty(0), identified=False)


def _estimated(fit: Fit) -> list[BrokenLine]:
    return [line for line in fit.problem.each(BrokenLine) if line.estimated and not line.has_jumps]


def _partial_pool(
    errors: ErrorModel, lines: list[BrokenLine], straight: Problem, knots: list[Array]
) -> HingePool:
    """Under Cox's own information, which the working model overstates."""
    columns = [straight.named(line).block(straight.points).to_array() for line in lines]
    null = NullModel(errors, [*lines], columns, refit=False)
    sets = [HingeSet.at(line.axis, own, line.flat) for line, own in zip(lines, knots, strict=True)]
    hinges = Directions(
        null, Block.dense(np.hstack([own.block(own.nodes).to_array() for own in sets]))
    )
    products = hinges.against(null.resid[:, None])[:, 0]
    return HingePool(
        lines, [own.nodes for own in sets], hinges.gram(), products, hinges.raw_squares
    )


def _pool(errors: ErrorModel) -> HingePool:
    """The positions at which every estimated line's profile is taken: closest round its breaks."""
    fit = errors.fit
    lines = _estimated(fit)
    straight = fit.problem.replacing(*(line.with_count(line.count) for line in lines))
    # A Cox model's hinges are dense, so on many rows there are fewer.
    size = 300 if fit.baseline is None else int(np.clip(1e7 / len(fit.problem.y), 20, 300))
    knots = []
    for line in lines:
        axis, count = line.axis, size // len(lines)
        nearby = axis.around(line.breaks, len(axis.knots) / 8, 1.25 if line.count < 4 else 1.8)
        between = np.linspace(axis.sorted[0], axis.sorted[-1], 0 if axis.grid else count // 2)
        ends = [edge for j in range(line.count) for edge in axis.room(np.delete(line.breaks, j))]
        ends = (
            [] if axis.grid else [np.clip(edge, axis.sorted[0], axis.sorted[-1]) for edge in ends]
        )
        knots.append(np.concatenate([axis.spread(count), nearby, between, line.breaks, *ends]))
    if fit.baseline is not None:
        return _partial_pool(errors, lines, straight, knots)
    return HingePool.against(solve_working(straight, fit.solution), lines, knots)


def inflation(root: Array, assumed: Array, contrast: Array) -> float:
    """The variance of a combination under one root of the covariance, over that under another."""
    robust, plain = (np.sum((contrast @ own[: len(contrast)]) ** 2) for own in (root, assumed))
    return float(robust / plain) if plain > 0 else 1.0


def _crossing(positions: Array, roots: Array, inside: int, outside: int, level: float) -> float:
    if not 0 <= outside < len(positions):
        return float(positions[inside])
    return float(np.interp(level, roots[[inside, outside]], positions[[inside, outside]]))


def rivals(positions: Array, excess: Array, best: int, limit: float) -> Array:
    """Other minima within the limit, each with a real ridge between it and the next."""
    found = []
    for side in (np.arange(best, len(excess)), np.arange(best, -1, -1)):
        ridge, valley = 0.0, None
        for i in side:
            if valley is not None and excess[i] > excess[valley] + limit / 2:
                found.append(valley)
                ridge, valley = 0.0, None
            ridge = max(ridge, excess[i])
            deep = excess[i] < limit and (ridge > limit or ridge - excess[i] > limit / 2)
            if deep and (valley is None or excess[i] < excess[valley]):
                valley = i
        found += [] if valley is None else [valley]
    return np.asarray(positions[sorted(found)])


def _with_flat_ends(line: BrokenLine, lower: float, upper: float) -> tuple[float, float]:
    """With one x beyond it, a break fits that x exactly, and so just as well anywhere up to it."""
    x, (low, high) = line.axis.distinct, line.axis.within
    return (
        max(x[0], low) if lower <= x[1] and line.flat != "left" else lower,
        min(x[-1], high) if upper >= x[-2] and line.flat != "right" else upper,
    )


def _profile(
    fit: Fit, covariance: Covariance, pool: HingePool, index: int, j: int, alpha: float
) -> BreakProfile:
    lines = _estimated(fit)
    line = lines[index]
    every = [(i, float(at)) for i, own in enumerate(lines) for at in own.breaks]
    place = every.index((index, float(line.breaks[j])))
    others, estimate = every[:place] + every[place + 1 :], every[place][1]
    # A held break keeps its freedom to move a little, through the hinges at the x beside it.
    loose: list[Break] = []
    for owner, at in others:
        knots = lines[owner].axis.knots
        after = min(int(np.searchsorted(knots, at, "right")), len(knots) - 1)
        loose += [(owner, float(knot)) for knot in knots[after - 1 : after + 1]]
    own = slice(pool.starts[index], pool.starts[index + 1])
    low, high = (edges[j] for edges in line.axis.room(np.delete(line.breaks, j)))
    kept = (low <= pool.nodes[own]) & (pool.nodes[own] <= high)
    positions, gains = pool.nodes[own][kept], pool.single_gains(others)[own][kept]
    best = int(np.searchsorted(positions, estimate))
    freed = pool.single_gains(loose)[own][kept] if others else gains
    excess = np.maximum(freed[best] - freed, 0.0)
    tangent = np.eye(len(covariance.root))[len(fit.solution.coef) + place]
    noise = 1e-10 * float(pool.single_gains(()).max())
    scale = fit.scale if fit.df_resid and not fit.is_exact else 0.0
    assumed = covariance.working_root if fit.baseline is None else covariance.model_root
    critical = t_quantile(covariance.profile_dof(tangent[None]), alpha)[0]
    limit = max(scale * inflation(covariance.root, assumed, tangent) * critical**2, noise, 1e-290)
    inside, roots = np.flatnonzero(excess <= limit), np.sqrt(excess)
    lower, upper = _with_flat_ends(
        line,
        _crossing(positions, roots, inside[0], inside[0] - 1, np.sqrt(limit)),
        _crossing(positions, roots, inside[-1], inside[-1] + 1, np.sqrt(limit)),
    )
    return BreakProfile(
        estimate,
        lower,
        upper,
        best in (0, len(positions) - 1),
        rivals(positions, excess, best, limit),
        positions,
        np.maximum(gains[best] - gains, 0.0),
        limit,
        float(gains[best]),
        (low, high),
        identified=upper - lower < np.ptp(line.axis.distinct),
        squares=excess / limit * critical**2,
    )


def break_profiles(
    errors: ErrorModel, covariance: Covariance, line: BrokenLine, alpha: float
) -> list[BreakProfile]:
    """A profile for each estimated break of `line`.

    The interval holds every B whose Q is within t²σ² of the minimum, with σ² rescaled by the
    ratio of the break's robust variance to its classical one.
    """
    if errors not in _pools:
        _pools[errors] = _pool(errors)
    fit, pool = errors.fit, _pools[errors]
    index = [own.label for own in _estimated(fit)].index(line.label)
    return [_profile(fit, covariance, pool, index, j, alpha) for j in range(line.count)]
