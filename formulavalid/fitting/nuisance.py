"""The rest of a model as plain columns, against which one term can be tested."""

from collections.abc import Collection

import numpy as np

from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.fitting.fit import Fit
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array

# A penalised direction that the fit shrinks to less than this share is left out.
_NEGLIGIBLE = 0.02


def effective_columns(fit: Fit, term: Term, among: Array | None = None) -> Array:
    """A term's unpenalised columns, the penalised directions that the fit really uses, and the
    directions in which its breaks can move. `among` masks the columns to consider."""
    span, at = fit.span(term), fit.solution.mixed
    if span.start == span.stop:
        return np.empty((len(fit.problem.y), 0))
    block = fit.block(term)
    if at is None or not term.penalties:
        tangents = term.tangents(fit.problem.points)
        return block.to_array() if tangents is None else np.hstack([block.to_array(), tangents])
    among = np.ones(block.width, bool) if among is None else among
    penalised = at.products.penalised[span]
    own = span.start + np.flatnonzero(among & penalised)
    fixed = np.flatnonzero(~at.products.penalised)
    cross = at.system[np.ix_(fixed, own)]
    gram = at.system[np.ix_(own, own)] - np.eye(len(own))
    gram -= cross.T @ np.linalg.solve(at.system[np.ix_(fixed, fixed)], cross)
    values, vectors = spectral.directions(gram)
    used = np.zeros((block.width, int(np.sum(values > _NEGLIGIBLE))))
    used[among & penalised] = at.stretch[own, None] * vectors[:, : used.shape[1]]
    return block.dot(np.hstack([np.eye(block.width)[:, among & ~penalised], used]))


def nuisance_columns(fit: Fit, without: Collection[Term]) -> list[Array]:
    """The effective columns of every other term."""
    skipped = {term.label for term in without}
    return [effective_columns(fit, term) for term in fit.problem.terms if term.label not in skipped]


def population_columns(fit: Fit, without: Collection[Term] = ()) -> list[Array]:
    """The same, without the random terms."""
    return nuisance_columns(fit, [*without, *random_terms(fit.problem.terms)])
