"""The fit from which the errors of a broken line are judged."""

from contextlib import suppress

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.meat import row_variances
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares
from formulavalid.terms.pwl.contrasts import change_contrasts
from formulavalid.terms.pwl.placement import with_breaks
from formulavalid.terms.pwl.term import BrokenLine


def _long_run(fit: Fit, line: BrokenLine) -> float:
    """How many times more the sums of neighbouring residuals vary than independent ones would."""
    resid = (fit.solution.resid * np.sqrt(fit.solution.weights))[line.axis.order_among_all]
    sums = np.add.reduceat(resid, np.arange(0, len(resid), int(np.sqrt(len(resid)))))
    return max(float(sums @ sums / (resid @ resid + 1e-290)), 1.0)


def _clarity(fit: Fit, line: BrokenLine) -> Array:
    """The t² of each break's clearest change, by all the residuals or by those near it,
    whichever is less."""
    changes = change_contrasts(fit, line)
    solution, own = fit.solution, changes @ fit.solution.root
    textbook, local = fit.scale * row_squares(own), np.zeros(len(changes))
    if solution.design.subject is None:
        root_w = np.sqrt(solution.weights)
        squares = row_variances(
            solution.resid * root_w, np.minimum(solution.leverage(), 0.9), "HC3"
        )
        local = squares @ (solution.design.dot(solution.root @ own.T) * root_w[:, None]) ** 2
    textbook *= _long_run(fit, line)
    ratios = (changes @ fit.solution.coef) ** 2 / np.maximum(textbook, local)
    return np.asarray(ratios.reshape(-1, line.count).max(axis=0))


def without_unclear_breaks(fit: Fit) -> Fit:
    """A break that was only found by searching has taken the largest swing out of the residuals,
    which then look quieter and less correlated than the errors are.

    A break is clear if it gains 2 log n in χ² for its place, and log n for each change there, as in
    Zhang and Siegmund's (2007) modified BIC.
    """
    for line in [own for own in fit.problem.each(BrokenLine) if own.searched]:
        charge = (2 + line.has_slopes + line.has_jumps) * np.log(len(line.axis.x))
        if _clarity(fit, line).min() < charge:
            with suppress(Unidentified):
                fit = with_breaks(fit, line, line.count - 1)
    return fit
