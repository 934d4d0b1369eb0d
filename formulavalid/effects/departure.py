"""How far from a simpler model the mean may still lie."""

from collections.abc import Sequence

import numpy as np

from formulavalid.design.random import random_terms
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.linearised import with_tangents
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.reporting import formats

_MOST_ROWS = 2_000


def _largest(model: FittedModel, simple: Array, alpha: float) -> float:
    fit, order = model.fit, model.errors.rows.order()
    rows = order[:: -(-len(order) // max(_MOST_ROWS, 4 * simple.shape[1]))]
    columns = with_tangents(fit.solution.design, fit.problem.terms, fit.problem.points).to_array(
        rows
    )
    for term in random_terms(fit.problem.terms):
        columns[:, fit.span(term)] = 0
    basis = orthonormalise(simple[rows], 1e-8)[0]
    table = wald_table(fit, model.covariance, columns - basis @ (basis.T @ columns), alpha)
    # At a few far-out rows anything is possible, which says nothing of the rest.
    return float(
        np.quantile(table[["lower", "upper"]].abs().to_numpy().max(axis=1), 0.99, method="higher")
    )


def departure_sentence(models: Sequence[FittedModel], simple: Array, alpha: float) -> str:
    """On the largest gap from the nearest combination of the `simple` columns that any of the
    models' intervals allow. It begins with a space, and is empty if there is no interval."""
    model, largest = (
        models[0],
        float(np.fmax.reduce([_largest(own, simple, alpha) for own in models])),
    )
    if model.fit.is_exact or not np.sqrt(model.fit.floor) < largest < np.inf:
        return ""
    link = model.fit.problem.family.link
    unit = f"in {model.response.label}" if link.name == "identity" else f"on the {link.name} scale"
    return (
        f" A departure from that as large as {formats.number(largest, 2)} {unit} cannot be "
        "ruled out."
    )
