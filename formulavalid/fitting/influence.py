"""The few rows on which a finding might hang."""

import numpy as np
from scipy import special

from formulavalid.design.random import random_terms
from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import (
    chunks,
    independent,
    invert_upper,
    row_squares,
    times,
    triangle,
    upper_factor,
)

MOST_ROWS = 3
# A row is suspect from this Cook's distance on, or if it holds this share of the squared residuals
# and lies too far out for normal errors.
_DISTANCE, _SHARE, _OUTLYING = 0.5, 0.1, 0.01


def _strongest_claim(columns: Array, y: Array, root_w: Array) -> tuple[float, int]:
    """The largest claim of a row to be suspect, which counts from 1 up, and that row."""
    upper = triangle([columns, y[:, None]], root_w)
    if not (kept := independent(upper[:-1, :-1], 1e-8)).all():
        columns, upper = columns[:, kept], upper_factor(upper[:, np.append(kept, True)])
    inverse, rss, size = invert_upper(upper[:-1, :-1]), upper[-1, -1] ** 2, len(upper) - 1
    if rss <= 1e-20 * np.sum(upper[:, -1] ** 2):
        return 0.0, 0
    dof, found = len(y) - size, []
    chance = special.betaincinv(0.5, (dof - 1) / 2, 1 - _OUTLYING / len(y))
    for rows in chunks(len(y), size):
        basis = times(columns[rows], inverse) * root_w[rows, None]
        resid = y[rows] * root_w[rows] - basis @ upper[:-1, -1]
        leverage = np.minimum(row_squares(basis), 1 - 1e-9)
        share = np.minimum(resid**2 / (1 - leverage) / rss, 1.0)
        distance = share * dof * leverage / (1 - leverage) / size
        # A row that has a coefficient of its own says nothing of the shape.
        claims = np.maximum(distance / _DISTANCE, share / max(chance, _SHARE))
        claims[leverage >= 1 - 1e-8] = 0
        found.append((float(claims.max()), rows.start + int(np.argmax(claims))))
    return max(found)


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
    while len(found) < MOST_ROWS and len(y) > max(own.shape[1] for own in designs) + 4:
        claim, row = max(_strongest_claim(own, y, root_w) for own in designs)
        if claim < 1:
            break
        found.append(int(np.delete(np.arange(len(solution.y)), found)[row]))
        y, root_w, *designs = (np.delete(own, row, axis=0) for own in (y, root_w, *designs))
    return found
