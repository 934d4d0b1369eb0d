"""The reported parameters, as combinations of the fitted coefficients."""

from dataclasses import dataclass

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True)
class ParameterMap:
    """params = scale * (matrix @ coef). The scale stands apart because its square can overflow."""

    names: list[str]
    matrix: Array
    scale: Array

    @classmethod
    def of(cls, fit: Fit) -> ParameterMap:
        found = _with_constant(fit)
        first = int(fit.problem.family.has_baseline)  # A Cox model has no intercept.
        return cls(found.names[first:], found.matrix[first:], found.scale[first:])

    def contrasts(self, rows: Array) -> Array:
        """Combinations of the parameters as combinations of the coefficients."""
        return np.asarray((rows * self.scale) @ self.matrix)

    def columns(self, fit: Fit) -> Array:
        """The columns that the parameters multiply."""
        inverse = np.zeros(self.matrix.shape[::-1])
        used = np.flatnonzero(self.matrix.any(axis=0))
        inverse[used] = np.linalg.inv(self.matrix[:, used]) / self.scale
        return fit.solution.design.dot(inverse)


def _with_constant(fit: Fit) -> ParameterMap:
    parts = [(term.parameters(), fit.span(term)) for term in fit.problem.terms]
    names = [name for part, _ in parts for name in part.names]
    width = len(fit.solution.coef)
    matrix = np.zeros((len(names), width))
    scale = np.ones(len(names))
    to_constant = np.zeros(width)
    start = 0
    for part, span in parts:
        if part.names:
            rows = slice(start, start := start + len(part.names))
            matrix[rows, span] = part.matrix
            scale[rows] = part.scale
            to_constant[span] = part.constant
    if (constant := fit.problem.ordinary.constant) is not None:
        matrix[: len(constant)] += np.outer(constant, to_constant)
    return ParameterMap(names, matrix, scale)


def constant_contrast(fit: Fit) -> Array:
    """The row that gives the intercept, or the first level's mean where levels take its place."""
    if fit.problem.ordinary.constant is None:
        return np.zeros(len(fit.solution.coef))
    return np.asarray(_with_constant(fit).matrix[np.argmax(fit.problem.ordinary.constant != 0)])
