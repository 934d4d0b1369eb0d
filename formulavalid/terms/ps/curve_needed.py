"""`rlrt` and `robust_line` for a P-spline: is it just a line?"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.margin import LARGEST_DEFAULT, Margin
from formulavalid.effects.departure import departure_sentence
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.alternatives import random_columns
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import nothing_left, shape_test
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.reporting.references import Reference
from formulavalid.terms.ps.fitted import FittedSmooth


def _polynomial_null(fitted: FittedSmooth, margin: Margin) -> tuple[NullModel, Block, str]:
    """The margin's unpenalised part as the null, its Z, and the null in words."""
    term, points, fixed = fitted.term, fitted.fit.problem.points, margin.mixed.fixed
    is_fitted = margin == term.margin and term.by is None
    rows = fitted.fit.block(term).rows if is_fitted else margin.rows(points[term.x.key])[0]
    penalised = Block(rows, margin.standardised[:, fixed:])
    if margin not in fitted.nulls:
        polynomials = term.each_level(Block(rows, margin.standardised[:, :fixed]), points)
        fitted.nulls[margin] = NullModel(
            fitted.errors, [term], [polynomials.to_array()], term.x.key
        )
    shape = {1: "a constant", 2: "a straight line"}.get(
        fixed, f"a polynomial of degree {fixed - 1}"
    )
    each = f" for each {term.by.label}" if term.by else ""
    return (
        fitted.nulls[margin],
        term.each_level(penalised, points),
        f"{shape} in {term.x.label}{each}",
    )


def _simulate(values: Array, dof: int, key: int, start: int, count: int) -> Array:
    generator = np.random.default_rng([key, start])
    squares = generator.standard_normal((count, len(values))) ** 2
    total = squares.sum(axis=1) + 2 * generator.standard_gamma((dof - len(values)) / 2, count)
    profile = spectral.profile(values, spectral.ratio_grid(values))
    return np.asarray(spectral.likelihood_ratio(squares, total, dof, *profile).max(axis=1))


def rlrt(fitted: FittedSmooth, settings: Settings) -> TestResult:
    """Crainiceanu and Ruppert's (2004) exact null; other variances are held at their estimates."""
    fit, term = fitted.fit, fitted.term
    if not fit.problem.family.is_linear:
        raise Inapplicable("Its null distribution holds for the Gaussian family only.")
    if fit.problem.survey is not None:
        raise Inapplicable("Its null distribution does not hold under a survey's design.")
    null, penalised, shape = _polynomial_null(fitted, term.margin)
    if exact := nothing_left(null, f"{shape} is enough"):
        return exact
    if fit.solution.design.subject is not None:
        # The exact null fails unless the subjects' covariance is modelled just right.
        found = shape_test(
            null, [partial(random_columns, block=penalised)], f"{shape} is enough", settings
        )
        return replace(found, method="")
    directions = Directions(null, penalised)
    values = directions.diagonalise(null.dof)
    if not len(values):
        raise Inapplicable("The other terms leave no room for a curve.")
    squares = directions.against(null.resid[:, None]).T[:, : len(values)] ** 2
    profile = spectral.profile(values, spectral.ratio_grid(values, 0.005))
    observed = float(spectral.likelihood_ratio(squares, null.rss, null.dof, *profile).max())
    draw = partial(_simulate, values, null.dof)
    found = monte_carlo(
        f"{shape} is enough", observed, draw, settings, 1, 2e3 + 60 * len(values), 1_000
    )
    method = "The restricted likelihood ratio test followed Crainiceanu and Ruppert (2004)."
    return replace(
        found,
        note="Assumes normal errors of equal variance.",
        method=method,
        references=(Reference.CRAINICEANU,),
    )


def _still_allowed(fitted: FittedSmooth, null: NullModel, alpha: float) -> str:
    """A curve that is shrunk to a line has a band that hides bends, so a free one is asked too."""
    fit, term, models = fitted.fit, fitted.term, [fitted.model]
    with suppress(Unidentified):
        free = term.with_margins([replace(term.margin, k=4, degree=3, order=2, lam=0.0)])
        models.append(
            replace(
                fitted.model, errors=fitted.errors.of(fit_coefficients(fit.problem.replacing(free)))
            )
        )
    return departure_sentence(models, null.design, alpha)


def robust_line(fitted: FittedSmooth, settings: Settings) -> TestResult:
    errors, term, margin = fitted.errors, fitted.term, fitted.term.margin
    if not margin.cyclic:  # Whatever the penalty's order, the question is about a line.
        margin = replace(margin, k=max(margin.k, 5), degree=3, order=2, basis="bspline")
    if errors.estimates.correlated and margin.adjustable and margin.k <= LARGEST_DEFAULT:
        margin = margin.resized(2 * margin.k)  # What passed for correlation may be a quick cycle.
    null, penalised, shape = _polynomial_null(fitted, margin)
    fitted.release()
    result = shape_test(
        null, [partial(random_columns, block=penalised)], f"{shape} is enough", settings
    )
    if not result.n_resamples:
        finding = f"The data lie exactly on {shape}."
    elif result.pvalue <= settings.alpha:
        finding = (
            f"The data support a curve in {term.x.label}: {shape} is rejected ({result.p_text})."
        )
    else:
        finding = (
            f"The data do not support a curve: {shape} is not rejected ({result.p_text})."
            f"{_still_allowed(fitted, null, settings.alpha)}"
        )
    return replace(result, finding=finding, claim=f"a curve in {term.x.label}")
