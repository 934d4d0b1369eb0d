"""How uncertain a variance itself is, as Satterthwaite's degrees of freedom ν.

A variance estimated on ν degrees of freedom has a relative variance of 2/ν, and the reciprocals
of several sources' ν add up. Each source is held as roots of covariance matrices, because ν
differs from one combination of the coefficients to another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares

# A root of a covariance of the coefficients -> the variance of each quantity of interest.
type Variances = Callable[[Array], Array]

_TINY, _TAIL = 1e-290, 0.025
# A search through noise alone reaches about this t, so a smaller one says no more of a break.
_BY_SEARCH = 3.0
_RECIPROCALS = np.linspace(0, 1, 101)
_LIMITS = -special.stdtrit(1 / (_RECIPROCALS + 1e-12), _TAIL)


class Doubt(Protocol):
    def reciprocal(self, variances: Variances) -> Array:
        """1/ν for each quantity."""


def log_variance_reciprocal(spread: Array) -> Array:
    """1/ν of a variance whose logarithm has this variance, which for a χ² is about 2/ν + 2/ν²."""
    return np.asarray((np.sqrt(1 + 2 * spread) - 1) / 2)


def mixture_reciprocal(probabilities: Array, ratios: Array) -> Array:
    """1/ν of the t whose 95% interval is that of a mixture of normals.

    `ratios` (parts, quantities) are their variances over the square of the t's scale.
    """
    deviations = np.sqrt(np.maximum(ratios, 1e-12))
    # The tail is convex, so Newton's steps approach the limit from below.
    limit = np.full(ratios.shape[1], _LIMITS[0])
    for _ in range(8):
        scores = limit / deviations
        density = probabilities @ (np.exp(-(scores**2) / 2) / deviations) / np.sqrt(2 * np.pi)
        limit += np.maximum(probabilities @ special.ndtr(-scores) - _TAIL, 0) / (density + _TINY)
    return np.asarray(np.interp(limit, _LIMITS, _RECIPROCALS))


@dataclass(frozen=True)
class Mixture:
    """The covariance is one of several, and standard errors are taken from their `centre`."""

    probabilities: Array
    roots: list[Array]
    centre: Array

    def reciprocal(self, variances: Variances) -> Array:
        ratios = np.array([*map(variances, self.roots)]) / np.maximum(variances(self.centre), _TINY)
        return mixture_reciprocal(self.probabilities, ratios)


@dataclass(frozen=True)
class Sensitivity:
    """The covariance, and the same with each of its parameters moved by `step` standard errors."""

    root: Array
    moved: list[Array]
    step: float

    def reciprocal(self, variances: Variances) -> Array:
        logs = [np.log(np.maximum(variances(root), _TINY)) for root in (self.root, *self.moved)]
        spread = np.sum(((np.array(logs[1:]) - logs[0]) / self.step) ** 2, axis=0)
        return log_variance_reciprocal(spread)


@dataclass(frozen=True)
class ClusterShares:
    """ν is the effective number of clusters times 1 − their mean leverage, which is close to Bell
    and McCaffrey's (2002).

    `largest` holds the parts of the covariance `whole` that the weightiest clusters bring, and the
    `others` share the rest equally. `squared` is the sum of the parts' squares.
    """

    whole: Array
    largest: list[Array]
    others: int
    squared: Array

    def reciprocal(self, variances: Variances) -> Array:
        whole = np.maximum(variances(self.whole), _TINY)
        rest, concentration = np.ones(len(whole)), np.zeros(len(whole))
        for root in self.largest:
            share = np.minimum(variances(root), whole) / whole
            rest, concentration = rest - share, concentration + share**2
        concentration += rest**2 / self.others if self.others else 0.0
        return np.asarray(
            concentration / np.maximum(1 - np.minimum(variances(self.squared), whole) / whole, 1e-6)
        )


@dataclass(frozen=True)
class Linearisation:
    """A break's tangent is wrong for the rows between its estimate and the truth. Their share, and
    the error in an interval's level, fall as 1/t, for the t ratio of the change of slope. So 1/ν is
    the share of the variance that each break brings, over its t.

    `root` is the whole covariance's, and `parts` has a column for each break.
    """

    root: Array
    parts: Array

    @classmethod
    def of(cls, root: Array, ratios: Array) -> Linearisation:
        """The last rows of `root` are the tangents, and `ratios` their t."""
        own = root[len(root) - len(ratios) :]
        return cls(
            root, root @ own.T / np.sqrt(row_squares(own) * np.maximum(ratios, _BY_SEARCH) + _TINY)
        )

    def reciprocal(self, variances: Variances) -> Array:
        return np.asarray(variances(self.parts) / np.maximum(variances(self.root), _TINY))


@dataclass(frozen=True)
class EstimatedPart:
    """A `part` of the covariance `whole` has the reciprocal degrees of freedom `own`."""

    whole: Array
    part: Array
    own: float

    def reciprocal(self, variances: Variances) -> Array:
        shares = variances(self.part) / np.maximum(variances(self.whole), _TINY)
        return np.asarray(self.own * np.minimum(shares, 1) ** 2)
