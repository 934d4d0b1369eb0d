"""The coefficients' covariance, allowing for estimated breaks and for the errors' structure."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from formulavalid.data.formula.variables import Points
from formulavalid.dependence.series import serial_correlation, term_series, whiten
from formulavalid.dependence.variance import PLAINLY, variance_pvalue
from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.design.term import Term
from formulavalid.fitting.problem import Fit
from formulavalid.fitting.solution import Solution
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, row_squares
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import per_subject, square_root, to_dense
from formulavalid.terms.pwl.term import BrokenLine

# Residual degrees of freedom below which a sandwich estimate is noisier than it is worth.
ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is root @ root.T, over the coefficients and then one tangent per break.

    `model_root` is the same under the model's own error assumptions, and `loadings` says how
    the subjects' effects respond to those coefficients.
    """

    root: Array
    model_root: Array
    dof: float
    description: str = "model-based"
    loadings: Any = None

    def critical(self, alpha: float) -> float:
        return float(-special.stdtrit(self.dof, alpha / 2))

    def pvalues(self, estimates: Array, errors: Array) -> Array:
        return np.asarray(2 * special.stdtr(self.dof, -np.abs(t_ratio(estimates, errors))))

    def errors(self, contrasts: Array) -> Array:
        """Standard errors of combinations (rows) of the leading coefficients."""
        return np.sqrt(row_squares(contrasts @ self.root[: contrasts.shape[1]]))


def t_ratio(estimates: Array, errors: Array) -> Array:
    """Estimate over standard error; an exact zero with no error gives zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((estimates == 0) & ~np.isnan(errors), 0.0, estimates / errors)


def with_tangents(design: Design, terms: tuple[Term, ...], points: Points) -> Design:
    found = [columns for term in terms if (columns := term.tangents(points)) is not None]
    return design.with_block(Block.dense(np.hstack(found))) if found else design


def _linearised(fit: Fit) -> tuple[Solution, Any]:
    """The solution with the breaks' tangents as further columns, by bordering its inverse."""
    solution, at = fit.solution, fit.solution.mixed
    loadings = at.loadings if at and solution.design.subject else None
    design = with_tangents(solution.design, fit.problem.terms, fit.problem.points)
    if design is solution.design:
        return solution, loadings
    tangents = design.blocks[-1]
    whitened, between = solution.overlap(tangents)
    gram = tangents.cross(tangents, solution.weights)
    rest = gram - solution.explained_gram(whitened, between)
    values, vectors = spectral.directions(rest, 1e3 * gram.max())
    own = vectors / np.sqrt(values)
    root = np.block(
        [
            [solution.root, -solution.root @ whitened @ own],
            [np.zeros((len(own), len(whitened))), own],
        ]
    )
    if at and between is not None:
        loadings = np.hstack([to_dense(loadings), per_subject(at.shrinkage, between)])
    return replace(solution, design=design, root=root), loadings


def _meat(fit: Fit, linear: Solution, robust: bool, line: Term | None) -> Array:
    """The scores' covariance, in coordinates where the model's own is scale × I."""
    root_w, clusters = np.sqrt(linear.weights), fit.problem.clusters
    resid, size = fit.solution.resid * root_w, linear.root.shape[1]
    if clusters is not None:
        count = int(clusters.max()) + 1
        shared = fit.edf - (fit.solution.mixed.subject_edf if fit.solution.mixed else 0)
        scores = linear.design.cross(Block(Rows.indicators(clusters, count)), resid * root_w)
        scores = linear.root.T @ scores
        return np.asarray(
            scores @ scores.T * count / (count - 1) * (len(resid) - 1) / (len(resid) - shared)
        )
    if robust:
        resid /= np.maximum(1 - linear.leverage(), 0.1)
    if line is None:
        meat = np.zeros((size, size))
        for rows in chunks(len(resid), size):
            scores = linear.design.to_array(rows) @ linear.root * (root_w * resid)[rows, None]
            meat += scores.T @ scores
        return meat
    from scipy.signal import lfilter

    order, rho = term_series(fit, line), serial_correlation(fit, line)
    assert order is not None
    innovations = whiten(resid[order], rho)
    if not robust:
        innovations[:] = np.sqrt(innovations @ innovations / fit.df_resid)
    # Each innovation reaches all later rows.
    columns = (linear.design.dot(linear.root) * root_w[:, None])[order]
    scores = lfilter([1], [1, -rho], columns[::-1], axis=0)[::-1] * innovations[:, None]
    scores[0] /= np.sqrt(1 - rho**2)
    return np.asarray(scores.T @ scores)


def _estimate(fit: Fit, guarded: bool) -> Uncertainty:
    problem, (linear, loadings) = fit.problem, _linearised(fit)
    dof = np.inf if problem.scale_is_known else fit.df_resid
    root = linear.root * np.sqrt(fit.scale)
    plain = Uncertainty(root, root, dof, loadings=loadings)
    if fit.is_exact or fit.is_saturated:
        return plain
    lines = list(problem.each(BrokenLine))
    estimated = any(line.estimated for line in lines)
    robust, serial = False, None
    if problem.clusters is not None:
        dof, names = float(problem.clusters.max()), ["cluster-robust"]
    elif (estimated or guarded) and not problem.scale_is_known and not problem.is_mixed:
        robust = fit.df_resid >= ENOUGH_ROWS and (estimated or variance_pvalue(fit) < PLAINLY)
        least = (1.0 if estimated else 2.3) / np.sqrt(len(problem.y))
        serial = next((line for line in lines if serial_correlation(fit, line) > least), None)
        names = ["robust to unequal variance (HC3)"] * robust
        names += (
            [f"allowing for serial correlation (AR(1), ρ = {serial_correlation(fit, serial):.2f})"]
            if serial
            else []
        )
    else:
        names = []
    if not names:
        return plain
    meat = _meat(fit, linear, robust, serial)
    if (at := fit.solution.mixed) is not None:
        # The penalty's share of the Bayesian covariance stays as it is.
        prior = (linear.root[: len(at.scaled_coef)] / at.stretch[:-1, None])[at.products.penalised]
        meat += fit.scale * prior.T @ prior
    return Uncertainty(linear.root @ square_root(meat), root, dof, " and ".join(names), loadings)


def uncertainty(fit: Fit, guarded: bool = False) -> Uncertainty:
    """The covariance behind `bse` and predictions.

    With estimated breaks it is robust. With a fixed design it is statsmodels' own, unless
    `guarded` and the errors plainly break its assumptions.
    """
    key = (
        "uncertainty",
        guarded and not any(line.estimated for line in fit.problem.each(BrokenLine)),
    )
    if key not in fit.cache:
        fit.cache[key] = _estimate(fit, guarded)
    found: Uncertainty = fit.cache[key]
    return found
