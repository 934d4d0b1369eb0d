"""Polynomials orthogonal on the data."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks

Step = list[tuple[int, float]]


def _subtract(column: Array, basis: Array, step: Step) -> None:
    for earlier, coef in step:
        column -= coef * basis[:, earlier]


@dataclass(frozen=True)
class OrthogonalPolynomials:
    """Polynomials with weighted mean square 1, in t = (x − centre)/spread.

    The three-term recurrence drifts on skewed x, so earlier polynomials are removed again where
    needed. `steps[k]` records each removal, and `values` replays them operation for operation:
    it gives the training basis exactly, however ill-conditioned the recurrence is.

    Those `through_origin` start from x itself, and the constant takes no part.
    """

    centre: float
    spread: float
    steps: list[Step]
    norms: list[float]
    through_origin: bool

    @classmethod
    def learn(
        cls, x: Array, weights: Array, degree: int, through_origin: bool
    ) -> tuple[OrthogonalPolynomials, Array]:
        """The polynomials, and their values (n, degree + 1) on the data."""
        share = weights / weights.sum()
        centre = float(share @ x)
        # A power of two, so that dividing by it is exact.
        spread = float(2.0 ** np.ceil(np.log2(max(x.max() - centre, centre - x.min()))))
        t = (x - centre) / spread
        basis = np.ones((len(x), degree + 1), order="F")
        steps: list[Step] = []
        norms: list[float] = []
        weighted = np.empty(len(x))
        for k in range(1, degree + 1):
            column = np.multiply(t, basis[:, k - 1], out=basis[:, k])
            step = [(k - 1, float(np.multiply(share, column, out=weighted) @ basis[:, k - 1]))]
            step += [(k - 2, norms[-1])] if k > 1 + through_origin else []
            removal = step = [(0, -centre / spread)] if through_origin and k == 1 else step
            for attempt in range(5):
                for rows in chunks(len(x), 4):
                    _subtract(column[rows], basis[rows], removal)
                overlap = np.multiply(share, column, out=weighted) @ basis[:, : k + 1]
                norm = float(np.sqrt(overlap[k]))
                removal = [
                    (j, float(overlap[j]))
                    for j in range(through_origin, k)
                    if abs(overlap[j]) > 3e-14 * norm
                ]
                if not removal or attempt == 4:
                    break
                step = step + removal
            column /= norm
            steps.append(step)
            norms.append(norm)
        return cls(centre, spread, steps, norms, through_origin), basis

    def values(self, x: Array) -> Array:
        t = (x - self.centre) / self.spread
        basis = np.ones((len(x), len(self.steps) + 1), order="F")
        for k, (step, norm) in enumerate(zip(self.steps, self.norms, strict=True), 1):
            column = np.multiply(t, basis[:, k - 1], out=basis[:, k])
            _subtract(column, basis, step)
            column /= norm
        return basis

    @property
    def monic_scale(self) -> Array:
        """What turns each polynomial into the monic one in x."""
        with np.errstate(over="ignore"):
            return np.cumprod([1.0, *(norm * self.spread for norm in self.norms)])

    def recurrence(self) -> tuple[Array, Array]:
        """aₖ and bₖ of Pₖ = (x − aₖ)Pₖ₋₁ + bₖPₖ₋₂, for k from 1."""
        shifts = [sum(c for j, c in step if j == k) for k, step in enumerate(self.steps)]
        previous = self.spread * np.array([0.0, *self.norms[:-1]])
        previous[: 1 + self.through_origin] = 0
        return self.centre + self.spread * np.array(shifts), 0.0 - previous**2

    def powers_of_t(self) -> Array:
        """Row k: the k-th polynomial's coefficients on 1, t, t², ..., as exact fractions."""
        size = len(self.steps) + 1
        rows = np.full((size, size), Fraction(0), object)
        rows[0, 0] = Fraction(1)
        for k, (step, norm) in enumerate(zip(self.steps, self.norms, strict=True), 1):
            rows[k, 1:] = rows[k - 1, :-1]
            for earlier, coef in step:
                rows[k] -= Fraction(coef) * rows[earlier]
            rows[k] /= Fraction(norm)
        return rows

    def to_powers_of_x(self, coefs: Array) -> Array:
        """Exact coefficients on powers of x, from those on powers of t (last axis)."""
        centre, spread = Fraction(self.centre), Fraction(self.spread)
        result = np.full(coefs.shape, Fraction(0), object)
        for power in range(coefs.shape[-1] - 1, -1, -1):
            result = (np.roll(result, 1, axis=-1) - centre * result) / spread
            result[..., 0] += coefs[..., power]
        return result
