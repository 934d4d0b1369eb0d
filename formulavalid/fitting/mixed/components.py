"""A mixed model in statsmodels' terms: groups, `cov_re` and independent variance components."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from formulavalid.design.matrix import Design, penalty_spans
from formulavalid.design.random import absorbed_term
from formulavalid.fitting.mixed.likelihood import Variances
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array

_DENSE_CELLS = 50_000_000


@dataclass(frozen=True)
class Component:
    """Independent effects with the variance `ratio` σ².

    They belong to the `penalties` (indices), whose λ are `weights`/ratio; or else to each
    subject, as the combinations `weights` (q, r) of its columns.
    """

    name: str
    ratio: float
    weights: Array
    penalties: list[int]


class Components:
    """With subjects alone, they are the groups. Otherwise there is one group, and a correlated
    intercept and slope are rotated into independent parts. A surface's two λ make one component,
    in their estimated proportion."""

    def __init__(self, problem: Problem, design: Design, variances: Variances) -> None:
        self.design, self.penalties = design, design.penalty_matrix(problem.terms)
        self.grouped = not len(self.penalties)
        self.items: list[Component] = []
        lam = np.minimum(variances.lam, 1e100)
        for term, span in zip(problem.terms, penalty_spans(problem.terms), strict=True):
            own = list(range(span.start, span.stop))
            joint = np.count_nonzero(self.penalties[span], axis=0).max(initial=0) > 1
            names = [term.label] if joint else [penalty.name for penalty in term.penalties]
            for name, members in zip(names, [own] if joint else [[j] for j in own], strict=True):
                lowest = lam[members].min()
                self.items.append(Component(name, 1 / lowest, lam[members] / lowest, members))
        self.free = np.empty((0, 0))
        self.subject_columns = np.empty((0, 0))
        if (subjects := absorbed_term(problem.terms)) and design.subject:
            covariance, k = variances.subject, design.subject.correlated
            axes = np.eye(len(covariance))
            if self.grouped:
                # statsmodels users expect the slope on x itself, not on standardised x.
                self.subject_columns = axes[:, :k] @ subjects.raw_columns
                back = np.linalg.pinv(self.subject_columns)
                self.free = back @ covariance @ back.T
                self.free += np.diag(1e-12 * np.diag(self.free) + 1e-30)
            else:
                values, axes[:k, :k] = np.linalg.eigh(covariance[:k, :k])
                for j in range(k):
                    name = subjects.label + (f"[axis {j + 1}]" if k > 1 else "")
                    self.items.append(Component(name, values[k - 1 - j], axes[:, [k - 1 - j]], []))
            if len(covariance) > k:
                self.items.append(
                    Component(f"{subjects.label}[curve]", covariance[-1, -1], axes[:, k:], [])
                )
        self.size = len(variances.subject)

    @property
    def ratios(self) -> Array:
        # statsmodels inverts them.
        return np.maximum([item.ratio for item in self.items], 1e-30)

    def variances(self, cov_re: Array, ratios: Array) -> Variances:
        lam, subject = np.empty(len(self.penalties)), np.zeros((self.size, self.size))
        if self.grouped:
            subject += self.subject_columns @ cov_re @ self.subject_columns.T
        for item, ratio in zip(self.items, np.maximum(ratios, 1e-100), strict=True):
            if item.penalties:
                lam[item.penalties] = item.weights / ratio
            else:
                subject += ratio * item.weights @ item.weights.T
        return Variances(lam, subject)

    def _combinations(self, coefs: Array) -> Array:
        return self.design.dot(coefs) if coefs.size else np.empty((self.design.nobs, 0))

    def fixed_matrix(self) -> Array:
        return self._combinations(np.eye(self.design.width)[:, ~self.penalties.any(axis=0)])

    def own_columns(self, weights: Array) -> Array:
        """(n, r): combinations of each row's own subject's columns."""
        assert self.design.subject is not None
        return np.asarray(self.design.subject.values @ weights)

    def matrix(self, item: Component) -> Array | sparse.csr_array:
        """A component's columns for all rows; sparse if they would be very large."""
        if item.penalties:
            precision = item.weights @ self.penalties[item.penalties]
            used = precision > 0
            return self._combinations(np.eye(len(used))[:, used] / np.sqrt(precision[used]))
        return self._spread(item.weights)

    def _spread(self, weights: Array) -> Array | sparse.csr_array:
        assert self.design.subject is not None
        values, subject = self.own_columns(weights), self.design.subject
        n, r = values.shape
        columns = (subject.codes[:, None] * r + np.arange(r)).ravel()
        matrix = sparse.csr_array(
            (values.ravel(), columns, np.arange(n + 1) * r), (n, subject.levels * r)
        )
        return matrix if n * subject.levels * r > _DENSE_CELLS else matrix.toarray()

    def random_matrix(self) -> Array | sparse.csr_array:
        parts = [self._spread(self.subject_columns)] if self.grouped else []
        parts += map(self.matrix, self.items)
        return (
            sparse.hstack(parts).tocsr() if any(map(sparse.issparse, parts)) else np.hstack(parts)
        )
