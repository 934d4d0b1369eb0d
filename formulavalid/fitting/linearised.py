"""A fit as a linear model, in which each estimated break is one more coefficient."""

from dataclasses import replace

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.design.term import Term
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.solution import Solution
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.subject_blocks import Between, per_subject, to_dense


def with_tangents(design: Design, terms: tuple[Term, ...], points: Points) -> Design:
    found = [columns for term in terms if (columns := term.tangents(points)) is not None]
    return design.with_block(Block.dense(np.hstack(found))) if found else design


def linearised(fit: Fit) -> tuple[Solution, Between | None]:
    """The solution with the breaks' tangents as further columns, by bordering its inverse."""
    solution, at = fit.solution, fit.solution.mixed
    loadings = at.loadings if at and solution.design.subject else None
    design = with_tangents(solution.design, fit.problem.terms, fit.problem.points)
    if design is solution.design:
        return solution, loadings
    tangents = design.blocks[-1]
    whitened, between = solution.overlap(tangents)
    gram = tangents.cross(*solution.weighted(tangents))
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


def enlarged_resid(fit: Fit) -> tuple[Array, Array]:
    """Weighted residuals as large as the errors were, and how much of its own error each shows:
    1 − its leverage."""
    linear, loadings = linearised(fit)
    room = np.clip(1 - linear.leverage(loadings), 0.0, 1.0)
    weights = linear.weights / fit.problem.sampling
    return fit.solution.resid * np.sqrt(weights / np.maximum(room, 0.05)), room
