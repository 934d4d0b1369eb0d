"""Whether the mean jumps: the best step against a kink or a curve, beside a continuous line."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.margin import Margin
from formulavalid.fitting.coefficients import fit_coefficients, solve_working
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.problem import Problem
from formulavalid.inference.alternatives import Alternative, random_columns
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.axis import BreakAxis, JumpAxis
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.jump_search import JumpSearch
from formulavalid.terms.pwl.more_breaks import (
    best_of,
    candidates,
    hinge_directions,
    jump_directions,
)
from formulavalid.terms.pwl.placement import with_breaks
from formulavalid.terms.pwl.term import BrokenLine, Step, segment_columns

# With fewer distinct x, a curve can pass through all their means.
_FEWEST_VALUES = 8
_KINKS = 24
_WORDS, _NO_ROOM = "the change is continuous", "The other terms leave no room for a jump."


def _level_axis(axis: BreakAxis) -> JumpAxis:
    return JumpAxis(axis.sorting, axis.min_size, axis.end_size, None, axis.within, sloped=False)


def _steps(null: NullModel, axis: JumpAxis, room: tuple[float, float]) -> Alternative:
    knots = candidates(null, replace(axis, within=room), np.empty(0))
    directions = jump_directions(null, axis, knots, sloped=False)
    if not directions.width:
        raise Inapplicable(_NO_ROOM)
    return best_of(directions)


def _evened(axis: BreakAxis) -> Array:
    """Halfway between x and its ranks, so that a curve can bend where the rows crowd."""
    counts = axis.sorting.counts
    ranks = (np.cumsum(counts) - counts / 2) / len(axis.x)
    places = ranks + (axis.distinct - axis.distinct[0]) / np.ptp(axis.distinct)
    return np.asarray(np.repeat(places, counts)[axis.sorting.rank])


def _curve(null: NullModel, label: str, x: Array) -> Alternative:
    block = Margin.learn(label, x, most=20).penalised_basis(x)
    return replace(random_columns(null, block, averaged=False), is_rival=True)


def _kinks(null: NullModel, axis: BreakAxis) -> Alternative:
    knots = axis.sorted[np.linspace(0, len(axis.x) - 1, _KINKS).astype(int)]
    knots = np.union1d(knots, np.linspace(axis.sorted[0], axis.sorted[-1], _KINKS))
    return replace(best_of(hinge_directions(null, axis, knots)), is_rival=True)


def _test(
    errors: ErrorModel, line: BrokenLine, held: Array, room: tuple[float, float], settings: Settings
) -> TestResult:
    x, evened = line.axis.x, _evened(line.axis)
    if len(line.axis.distinct) < _FEWEST_VALUES + held.shape[1]:
        raise Inapplicable(
            f"There are too few values of {line.x.label} to tell a jump from a bend."
        )
    null = NullModel(
        errors,
        [line],
        [line.axis.free_level, np.column_stack([x - x[0], evened]), held],
        line.x.key,
        refit=False,
    )
    departures = [
        partial(_steps, axis=_level_axis(line.axis), room=room),
        partial(_curve, label=line.label, x=evened),
        partial(_kinks, axis=line.axis),
    ]
    found = shape_test(null, departures, _WORDS, settings, with_textbook=False)
    method = (
        "A jump was tested by the likelihood ratio of the best step to the best kink or smooth "
        "curve."
    )
    return replace(found, method=method, note="")


def _with_step(fit: Fit, line: BrokenLine) -> tuple[float, Problem] | None:
    """The best step beside this `line`, and the RSS that it leaves in the fit's working model."""
    step = Step(f"a jump in {line.label}", line.x, _level_axis(line.axis), 1, None)
    problem = replace(fit.problem, terms=(*fit.problem.replacing(line).terms, step))
    with suppress(Unidentified):
        for _, at in JumpSearch(problem, fit.solution, step).run()[0]:
            problem = problem.replacing(step.placed(np.array([at])))
            return solve_working(problem, fit.solution).rss, problem
    return None


def _best_stepped(fit: Fit, line: BrokenLine) -> Problem:
    """A continuous line spends its kinks on imitating a jump. So a step takes the place of a kink
    if it fits better there, and otherwise stands beside them."""
    swaps = filter(None, (_with_step(fit, line.without(j)) for j in range(line.searched)))
    better = [own for own in swaps if own[0] < fit.solution.rss]
    if found := min(better, key=lambda own: own[0]) if better else _with_step(fit, line):
        return found[1]
    raise Inapplicable(_NO_ROOM)


def jump_in_continuous(errors: ErrorModel, line: BrokenLine, settings: Settings) -> TestResult:
    """`details` has the first x after the likeliest jump, as `at`."""
    if line.known:  # Beside a kink that is held at a jump, one more would imitate it.
        with suppress(Unidentified):
            errors = errors.of(with_breaks(errors.fit, line, line.count))
            line = errors.fit.problem.named(line)
    fit, stepped = errors.fit, _best_stepped(errors.fit, line)
    own, step = stepped.named(line), stepped.terms[-1]
    assert isinstance(step, Step)
    if not errors.estimates.noise.is_plain and fit.problem.noise.is_plain:
        # A jump that the fit has missed passes for correlation, or for a larger variance.
        with suppress(Unidentified):
            errors = errors.anew(fit_coefficients(stepped, fit)).of(fit)
    held = segment_columns(line.axis.x, own.breaks, None, own.origin)
    found = _test(errors, line, held, line.axis.within, settings)
    return replace(found, details={"at": float(step.breaks[0])})


def jump_is_real(errors: ErrorModel, line: BrokenLine, j: int, settings: Settings) -> TestResult:
    """One estimated jump, against a continuous change in its place. The others are held."""
    axis, fewer = line.axis, line.without(j)
    low, high = (edges[j] for edges in axis.room(fewer.breaks))
    held = fewer.block(errors.fit.problem.points).to_array()
    if line.has_slopes:
        held = np.hstack([held, _best_hinge(errors, line, held, (low, high))])
    return _test(errors, line, held, (low, high), settings)


def _best_hinge(
    errors: ErrorModel, line: BrokenLine, held: Array, room: tuple[float, float]
) -> Array:
    null = NullModel(errors, [line], [held], line.x.key, refit=False)
    knots = candidates(null, replace(line.axis, within=room), np.empty(0))
    hinges = Directions(null, HingeSet.at(line.axis, knots, None).block(knots))
    norms = np.maximum(np.diag(hinges.gram()), 1e-11 * hinges.raw_squares + 1e-290)
    best = knots[np.argmax(hinges.against(null.resid[:, None])[:, 0] ** 2 / norms)]
    return np.asarray(np.maximum(line.axis.x - best, 0)[:, None])
