"""The fit from which the errors of a broken line are judged."""

from dataclasses import replace

import numpy as np

from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.numerics.linalg import row_squares
from formulavalid.terms.pwl.profile import slope_contrasts
from formulavalid.terms.pwl.term import BrokenLine


def without_unclear_breaks(fit: Fit) -> Fit:
    """A break that was only found by searching has taken the largest swing out of the residuals,
    which then look quieter and less correlated than the errors are.

    A break is clear if it gains 3 log n in χ², as in Zhang and Siegmund's (2007) modified BIC.
    """
    lines = []
    for line in (own for own in fit.problem.each(BrokenLine) if own.searched):
        changes = np.diff(slope_contrasts(fit, line), axis=0)
        squares = (changes @ fit.solution.coef) ** 2 / row_squares(changes @ fit.solution.root)
        if squares.min() < 3 * np.log(len(line.axis.x)) * fit.scale:
            fewer = replace(
                line.with_count(line.count - 1), flat=line.flat if line.count > 1 else None
            )
            lines.append(fewer.placed(np.delete(line.breaks, np.argmin(squares))))
    try:
        return fit_coefficients(fit.problem.replacing(*lines), fit) if lines else fit
    except Unidentified:
        return fit
