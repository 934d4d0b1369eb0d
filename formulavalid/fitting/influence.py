"""The few rows on which a finding might hang."""

import numpy as np
from scipy import special

from formulavalid.design.random import random_terms
from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise, row_squares

MOST_ROWS = 3
# A row is suspect from this Cook's distance on, or if it holds this share of the squared residuals
# and lies too far out for normal errors.
_DISTANCE, _SHARE, _OUTLYING = 0.5, 0.1, 0.01


def _weights(basis: Array, resid: Array) -> Array:
    """Each row's claim to be suspect, which counts from 1 up."""
    leverage, dof = np.minimum(row_squares(basis), 1 - 1e-9), len(resid) - basis.shape[1]
    share = np.minimum(resid**2 / (1 - leverage) / max(resid @ resid, 1e-290), 1.0)
    distance = share * dof * leverage / (1 - leverage) / basis.shape[1]
    chance = special.betaincinv(0.5, (dof - 1) / 2, 1 - _OUTLYING / len(resid))
    # A row that has a coefficient of its own says nothing of the shape.
    return np.where(
        leverage < 1 - 1e-8, np.maximum(distance / _DISTANCE, share / max(chance, _SHARE)), 0.0
    )


def suspect_rows(fit: Fit, simple: Array) -> list[int]:
    """Rows that sway the fit of the `simple` columns, or an unpenalised fit itself, with any
    random effects held. Each is found with the earlier ones left out, since one extreme row hides
    the next."""
    solution = fit.solution
    y, root_w = solution.y, np.sqrt(solution.weights)
    designs = [simple] if fit.problem.is_mixed else [simple, solution.design.to_array()]
    if random := random_terms(fit.problem.terms):
        coef = solution.coef.copy()
        for term in random:
            coef[fit.span(term)] = 0
        y = solution.resid + solution.design.dot(coef)
    elif (problem := fit.problem).is_survival:
        sizes = np.sqrt(problem.family.row_deviances(problem.y, fit.expected, problem.weights))
        y = solution.predictor + np.sign(solution.resid) * sizes / root_w
    found: list[int] = []
    kept = np.arange(len(y))
    while len(found) < MOST_ROWS and len(kept) > max(own.shape[1] for own in designs) + 4:
        claims, weighted = np.zeros(len(kept)), (y * root_w)[kept]
        for design in designs:
            columns = design[kept] if found else design
            basis = orthonormalise(columns * root_w[kept, None], 1e-8)[0]
            resid = weighted - basis @ (weighted @ basis)
            if resid @ resid > 1e-20 * (weighted @ weighted):
                claims = np.maximum(claims, _weights(basis, resid))
        if claims.max() < 1:
            break
        found.append(int(kept[np.argmax(claims)]))
        kept = np.delete(kept, np.argmax(claims))
    return found
