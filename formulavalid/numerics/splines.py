"""Splines on equally spaced knots, and their split into fixed and penalised parts.

Truncated polynomials and radial functions on these knots are B-spline curves too. So every basis
is evaluated as B-splines, and differs only in which coefficients it allows and penalises.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.linalg import null_space

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.rows import Rows
lazy from formulavalid.numerics.row_kernels import piecewise


@lru_cache
def _pieces(degree: int, derivative: int) -> Array:
    """The B-splines that cover one interval, as polynomials in the position within it."""
    pieces = np.zeros((degree + 1, degree + 1))
    # A cardinal B-spline is a difference of truncated powers, here expanded by the binomial rule.
    for a, j, power in np.ndindex(*[degree + 1] * 3):
        if j <= degree - a:
            shifted = math.comb(degree, power) * (degree - a - j) ** (degree - power)
            pieces[a, power] += (-1) ** j * math.comb(degree + 1, j) * shifted
    slopes = np.polynomial.polynomial.polyder(pieces / math.factorial(degree), derivative, axis=1)
    return np.ascontiguousarray(slopes[:, ::-1])


@dataclass(frozen=True)
class Knots:
    """`intervals` equal steps of `spacing` from `origin`."""

    origin: float
    spacing: float
    intervals: int
    degree: int

    @classmethod
    def spanning(cls, low: float, high: float, intervals: int, degree: int) -> Knots:
        return cls(low, (high - low) / intervals, intervals, degree)

    @property
    def size(self) -> int:
        return self.intervals + self.degree

    def missing(self, x: Array) -> tuple[int, int]:
        """How many more intervals `x` needs on the left and on the right."""
        if not len(x):
            return 0, 0
        low, high = (np.array([x.min(), x.max()]) - self.origin) / self.spacing
        return max(math.ceil(-low), 0), max(math.ceil(high) - self.intervals, 0)

    def extended(self, left: int, right: int) -> Knots:
        origin = self.origin - left * self.spacing
        return replace(self, origin=origin, intervals=self.intervals + left + right)

    def rows(self, x: Array, derivative: int = 0) -> Rows:
        """The B-splines, or a derivative of them, at `x`."""
        values, first = np.empty((len(x), self.degree + 1)), np.empty(len(x), np.int32)
        pieces = _pieces(self.degree, derivative) / self.spacing**derivative
        x = np.require(x, float, ["C", "W"])
        piecewise(x, self.origin, self.spacing, pieces, self.intervals - 1, values, first)
        return Rows.banded(values, first, self.size)


def differences(size: int, order: int) -> Array:
    return np.diff(np.eye(size), order, axis=0)


@dataclass(frozen=True)
class MixedBasis:
    """Directions in B-spline coefficients along which the penalty is diagonal.

    `vectors` is (B-splines, k) and `penalty` (k). The unpenalised directions come first,
    starting with the constant, and the penalty rises along the rest.
    """

    vectors: Array
    penalty: Array

    @property
    def fixed(self) -> int:
        return int(np.sum(self.penalty == 0))

    @property
    def standardised(self) -> Array:
        """The vectors, scaled so that the penalty is the identity: B @ this = [X Z]."""
        return np.asarray(self.vectors / np.sqrt(np.where(self.penalty > 0, self.penalty, 1.0)))


def _diagonalise(root_penalty: Array, free: int, allowed: Array) -> MixedBasis:
    _, singular, right = np.linalg.svd(root_penalty @ allowed, full_matrices=False)
    rank = allowed.shape[1] - free
    penalised = allowed @ right[:rank][::-1].T
    grid = np.linspace(-1, 1, len(allowed))
    polynomials, triangle = np.linalg.qr(np.vander(grid, free, increasing=True))
    vectors = np.hstack([polynomials * np.sign(np.diag(triangle)), penalised])
    return MixedBasis(vectors, np.concatenate([np.zeros(free), singular[:rank][::-1] ** 2]))


@lru_cache(maxsize=32)
def bspline_basis(intervals: int, degree: int, order: int) -> MixedBasis:
    """Eilers and Marx's P-spline. With order = degree + 1 it is the truncated-power spline,
    whose coefficients are the jumps in the top derivative: those very differences."""
    size = intervals + degree
    return _diagonalise(differences(size, order), order, np.eye(size))


@lru_cache(maxsize=32)
def cyclic_basis(intervals: int, degree: int, order: int) -> MixedBasis:
    """B-splines that wrap round, with differences that wrap round too."""
    wrap = np.eye(intervals)[np.arange(intervals + max(degree, order)) % intervals]
    ring = _diagonalise(np.diff(wrap[: intervals + order], order, axis=0), 1, np.eye(intervals))
    return MixedBasis(wrap[: intervals + degree] @ ring.vectors, ring.penalty)


@lru_cache(maxsize=32)
def radial_basis(intervals: int, degree: int, order: int) -> MixedBasis:
    """The thin-plate spline Σ u |x − knot|^degree: natural at both ends, with ∫ f⁽ᵒʳᵈᵉʳ⁾² as
    its penalty, where degree = 2 order − 1."""
    knots = Knots(0.0, 1.0, intervals, degree)
    identity = np.eye(knots.size)
    ends = np.array([0.0, intervals])
    natural = [knots.rows(ends, nu).dot(identity) for nu in range(order, degree)]
    allowed = null_space(np.vstack(natural)) if natural else identity
    nodes, weights = np.polynomial.legendre.leggauss(order)
    points = (np.arange(intervals)[:, None] + (nodes + 1) / 2).ravel()
    root_weights = np.sqrt(np.tile(weights / 2, intervals))[:, None]
    return _diagonalise(root_weights * knots.rows(points, order).dot(identity), order, allowed)


def continuation(root_penalty: Array, known: Array) -> tuple[Array, Array]:
    """Coefficients on extended knots, given the `known` (mask) ones and the penalty |Da|².

    Returns (mean, spread): a = mean @ a_known + σ spread @ N(0, I). The known coefficients keep
    their values, so the fit to the past does not change.
    """
    touching = root_penalty[np.any(root_penalty[:, ~known] != 0, axis=1)]
    orthogonal, triangle = np.linalg.qr(touching[:, ~known])
    spread = np.zeros((len(known), len(triangle)))
    spread[~known] = np.linalg.inv(triangle)
    mean = np.eye(len(known))[:, known] - spread @ (orthogonal.T @ touching[:, known])
    return mean, spread
