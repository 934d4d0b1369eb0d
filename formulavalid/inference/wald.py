"""Wald inference: the coefficients' covariance, and the intervals and p-values from it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.data.formula.variables import Points
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.design.term import Term
from formulavalid.errors import probability
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.solution import Solution
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares
from formulavalid.numerics.subject_blocks import Between, per_subject, square_root, to_dense
from formulavalid.reporting.references import Method


@dataclass(frozen=True)
class Covariance:
    """The covariance is root @ root.T, over the coefficients and then one tangent per break.

    `model_root` is the same under the model's own error assumptions, and `loadings` says how
    the subjects' effects respond to those coefficients. `method` is None for the textbook's.
    """

    root: Array
    model_root: Array
    dof: float
    description: str = "model-based"
    loadings: Between | None = None
    method: Method | None = None

    def critical(self, alpha: float) -> float:
        return float(-special.stdtrit(self.dof, alpha / 2))

    def errors(self, contrasts: Array) -> Array:
        """Standard errors of combinations (rows) of the leading coefficients."""
        return np.sqrt(row_squares(contrasts @ self.root[: contrasts.shape[1]]))


def wald_table(fit: Fit, covariance: Covariance, contrasts: Array, alpha: float) -> pd.DataFrame:
    """For each row of `contrasts`: `estimate`, `se`, `statistic`, `pvalue`, `lower` and `upper`."""
    estimate = contrasts[:, : len(fit.solution.coef)] @ fit.solution.coef
    se = covariance.errors(contrasts)
    statistic = t_ratio(fit.beyond_rounding(contrasts), se)
    half = covariance.critical(probability("alpha", alpha)) * se
    columns = {"estimate": estimate, "se": se, "statistic": statistic}
    columns["pvalue"] = 2 * special.stdtr(covariance.dof, -np.abs(statistic))
    return pd.DataFrame(columns | {"lower": estimate - half, "upper": estimate + half})


def t_ratio(estimates: Array, errors: Array) -> Array:
    """Estimate over standard error; an exact zero with no error gives zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((estimates == 0) & ~np.isnan(errors), 0.0, estimates / errors)


def with_tangents(design: Design, terms: tuple[Term, ...], points: Points) -> Design:
    found = [columns for term in terms if (columns := term.tangents(points)) is not None]
    return design.with_block(Block.dense(np.hstack(found))) if found else design


def _linearised(fit: Fit) -> tuple[Solution, Between | None]:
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
        loadings = np.hstack([to_dense(at.loadings), per_subject(at.shrinkage, between)])
    return replace(solution, design=design, root=root), loadings


def covariance_of(errors: ErrorModel, guarded: bool = False) -> Covariance:
    """The covariance under an error model, with each estimated break as one more parameter."""
    fit = errors.fit
    linear, loadings = _linearised(fit)
    dof = np.inf if fit.problem.scale_is_known else fit.df_resid
    root = linear.root * np.sqrt(fit.scale)
    if fit.is_exact or fit.is_saturated or (found := errors.sandwich(linear, guarded)) is None:
        return Covariance(root, root, dof, loadings=loadings)
    meat = found.meat
    if (at := fit.solution.mixed) is not None:
        # The penalty's share of the Bayesian covariance stays as it is.
        prior = (linear.root[: len(at.scaled_coef)] / at.stretch[:-1, None])[at.products.penalised]
        meat = meat + fit.scale * prior.T @ prior
    robust = linear.root @ square_root(meat)
    return Covariance(robust, root, found.dof or dof, found.description, loadings, found.method)
