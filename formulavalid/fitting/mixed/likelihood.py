"""The (restricted) likelihood of a mixed model and its derivatives, from cross-products alone.

Subjects are eliminated first, block by block, which leaves the Gram matrix Γ of [C y] under
V = I + Z G Z′. The other random effects are then penalties P on C's coefficients. Columns are
scaled by P^(−1/2), so that A = SΓS + I stays finite when a variance is zero. All variances are
relative to σ², and the objective is −2 log likelihood up to a constant:

    log|V| + log|A| + q/σ² + m log σ²,    q = the penalised residual sum of squares.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import invert_upper, row_squares
from formulavalid.numerics.subject_blocks import (
    Between,
    own_forms,
    per_subject,
    shrinkage_of,
    subject_chunks,
    to_dense,
)


@dataclass(frozen=True)
class Variances:
    """Each penalty's λ (inf for no variance), and the subjects' covariance G (q, q)."""

    lam: Array
    subject: Array = field(default_factory=lambda: np.empty((0, 0)))


@dataclass(frozen=True)
class CrossProducts:
    """`gram` is that of [C y]; `within` (subjects, q, q) and `between` (subjects × q, c + 1) are
    the subjects' columns against themselves and against [C y].

    The likelihood is raised to the power 1/`design_effect`, by which σ² then grows. A `tilt` adds
    tr(tilt G) to the objective.
    """

    gram: Array
    penalties: Array
    nobs: int
    reml: bool
    scale_bounds: tuple[float, float]
    within: Array | None = None
    between: Between = field(default_factory=lambda: np.empty((0, 0)))
    correlated: int = 0
    design_effect: float = 1.0
    tilt: Array | None = None

    @cached_property
    def penalised(self) -> Array:
        return np.asarray(self.penalties.any(axis=0))

    @cached_property
    def dof(self) -> float:
        return (self.nobs - int(np.sum(~self.penalised)) * self.reml) / self.design_effect

    def profiled(self, q: Array | float) -> tuple[Array, Array]:
        """The best σ² for a penalised sum of squares q, and the objective's part that it sets."""
        q = np.maximum(q, max(1e-15 * self.gram[-1, -1], 1e-290))
        scale = np.clip(q / self.dof, *self.scale_bounds)
        return scale, q / scale + self.dof * np.log(scale)


class Evaluation:
    """The likelihood at one set of variances. `objective` is inf where rounding defeats it."""

    def __init__(
        self, products: CrossProducts, variances: Variances, like: Evaluation | None = None
    ) -> None:
        self.products, self.variances = products, variances
        self.gram: Array = products.gram
        self.subject_log_det: float = 0.0
        self.shrinkage: Array = np.empty((0, 0, 0))
        if like is not None and like.variances.subject is variances.subject:
            self.gram, self.subject_log_det = like.gram, like.subject_log_det
            self.shrinkage = like.shrinkage
        elif products.within is not None:
            self._absorb(products.within)
        penalised = products.penalised
        self.shares = np.minimum(variances.lam, 1e150)[:, None] * products.penalties
        precision = np.where(penalised, self.shares.sum(axis=0), 1.0)
        self.shares /= precision
        self.stretch = np.append(precision**-0.5, 1.0)
        self.system = self.gram * self.stretch * self.stretch[:, None]
        self.system[np.diag_indices(len(penalised))] += penalised
        upper, failed = lapack.dpotrf(self.system[:-1, :-1])
        self.objective = np.inf
        if failed:
            return
        self.root = invert_upper(upper)
        whitened = self.system[-1, :-1] @ self.root
        self.scaled_coef = self.root @ whitened
        self.q = float(self.system[-1, -1] - whitened @ whitened)
        if not products.reml and penalised.any():
            upper = lapack.dpotrf(self.system[:-1, :-1][np.ix_(penalised, penalised)])[0]
        self._counted = upper if products.reml or penalised.any() else upper[:0, :0]
        self.log_det = self.subject_log_det + 2 * float(np.log(np.diag(self._counted)).sum())
        self.scale, misfit = map(float, products.profiled(self.q))
        self.objective = self.log_det + misfit
        if products.tilt is not None:
            self.objective += float(np.sum(products.tilt * variances.subject))

    def _absorb(self, within: Array) -> None:
        self.shrinkage, self.subject_log_det = shrinkage_of(within, self.variances.subject)
        for subjects, between in subject_chunks(self.products.between, within.shape[1]):
            taken = between.T @ per_subject(self.shrinkage[subjects], between)
            self.gram = self.gram - to_dense(taken)

    def thinned(self, step: int) -> CrossProducts:
        """Those of every `step`-th subject. What the subjects leave is shared out evenly."""
        products, q = self.products, len(self.variances.subject)
        assert products.within is not None
        between = products.between[np.arange(products.between.shape[0]) // q % step == 0]
        share = between.shape[0] / products.between.shape[0]
        taken = to_dense(between.T @ per_subject(self.shrinkage[::step], between))
        return replace(
            products,
            gram=share * self.gram + taken,
            nobs=round(share * products.nobs),
            within=products.within[::step].copy(),
            between=between,
        )

    @property
    def coef(self) -> Array:
        return np.asarray(self.scaled_coef * self.stretch[:-1])

    @property
    def coef_root(self) -> Array:
        return np.asarray(self.root * self.stretch[:-1, None])

    @cached_property
    def loadings(self) -> Between:
        """How the subjects' effects respond to the other coefficients."""
        return per_subject(self.shrinkage, self.products.between[:, :-1])

    @property
    def effects(self) -> Array:
        """(subjects, q)."""
        rest = self.products.between @ np.append(-self.coef, 1.0)
        return np.asarray(per_subject(self.shrinkage, rest[:, None])).reshape(
            len(self.shrinkage), -1
        )

    @cached_property
    def column_edf(self) -> Array:
        return np.asarray(1 - self.products.penalised * row_squares(self.root)).clip(0)

    @cached_property
    def subject_edf(self) -> float:
        if self.products.within is None:
            return 0.0
        middle, total = np.pad(self.coef_root @ self.coef_root.T, (0, 1)), 0.0
        for own, rest in self._under_v(self.products.within):
            shared = own_forms(rest, middle, own.shape[1])
            total += np.sum(self.variances.subject * (own - shared).sum(axis=0))
        return float(total)

    def _under_v(self, within: Array) -> Iterator[tuple[Array, Between]]:
        """Z′V⁻¹Z and Z′V⁻¹[C y], for some subjects at a time."""
        q = within.shape[1]

        def times(blocks: Array, others: Array) -> Array:
            return np.asarray(per_subject(blocks, others.reshape(-1, q))).reshape(-1, q, q)

        for subjects, between in subject_chunks(self.products.between, q):
            left = np.eye(q) - times(within[subjects], self.shrinkage[subjects])
            yield times(left, within[subjects]), per_subject(left, between)

    def _subject_sums(
        self, within: Array, middle: Array, directions: list[Array]
    ) -> tuple[Array, Array, Array]:
        """Over the subjects: W − RMR′, W ⊗ (2RMR′ − W), and R′ER for each direction E.

        Past its correlated columns E is a multiple of I, so those need only their total R′R.
        """
        q, k, width = within.shape[1], self.products.correlated, len(middle)
        scales = self.stretch * self.stretch[:, None]
        slope, pairs = np.zeros((q, q)), np.zeros((q * q, q * q))
        products, others = np.zeros((k * width, k * width)), np.zeros((width, width))
        for own, rest in self._under_v(within):
            shared = own_forms(rest, middle * scales, q)
            slope += (np.ones(len(own)) @ (own - shared).reshape(-1, q * q)).reshape(q, q)
            pairs += own.reshape(-1, q * q).T @ (2 * shared - own).reshape(-1, q * q)
            side_by_side = rest.reshape(len(own), -1)
            if k < q:
                later = rest[np.arange(rest.shape[0]) % q >= k]
                others += to_dense(later.T @ later)
                side_by_side = rest[np.arange(rest.shape[0]) % q < k].reshape(len(own), k * width)
            products += to_dense(side_by_side.T @ side_by_side)
        each = np.array(directions)
        grams = np.tensordot(
            each[:, :k, :k], products.reshape(k, width, k, width), ([1, 2], [0, 2])
        )
        return slope, pairs.reshape([q] * 4), (grams + each[:, -1:, -1:] * others) * scales

    def derivatives(self, directions: list[Array]) -> tuple[Array, Array, Array]:
        """The gradient and Hessian in each log λ and along `directions` of G; and ∂/∂G.

        Write b = A⁻¹SC′V⁻¹y for the scaled coefficients, and Dⱼ for the diagonal matrix of λⱼ's
        share in each column's penalty. With ρⱼ = log λⱼ (Wood 2011, with |P|₊ folded into A):

            ∂/∂ρⱼ       = tr Dⱼ(A⁻¹ − I) + b′Dⱼb/σ²
            ∂²/∂ρⱼ∂ρₖ  = δⱼₖ ∂/∂ρⱼ + tr DⱼDₖ − tr A⁻¹DⱼA⁻¹Dₖ − 2 b′DⱼA⁻¹Dₖb/σ²

        A direction E of G changes V by Z E Z′, and so lowers the scaled Gram matrix by
        F = R′ER, with R = Z′V⁻¹[C y]S. With W = Z′V⁻¹Z, r = (b, −1) and M = A⁻¹ + rr′/σ²:

            ∂/∂G        = Σ over subjects of W − RMR′
            ∂²/∂E∂E′    = Σ tr E W E′(2RMR′ − W) − tr A⁻¹F A⁻¹F′ − 2 (Fr)′A⁻¹(F′r)/σ²

        `moves` holds each parameter's Dⱼb or −Fr. Where σ² is profiled out, the Hessian also loses
        the outer product of the slopes of q, over m σ⁴.
        """
        products, shares, width = self.products, self.shares, len(self.scaled_coef)
        inverse = self.root @ self.root.T
        counted = inverse  # What log|A| inverts: under ML, only the penalised part.
        if not products.reml:
            counted, root = np.zeros_like(inverse), invert_upper(self._counted)
            counted[np.ix_(products.penalised, products.penalised)] = root @ root.T
        k, size = len(shares), len(shares) + len(directions)
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        moves, q_slopes = np.zeros((size, width)), np.zeros(size)
        moves[:k] = shares * self.scaled_coef
        q_slopes[:k] = moves[:k] @ self.scaled_coef
        gradient[:k] = shares @ (np.diag(counted) - 1) + q_slopes[:k] / self.scale
        hessian[:k, :k] = np.diag(gradient[:k]) + shares @ (shares - shares @ counted**2).T
        in_covariance = np.empty((0, 0))
        if products.within is not None:
            residual = np.append(self.scaled_coef, -1.0)
            middle = np.pad(counted, (0, 1)) + np.outer(residual, residual) / self.scale
            in_covariance, pairs, grams = self._subject_sums(products.within, middle, directions)
            in_covariance += 0 if products.tilt is None else products.tilt
            gram_slopes: list[Array] = []
            for i, (direction, gram_slope) in enumerate(zip(directions, grams, strict=True), k):
                moves[i] = -(gram_slope @ residual)[:-1]
                q_slopes[i] = -residual @ gram_slope @ residual
                gradient[i] = np.sum(direction * in_covariance)
                gram_slopes.append(counted @ gram_slope[:-1, :-1])
                hessian[i, :k] = hessian[:k, i] = shares @ np.einsum(
                    "ij,ij->i", gram_slopes[-1], counted
                )
                by_other = np.einsum("abcd,ad->bc", pairs, direction)
                for j, (other, earlier) in enumerate(zip(directions, gram_slopes, strict=False), k):
                    value = np.sum(by_other * other) - np.einsum(
                        "ij,ji->", gram_slopes[-1], earlier
                    )
                    hessian[i, j] = hessian[j, i] = value
        hessian -= 2 / self.scale * moves @ inverse @ moves.T
        if products.scale_bounds[0] < self.scale < products.scale_bounds[1]:
            hessian -= np.outer(q_slopes / self.scale, q_slopes / self.scale) / products.dof
        return gradient, hessian, in_covariance
