"""The coefficients of a model whose breaks and basis sizes are settled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formulavalid.arrays import Array
from formulavalid.fitting.design import Design
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.least_squares import least_squares
from formulavalid.fitting.likelihood import Variances
from formulavalid.fitting.problem import Fit, Problem
from formulavalid.fitting.solution import Solution

_ITERATIONS = 100


def solve_linear(
    problem: Problem,
    design: Design,
    y: Array,
    weights: Array,
    like: Solution | None = None,
    search: bool = True,
) -> Solution:
    """One weighted linear model. Variances start from those of `like`, or stay there."""
    if not problem.is_mixed:
        return least_squares(problem, design, y, weights)
    from formulavalid.fitting.mixedlm import PenalizedMixedLM

    previous: Variances | None = like.mixed.variances if like and like.mixed else None
    return PenalizedMixedLM(problem, design, y, weights).solve(previous, search)


def iterate(
    problem: Problem,
    solve: Callable[[Array, Array], Array],
    predictor: Array | None = None,
    penalised: bool = False,
) -> tuple[Array, str]:
    """Solve working linear models until the predictor (offset included) stands still.

    Returns it with "converged", "separated" (it runs to infinity at no cost) or "failed".
    """
    family, y, weights = problem.family, problem.y, problem.weights
    deviance = np.inf
    predictor = family.start(y, weights) if predictor is None else predictor
    for _ in range(_ITERATIONS):
        working, working_weights = family.working(y, weights, predictor)
        if not (np.all(np.isfinite(working)) and np.all(np.isfinite(working_weights))):
            break
        step = solve(working - problem.offset, working_weights) + problem.offset - predictor
        moved = float(np.abs(step).max())
        # A penalised fit may rightly give up some deviance as λ changes.
        allowed = 2 * deviance + len(y) if penalised else deviance * (1 + 1e-9) + 1e-9
        for _ in range(30):
            trial = family.deviance(y, family.mean(predictor + step), weights)
            if np.isfinite(trial) and trial <= allowed:
                break
            step /= 2
        predictor, change, deviance = predictor + step, abs(deviance - trial), trial
        unit = (
            1.0 if family.link_name not in ("identity", "inversepower") else np.abs(predictor).max()
        )
        if moved < (1e-5 if penalised else 1e-7) * unit:
            return predictor, "converged"
        if family.is_count and moved > 0.2 * unit and change < 1e-8 + 1e-13 * deviance:
            return predictor, "separated"
    return predictor, "separated" if family.is_count and deviance < 1e-3 else "failed"


def _separation(problem: Problem, solution: Solution) -> Unidentified:
    sizes = [
        (np.ptp(block.dot(np.eye(block.width)[j] * solution.coef[span])), term.owner(j))
        for term, block, span in zip(
            problem.terms, solution.design.blocks, solution.design.spans, strict=True
        )
        for j in range(block.width)
    ]
    size, owner = max(sizes)
    culprit = owner if size > 1 else "The model"
    return Unidentified(
        f"Perfect separation: {culprit} predicts some outcomes without error (all events, or "
        "none), so its coefficient is infinite. Remove the term or merge its levels."
    )


def fit_coefficients(problem: Problem, like: Fit | None = None) -> Fit:
    """Fit the model, starting from `like`, a fit to the same rows with the same penalties."""
    design = Design.at(problem.terms, problem.points)
    solution = like.solution if like else None
    if problem.family.is_linear:
        y = problem.y - problem.offset if np.ndim(problem.offset) else problem.y
        solution = solve_linear(problem, design, y, problem.weights, solution)
        return Fit(problem, solution, solution.converged)
    solutions: list[Solution] = []

    def solve(y: Array, weights: Array) -> Array:
        try:
            solutions[:] = [solve_linear(problem, design, y, weights, [solution, *solutions][-1])]
        except Unidentified:
            if not solutions or not problem.family.is_count:
                raise
            raise _separation(problem, solutions[0]) from None  # The weights have vanished.
        return solutions[0].predictor

    start = like.solution.predictor + problem.offset if like else None
    _, outcome = iterate(problem, solve, start, problem.is_mixed)
    if not solutions:
        raise Unidentified(f"The {problem.family.link_name} link does not suit these responses.")
    if outcome == "separated":
        raise _separation(problem, solutions[0])
    fit = Fit(problem, solutions[0])
    if not np.isfinite(fit.deviance):
        raise Unidentified(
            f"The fit did not converge to valid means under the {problem.family.link_name} link."
        )
    return replace(fit, converged=outcome == "converged" and solutions[0].converged)


def null_deviance(problem: Problem) -> float:
    """The deviance of a constant, with the offset."""
    predictor, _ = iterate(
        problem, lambda y, weights: np.full(len(y), np.average(y, weights=weights))
    )
    return problem.family.deviance(problem.y, problem.family.mean(predictor), problem.weights)
