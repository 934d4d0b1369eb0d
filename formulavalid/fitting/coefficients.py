"""The coefficients of a model whose breaks and basis sizes are settled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.hazards import centred
from formulavalid.fitting.identifiability import Separated, Unidentified
from formulavalid.fitting.least_squares import least_squares
from formulavalid.fitting.marginal import maximise
from formulavalid.fitting.mixed.likelihood import Variances
from formulavalid.fitting.mixed.sums import Sums
from formulavalid.fitting.mixed.variance_search import VarianceSearch
from formulavalid.fitting.noise import Noise
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.risk_sets import Baseline
lazy from formulavalid.fitting.mixed.model import PenalizedMixedLM

_ITERATIONS = 100
# For a Cox model: how far the deviance may rise as λ changes, and how far on the log scale its
# quadratic is trusted.
_PENALTY_SLACK, _REACH, _NEARBY_STEPS = 25.0, 10.0, 20
# A row's variance once its mean has run to 0, or its probability to 1.
_VANISHED = 1e-6
# On the log or logit scale, a mean is at its limit to working precision from here on.
_FAR_OUT = 40
# The working residual of an event whose chance is one in twenty.
_LARGEST_RESID = 20.0


def _whitened(
    noise: Noise, design: Design, y: Array, weights: Array
) -> tuple[Design, Array, Array]:
    """The same model with independent errors. Each subject is a series, so keeps its own rows."""
    if noise.correlation is None:
        return design, y, noise.precision(weights)
    blocks = tuple(Block.dense(noise.whiten(block.to_array(), weights)) for block in design.blocks)
    subject = design.subject and replace(
        design.subject, values=noise.whiten(design.subject.values, weights)
    )
    return Design(blocks, subject), noise.whiten(y[:, None], weights)[:, 0], np.ones(len(y))


def solve_linear(
    problem: Problem,
    design: Design,
    y: Array,
    weights: Array,
    previous: Variances | None = None,
    search: bool = True,
) -> Solution:
    """One weighted linear model. Variances start from the `previous` ones, or stay there."""
    if not problem.is_mixed:
        return least_squares(problem, design, y, weights)
    model = PenalizedMixedLM(problem, *_whitened(problem.noise, design, y, weights))
    results = model.fit(start_params=previous, do_cg=search)
    at, coef = model.optimum, model.optimum.coef + model.sums.shift
    effects = at.effects if design.subject else None
    return Solution(
        design, y, weights, coef, at.coef_root, at, results, effects, model.converged, problem.noise
    )


def solve_working(problem: Problem, at: Solution) -> Solution:
    """Other columns in the working linear model of `at`, with its weights and variances held."""
    design = Design.at(problem.terms, problem.points)
    return solve_linear(problem, design, at.y, at.weights, at.variances, search=False)


def _partial_step(
    problem: Problem,
    design: Design,
    y: Array,
    weights: Array,
    baseline: Baseline,
    previous: Variances | None,
) -> Solution:
    """Newton's step on Cox's partial likelihood, with the λ that are best for its quadratic.

    One early event at a stray x makes that quadratic promise a vast gain from a spike. So λ is
    sought only nearby, or held, where the best one would lead far beyond its reach.
    """
    sums = Sums.of(problem, design, y, weights, baseline)
    search = VarianceSearch(sums.products, problem.terms)
    at, converged = search.run(previous)
    for count in (_NEARBY_STEPS, 0):
        if problem.is_mixed and np.isfinite(at.objective):
            step = design.dot(at.coef) + problem.offset - baseline.predictor
            at = at if np.ptp(step) < _REACH else search.step(previous or search.start(), count)
    if np.isinf(at.objective):
        raise Unidentified("The Cox model's information is singular to working precision.")
    coef = centred(problem, design, at.coef)
    return Solution(
        design,
        y,
        weights,
        coef,
        at.coef_root,
        at if problem.is_mixed else None,
        converged=converged,
    )


def _deviance(problem: Problem, predictor: Array) -> tuple[float, Baseline | None]:
    """With a Cox model's baseline hazard, which its next step needs too."""
    family = problem.family
    if family.link.needs_positive and predictor.min() <= 0:
        return np.inf, None
    if (baseline := family.baseline(problem.weights, predictor)) is None:
        return family.deviance(problem.y, family.link.mean(predictor), problem.weights), None
    return -2 * baseline.loglike, baseline


def iterate(
    problem: Problem,
    solve: Callable[[Array, Array, Baseline | None], Array],
    predictor: Array | None = None,
    penalised: bool = False,
    reach: float | None = None,
) -> tuple[Array, str]:
    """Solve working linear models until the predictor (offset included) stands still. `solve` gets
    the working response and weights, and any baseline hazard at which they were taken. With a
    `reach`, working residuals are cut to that size, and weigh so much more that the scores stay.

    Returns it with "converged", "separated" (it runs to infinity at no cost) or "failed".
    """
    family, y, weights = problem.family, problem.y, problem.weights
    has_units = family.link.has_units
    # As a rule the start is no fit of the model, so its deviance is no bar for the first step.
    is_fit = predictor is None and not np.ndim(problem.offset)
    predictor = family.start(y, weights) if predictor is None else predictor
    baseline = family.baseline(weights, predictor)
    deviance = -2 * baseline.loglike if is_fit and baseline else np.inf
    moved = np.inf
    for turn in range(_ITERATIONS):
        working, working_weights = (
            baseline.working if baseline else family.working(y, weights, predictor)
        )
        if not (np.all(np.isfinite(working)) and np.all(np.isfinite(working_weights))):
            break
        if reach is not None:
            excess = np.maximum(np.abs(working - predictor) / reach, 1)
            working = predictor + (working - predictor) / excess
            working_weights = working_weights * excess
        proposal = solve(working - problem.offset, working_weights, baseline) + problem.offset
        trial, baseline = _deviance(problem, proposal)
        if not turn and not np.isfinite(trial):
            # A constant is a valid fit, from which steps can be shortened.
            predictor = family.link.predictor(np.full(len(y), np.average(y, weights=weights)))
            baseline = family.baseline(weights, predictor)
            continue
        step, before = proposal - predictor, moved
        moved = float(np.abs(step).max() / (np.abs(predictor).max() if has_units else 1.0))
        # A penalised fit may rightly give up some deviance as λ changes.
        allowed = deviance * (2 if penalised else 1 + 1e-9)
        if family.has_baseline:  # A partial likelihood is far from zero at any fit.
            allowed = deviance * (1 + 1e-12) + (_PENALTY_SLACK if penalised else 1e-9)
        elif family.is_discrete:
            allowed += len(y) if penalised else 1e-9
        else:  # Rounding error, in the deviance's own units.
            allowed += 1e-14 * float(working_weights @ (working**2 + (not has_units)))
        for _ in range(30):
            if np.isfinite(trial) and trial <= allowed:
                break
            step /= 2
            trial, baseline = _deviance(problem, proposal := predictor + step)
        predictor, change, deviance = proposal, abs(deviance - trial), trial
        # Rows that lie far out on the link's scale have rounding errors to match.
        size = 1.0 if has_units else max(float(np.abs(predictor).max()) / _FAR_OUT, 1.0)
        if moved < (1e-5 if penalised else 1e-7) * size:
            return predictor, "converged"
        # Along a slope, the far rows run off by thousands while the near ones still gain a little.
        is_free = change < 1e-8 * max(moved, 1) + 1e-13 * deviance
        # Steps towards infinity keep their length. Those towards a far optimum shrink.
        is_steady = moved > 0.2 and abs(moved - before) < 0.1 * moved
        if family.is_discrete and not has_units and is_steady and is_free:
            return predictor, "separated"
    return predictor, "separated" if family.is_discrete and deviance < 1e-3 else "failed"


def _separation(problem: Problem, solution: Solution) -> Separated:
    """The term whose effect is largest, and the rows whose means have run to their outcomes."""
    design = solution.design
    sizes = [
        (np.ptp(block.dot(np.eye(block.width)[j] * solution.coef[span])), term.owner(j))
        for term, block, span in zip(problem.terms, design.blocks, design.spans, strict=True)
        for j in range(block.width)
    ]
    size, owner = max(sizes)
    mean = problem.family.link.mean(solution.predictor + problem.offset)
    return Separated(
        owner if size > 1 else "The model",
        np.asarray(problem.family.variance(mean)) < _VANISHED,
        deviance=problem.family.deviance(problem.y, mean, problem.weights),
    )


def _at_edge(problem: Problem) -> Unidentified:
    return Unidentified(
        f"Under the {problem.family.link.name} link, the fit runs into means that the "
        f"{problem.family.name} family cannot have. Use a link without that edge, such as the "
        "log, or the logit for proportions."
    )


def fit_coefficients(problem: Problem, like: Fit | None = None) -> Fit:
    """Fit the model, starting from `like`, a fit to the same rows with the same penalties."""
    design = Design.at(problem.terms, problem.points)
    previous = like.solution.variances if like else None
    if problem.family.is_linear:
        y = problem.y - problem.offset if np.ndim(problem.offset) else problem.y
        solution = solve_linear(problem, design, y, problem.weights, previous)
        return Fit(problem, solution, solution.converged)
    solutions: list[Solution] = []

    def solve(y: Array, weights: Array, baseline: Baseline | None) -> Array:
        last = solutions[0].variances if solutions else previous
        try:
            solutions[:] = [
                solve_linear(problem, design, y, weights, last)
                if baseline is None
                else _partial_step(problem, design, y, weights, baseline, last)
            ]
        except Unidentified:
            if not solutions:
                raise
            # The weights have vanished, or grown without bound.
            separable = problem.family.is_discrete and not problem.family.link.has_units
            raise _separation(problem, solutions[0]) if separable else _at_edge(problem) from None
        return solutions[0].predictor

    start = like.solution.predictor + problem.offset if like else None
    _, outcome = iterate(problem, solve, start, problem.is_mixed)
    is_counted = problem.family.is_discrete and not problem.family.has_baseline
    if outcome != "converged" and problem.is_mixed and is_counted:
        # An all but impossible event promises a vast gain from a spike, and λ may run off after it.
        solutions.clear()
        _, outcome = iterate(problem, solve, start, True, _LARGEST_RESID)
    if not solutions:
        raise Unidentified(f"The {problem.family.link.name} link does not suit these responses.")
    if outcome == "separated":
        raise _separation(problem, solutions[0])
    last = solutions[0]
    if problem.family.has_baseline:
        # Searches use the working model as it stands, with the baseline hazard held.
        last = replace(last, root=solve_working(problem, last).root)
    fit = Fit(problem, last, outcome == "converged" and last.converged)
    if not np.isfinite(fit.deviance):
        raise _at_edge(problem)
    is_final = not problem.is_integrated or fit.is_exact or fit.is_saturated
    return fit if is_final else _integrated(problem, last)


def _integrated(problem: Problem, last: Solution) -> Fit:
    """The marginal likelihood's maximum, from the last step of the iteration."""
    y, weights, variances, scale, converged = maximise(problem, last)
    held = replace(problem, scale_bounds=(scale, scale))
    return Fit(problem, solve_linear(held, last.design, y, weights, variances, False), converged)


def null_deviance(problem: Problem) -> float:
    """The deviance of a constant, with the offset."""
    if problem.family.is_linear:
        y = problem.y - problem.offset
        return float(problem.weights @ (y - np.average(y, weights=problem.weights)) ** 2)
    predictor, _ = iterate(
        problem, lambda y, weights, _: np.full(len(y), np.average(y, weights=weights))
    )
    return problem.family.deviance(problem.y, problem.family.link.mean(predictor), problem.weights)
