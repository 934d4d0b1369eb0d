"""The variances that maximise the likelihood.

Newton's method on log variances finds a local optimum. The exact profile of each λ, with the
others held, then shows whether a better one exists, on the boundary or elsewhere.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.linalg import cho_solve, lapack

from formulavalid.design.term import Term
from formulavalid.fitting.mixed.likelihood import CrossProducts, Evaluation, Variances
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array

_ITERATIONS = 200
_LONGEST_STEP = 4.0
# Newton's next step would be about the square of this one.
_LAST_STEP = 1e-4
_LARGEST_PROFILED = 600
_SOME_SUBJECTS = 2_000


class _Coordinates:
    """Parameters of G round its present value: the logs of the correlated part's eigenvalues, the
    log variance of the remaining columns, and `shears` that turn each axis towards the lesser ones.

    Unlike fixed Cholesky factors, these stay regular when G is singular.
    """

    def __init__(self, covariance: Array, correlated: int) -> None:
        size, k = len(covariance), correlated
        self.values, self.axes = np.diag(covariance).copy(), np.eye(size)
        if k > 1:
            values, vectors = np.linalg.eigh(covariance[:k, :k])
            self.values[:k] = np.maximum(values[::-1], 1e-14 * values[-1])
            self.axes[:k, :k] = vectors[:, ::-1]
        self.shears = list(combinations(range(k), 2))
        self.groups = [slice(j, j + 1) for j in range(k)] + [slice(k, None)] * (size > k)
        self.variances = np.array([self.values[group][0] for group in self.groups])

    def directions(self) -> list[Array]:
        found = [(self.axes[:, g] * self.values[g]) @ self.axes[:, g].T for g in self.groups]
        turns = (
            self.values[i] * np.outer(self.axes[:, i], self.axes[:, j]) for i, j in self.shears
        )
        return found + [turn + turn.T for turn in turns]

    def add_curvature(self, gradient: Array, hessian: Array, in_covariance: Array) -> None:
        """Add what the parameters' own non-linearity contributes to the Hessian."""
        logs = np.arange(len(self.groups))
        hessian[logs, logs] += gradient[logs]
        turned = self.axes.T @ in_covariance @ self.axes
        for a, (i, j) in enumerate(self.shears, len(logs)):
            hessian[[i, a], [a, i]] += gradient[a]
            for b, (other, k) in enumerate(self.shears, len(logs)):
                hessian[a, b] += 2 * self.values[i] * turned[j, k] * (other == i)

    def covariance(self, variances: Array, shears: Sequence[float] = ()) -> Array:
        values, axes = self.values.copy(), self.axes.copy()
        for group, variance in zip(self.groups, variances, strict=True):
            values[group] = variance
        for (i, j), shear in zip(self.shears, shears, strict=False):
            axes[:, i] += shear * self.axes[:, j]
        return np.asarray((axes * values) @ axes.T)


def _descent(gradient: Array, hessian: Array, is_log: Array) -> Array:
    """A Newton step that goes downhill, with no coordinate much past the longest step."""
    diagonal = np.diag(hessian).copy()
    # Near zero variance the objective is linear in the variance, so Newton's method would creep
    # by 1 in its log. Dropping that curvature lets it go all the way.
    creeping = is_log & (np.abs(diagonal - gradient) < 0.2 * np.abs(gradient))
    hessian = hessian - np.diag(creeping * gradient)
    unit = np.sqrt(np.abs(np.diag(hessian)) + np.abs(gradient) / _LONGEST_STEP + 1e-12)
    values, vectors = np.linalg.eigh(hessian / unit / unit[:, None])
    damping = np.diag(np.abs(gradient) / _LONGEST_STEP / unit**2 + 1e-10)
    convex = (vectors * np.abs(values)) @ vectors.T + damping
    step = -np.linalg.solve(convex, gradient / unit) / unit
    return np.asarray(step / max(1.0, np.abs(step).max() / (2 * _LONGEST_STEP)))


class VarianceSearch:
    """`given` holds each λ that is fixed, and NaN for the others."""

    def __init__(self, products: CrossProducts, terms: Sequence[Term]) -> None:
        given = np.array([penalty.lam for term in terms for penalty in term.penalties], float)
        self.products, self.given, self.free = products, given, np.isnan(given)
        self._terms = terms
        information = np.diag(products.gram)[:-1]
        ratios = [information[row > 0] / row[row > 0] for row in products.penalties]
        self.top = np.array([ratio.max() + 1e-200 for ratio in ratios])
        self.typical = np.maximum([np.median(ratio) for ratio in ratios], 1e-12 * self.top)
        self.subject_top = np.empty(0)
        if products.within is not None:
            own = np.einsum("sii->i", products.within) / len(products.within)
            groups = _Coordinates(np.eye(len(own)), products.correlated).groups
            self.subject_top = np.array([own[group].max() for group in groups])
        self.overlapping = np.count_nonzero(products.penalties, axis=0) > 1

    def start(self, size: float = 1.0) -> Variances:
        """Moderate variances, or none for `size` 0."""
        with np.errstate(divide="ignore"):
            lam = np.where(self.free, 10 * self.typical / size, self.given)
        q = 0 if self.products.within is None else self.products.within.shape[1]
        coordinates = _Coordinates(np.eye(q), self.products.correlated)
        subject = np.diag(
            np.sort(np.diag(coordinates.covariance(3 * size / self.subject_top)))[::-1]
        )
        return Variances(np.maximum(lam, 1e-10 * self.typical), subject)

    def _inside(self, lam: Array, coordinates: _Coordinates, step: Array) -> Variances:
        """The variances after a step in log variance, kept off the boundary."""
        k, logs = int(self.free.sum()), len(coordinates.groups)
        lam = lam.copy()
        moved = lam[self.free] * np.exp(-step[:k])
        lam[self.free] = np.clip(moved, 1e-10 * self.typical[self.free], 1e10 * self.top[self.free])
        variances = coordinates.variances * np.exp(step[k : k + logs])
        variances = np.clip(variances, 1e-10 / self.subject_top, 1e13 / self.subject_top)
        return Variances(lam, coordinates.covariance(variances, list(step[k + logs :])))

    def _noise(self, at: Evaluation) -> float:
        """How far rounding can move the objective."""
        return (
            1e-10 + 4e-16 * float(self.products.gram[-1, -1]) / at.scale + 1e-15 * abs(at.objective)
        )

    def _newton(self, at: Evaluation, iterations: int) -> tuple[Evaluation, bool]:
        k = int(self.free.sum())
        for _ in range(iterations):
            coordinates = _Coordinates(at.variances.subject, self.products.correlated)
            directions = coordinates.directions()
            gradient, hessian, in_covariance = at.derivatives(directions)
            moving = np.append(self.free, np.ones(len(directions), bool))
            # A rise in log λ is a fall in log variance.
            signs = np.append(-np.ones(k), np.ones(len(directions)))
            gradient = gradient[moving] * signs
            hessian = hessian[np.ix_(moving, moving)] * signs * signs[:, None]
            coordinates.add_curvature(gradient[k:], hessian[k:, k:], in_covariance)
            sizes = np.append(
                (self.top / at.variances.lam)[self.free], coordinates.variances * self.subject_top
            )
            is_log = np.arange(len(gradient)) < len(sizes)
            active = np.ones(len(gradient), bool)
            active[is_log] = (sizes > 2e-10) | (gradient[is_log] < -1e-13)
            unpenalised = at.variances.lam[self.free] <= 2e-10 * self.typical[self.free]
            active[:k] &= ~(unpenalised & (gradient[:k] < 0))
            if not active.any():
                return at, True
            step = np.zeros(len(gradient))
            step[active] = _descent(
                gradient[active], hessian[np.ix_(active, active)], is_log[active]
            )
            if self.products.tilt is not None:  # It is linear, and so holds only nearby.
                step /= max(1.0, step[is_log][sizes > 0.1].max(initial=0.0))
            expected, noise = -gradient @ step, self._noise(at)
            rising = np.any(
                (step > 1)[is_log] & (sizes < 1e-2) & (gradient[is_log] < -1e-4 * sizes)
            )
            if expected < noise and not rising:
                return at, True
            is_last = np.abs(step).max() < _LAST_STEP
            for _ in range(20):
                trial = Evaluation(self.products, self._inside(at.variances.lam, coordinates, step))
                if trial.objective < at.objective + noise * rising:
                    break
                step /= 3
            else:
                return at, bool(expected < 1e-3 + 1e4 * noise)
            at = trial
            if is_last:
                return at, True
        return at, False

    def _profile(self, at: Evaluation, j: int) -> float:
        """The best λⱼ on a fine grid, with everything else held."""
        products, own = self.products, np.append(self.products.penalties[j] > 0, False)
        stretch = at.stretch.copy()
        stretch[own] = products.penalties[j][own[:-1]] ** -0.5
        system = at.gram * stretch * stretch[:, None]
        system[np.diag_indices(len(own) - 1)] += products.penalised & ~own[:-1]
        kept = np.append(np.flatnonzero(own), len(own) - 1)

        def without(others: Array) -> Array:
            rest, cross = system[np.ix_(kept, kept)], system[np.ix_(others, kept)]
            if len(others):
                upper = lapack.dpotrf(system[np.ix_(others, others)])[0]
                rest = rest - cross.T @ cho_solve((upper, False), cross, check_finite=False)
            return np.asarray(rest)

        reduced = without(np.flatnonzero(~own[:-1]))
        values, vectors = spectral.directions(reduced[:-1, :-1], float(self.top[j]))
        ratios = spectral.ratio_grid(values)
        shares, log_dets = spectral.profile(values, ratios)
        if not products.reml:
            among_random = without(np.flatnonzero(products.penalised & ~own[:-1]))[:-1, :-1]
            log_dets = spectral.profile(spectral.directions(among_random)[0], ratios)[1]
        squares = (reduced[-1, :-1] @ vectors) ** 2 / values
        objectives = log_dets + products.profiled(reduced[-1, -1] - shares @ squares)[1]
        best = ratios[i := int(np.argmin(objectives))]
        if 1 < i < len(ratios) - 1:  # The vertex of a parabola saves one of Newton's steps.
            before, after = objectives[[i - 1, i + 1]] - objectives[i]
            best *= (ratios[i + 1] / best) ** ((before - after) / (before + after) / 2)
        return float(1 / best) if best else 1e10 * float(self.top[j])

    def _sweep(self, at: Evaluation) -> Evaluation:
        for j in np.flatnonzero(self.free):
            own = self.products.penalties[j] > 0
            if own.sum() <= _LARGEST_PROFILED and not self.overlapping[own].any():
                lam = at.variances.lam.copy()
                lam[j] = max(self._profile(at, int(j)), 1e-10 * self.typical[j])
                trial = Evaluation(self.products, Variances(lam, at.variances.subject), at)
                at = trial if trial.objective < at.objective - self._noise(at) else at
        return at

    def settled(self, at: Evaluation) -> Evaluation:
        """With every negligible variance set to zero."""
        coordinates = _Coordinates(at.variances.subject, self.products.correlated)
        no_curve = self.free & (self.top / at.variances.lam < 1e-6)
        no_spread = coordinates.variances * self.subject_top < 1e-6
        if not (no_curve.any() or no_spread.any()):
            return at
        subject = coordinates.covariance(coordinates.variances * ~no_spread)
        return Evaluation(
            self.products, Variances(np.where(no_curve, np.inf, at.variances.lam), subject)
        )

    def _near(self, previous: Variances) -> Evaluation:
        coordinates = _Coordinates(previous.subject, self.products.correlated)
        still = np.zeros(len(self.given) + len(coordinates.groups))
        return Evaluation(self.products, self._inside(previous.lam, coordinates, still))

    def step(self, previous: Variances, count: int = 1) -> Evaluation:
        """At most `count` of Newton's steps, for a likelihood that holds only nearby."""
        at = self._near(previous)
        return at if np.isinf(at.objective) else self._newton(at, count)[0]

    def run(self, previous: Variances | None = None) -> tuple[Evaluation, bool]:
        """The optimum, and whether the search converged. `previous` is a nearby optimum."""
        at = Evaluation(self.products, self.start()) if previous is None else self._near(previous)
        if np.isinf(at.objective) or not (self.free.any() or len(self.subject_top)):
            return at, bool(np.isfinite(at.objective))
        if previous is None and (step := len(at.shrinkage) // _SOME_SUBJECTS) > 3:
            # Some of the subjects lead near the optimum, at a fraction of the cost.
            guide = VarianceSearch(at.thinned(step), self._terms).run()[0].variances.subject
            near = self._near(Variances(at.variances.lam, guide + 1e-3 * at.variances.subject))
            at = near if near.objective < at.objective else at
        alone = self.free.sum() == 1 and not len(self.subject_top)
        if previous is None or alone:
            at = self._sweep(at)
        for _ in range(10):
            at, converged = self._newton(at, _ITERATIONS)
            better = at if alone else self._sweep(at)
            if better is at:
                break
            at = better
        return self.settled(at), converged
