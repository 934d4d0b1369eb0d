"""The fit from which the errors of a broken line are judged."""

from dataclasses import replace

import numpy as np

from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.linearised import linearised
from formulavalid.inference.meat import row_variances
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares
from formulavalid.terms.pwl.profile import slope_contrasts
from formulavalid.terms.pwl.term import BrokenLine


def _clarity(fit: Fit, line: BrokenLine) -> Array:
    """Each change of slope's t², by the textbook or by the residuals near it, whichever is less."""
    changes = np.diff(slope_contrasts(fit, line), axis=0)
    linear, loadings = linearised(fit)
    own = np.pad(changes, ((0, 0), (0, len(linear.root) - changes.shape[1]))) @ linear.root
    influence = linear.design.dot(linear.root @ own.T) * np.sqrt(linear.weights)[:, None]
    squares = row_variances(
        fit.solution.resid * np.sqrt(linear.weights),
        np.minimum(linear.leverage(loadings), 0.9),
        "HC3",
    )
    local = squares @ influence**2 if loadings is None else 0.0
    textbook = fit.scale * row_squares(changes @ fit.solution.root)
    return np.asarray((changes @ fit.solution.coef) ** 2 / np.maximum(textbook, local))


def without_unclear_breaks(fit: Fit) -> Fit:
    """A break that was only found by searching has taken the largest swing out of the residuals,
    which then look quieter and less correlated than the errors are.

    A break is clear if it gains 3 log n in χ², as in Zhang and Siegmund's (2007) modified BIC.
    """
    lines = []
    for line in (own for own in fit.problem.each(BrokenLine) if own.searched):
        squares = _clarity(fit, line)
        if squares.min() < 3 * np.log(len(line.axis.x)):
            fewer = replace(
                line.with_count(line.count - 1), flat=line.flat if line.count > 1 else None
            )
            lines.append(fewer.placed(np.delete(line.breaks, np.argmin(squares))))
    try:
        return fit_coefficients(fit.problem.replacing(*lines), fit) if lines else fit
    except Unidentified:
        return fit
