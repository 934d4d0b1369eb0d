"""Normal errors: by least squares, or under another link."""

import numpy as np

from formulavalid.families.base import SIDES, Family, Words
from formulavalid.families.link import Link
from formulavalid.numerics.arrays import Array


class Gaussian(Family):
    is_normal = True
    mean_range = (-np.inf, np.inf)

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        """At the variance's maximum-likelihood estimate, as in statsmodels' OLS."""
        variance = max(self.deviance(y, mean, weights) / len(y), np.finfo(float).tiny)
        return float(np.log(weights).sum() - len(y) * (np.log(2 * np.pi * variance) + 1)) / 2

    def noise_limits(
        self, mean: Array, weights: Array, scale: Array, alpha: float, critical: Array
    ) -> Array:
        return np.asarray(SIDES * critical * np.sqrt(scale / weights))


class LeastSquares(Gaussian):
    """The identity link. It has no `stock` family, since statsmodels takes a second to import."""

    words = Words(
        deviance="RSS",
        misfit="residual sum of squares",
        scale="σ²",
        explained="R²",
        gain="sum of squares",
        sequential_tests="F-tests",
        predictor="fitted value",
        residual="residual",
    )
    is_linear = True

    def estimation(self, how: str) -> str:
        return f"by {how}"

    def variance(self, mean: Array) -> float:
        return 1.0

    def row_deviances(self, y: Array, expected: Array, weights: Array) -> Array:
        return np.asarray(weights * (y - expected) ** 2)

    def deviance(self, y: Array, mean: Array, weights: Array) -> float:
        return float(weights @ (y - mean) ** 2)


LEAST_SQUARES = LeastSquares("gaussian", Link(), None)
