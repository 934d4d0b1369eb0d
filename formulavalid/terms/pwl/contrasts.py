"""Rows that pick a broken line's slopes and jumps out of the coefficients."""

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.term import BrokenLine


def _own(fit: Fit, line: BrokenLine) -> Array:
    span = fit.span(line)
    return np.eye(span.stop - span.start, len(fit.solution.coef), span.start)


def slope_contrasts(fit: Fit, line: BrokenLine) -> Array:
    """One for each segment; zero for a flat one."""
    contrasts = np.zeros((len(line.breaks) + 1, len(fit.solution.coef)))
    contrasts[list(line.sloped)] = _own(fit, line)[: len(line.sloped)]
    return contrasts


def jump_contrasts(fit: Fit, line: BrokenLine) -> Array:
    """One for each break; none for a continuous line."""
    return _own(fit, line)[len(line.sloped) :]


def change_contrasts(fit: Fit, line: BrokenLine) -> Array:
    """All that changes at the breaks: the jumps, and then the changes of slope."""
    bends = [np.diff(slope_contrasts(fit, line), axis=0)] if line.has_slopes else []
    return np.vstack([jump_contrasts(fit, line), *bends])
