"""A null model in whitened coordinates, and the directions in which it may be wrong."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.series import whiten
from formulavalid.design.blocks import Block
from formulavalid.design.term import Term
from formulavalid.fitting.coefficients import iterate
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, column_squares, orthonormalise, row_squares
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import per_subject, square_root

# The columns at the given rows of the data.
Columns = Callable[[Array], Array]

_HELD_CELLS = 20_000_000


def block_columns(block: Block) -> Columns:
    return lambda rows: block.take(rows).to_array()


def _refit(fit: Fit, columns: Array) -> tuple[Array, Array]:
    """The working response and weights of the generalised model with these columns."""
    problem, basis = fit.problem, orthonormalise(columns, 1e-7)[0]

    def solve(y: Array, weights: Array) -> Array:
        gram = basis.T @ (basis * weights[:, None])
        # A trace of ridge keeps a region without events solvable.
        gram += 1e-12 * np.trace(gram) * np.eye(len(gram))
        return np.asarray(basis @ np.linalg.solve(gram, (weights * y) @ basis))

    predictor = iterate(problem, solve)[0]
    y, weights = problem.family.working(problem.y, problem.weights, predictor)
    return y - problem.offset, weights


class NullModel:
    """The rest of the model plus `columns`, in place of the `tested` terms.

    Rows are put in canonical `order`, then weighted and decorrelated: within subjects, and along
    a series with correlation `rho`. With `grouped`, each cluster's rows are kept together, and
    `starts` says where they begin. `basis` is orthonormal, and `resid` is what it leaves of y.
    A generalised model is fitted again, unless `refit` is False and the fit's working model serves.
    """

    def __init__(
        self,
        errors: ErrorModel,
        tested: list[Term],
        columns: list[Array],
        key: str = "",
        rho: float = 0.0,
        grouped: bool = True,
        refit: bool = True,
    ) -> None:
        fit = errors.fit
        self.fit, self.rho, solution = fit, rho, fit.solution
        units, inside = (errors.units, errors.inner_terms) if grouped else (None, [])
        design = np.hstack([*nuisance_columns(fit, [*tested, *inside]), *columns])
        y, weights = solution.y, solution.weights
        if refit and not fit.problem.family.is_linear and solution.design.subject is None:
            y, weights = _refit(fit, design)
        self.order, self.starts = errors.order(key), None
        if units is not None:
            first_rows = np.unique(units[self.order], return_index=True)[1]
            ranks = first_rows[units[self.order]]
            self.order = self.order[np.argsort(ranks, kind="stable")]
            self.starts = np.flatnonzero(np.diff(units[self.order], prepend=-1))
        self.nobs, self.root_w = len(y), np.sqrt(weights[self.order])
        design = self.whitened(partial(design.take, axis=0))
        self.basis = orthonormalise(design, 1e-8)[0]
        self.resid = self.project(self.project(self.whitened(lambda rows: y[rows, None])[:, 0]))
        self.rss = float(self.resid @ self.resid)
        self.dof = self.nobs - self.basis.shape[1]

    @property
    def is_exact(self) -> bool:
        return self.rss <= self.fit.floor

    def project(self, values: Array) -> Array:
        """What the null model leaves of whitened values."""
        return np.asarray(values - self.basis @ (self.basis.T @ values))

    @cached_property
    def inflated(self) -> Array:
        """The residuals, enlarged to the size of the errors."""
        return np.asarray(self.resid / np.sqrt(np.maximum(1 - row_squares(self.basis), 1e-6)))

    @cached_property
    def _subjects(self) -> tuple[Rows, Array] | None:
        """Z and F of V^(−1/2) = I − Z F Z′."""
        subject, at = self.fit.solution.design.subject, self.fit.solution.mixed
        if subject is None or at is None:
            return None
        half = square_root(at.variances.subject)
        values, vectors = np.linalg.eigh(half.T @ at.products.within @ half)
        roots, axes = np.sqrt(1 + np.maximum(values, 0)), half @ vectors
        own = Rows.dense(subject.values[self.order] * self.root_w[:, None])
        middle = axes / (roots * (1 + roots))[:, None] @ axes.transpose(0, 2, 1)
        return own.by_level(subject.codes[self.order], subject.levels), middle

    def whitened(self, columns: Columns, span: slice | None = None) -> Array:
        """Columns in this model's coordinates. A `span` of rows needs there to be no subjects."""
        start, stop = (span.start, span.stop) if span else (0, self.nobs)
        lead = int(start > 0 and self.rho != 0)
        values = columns(self.order[start - lead : stop]) * self.root_w[start - lead : stop, None]
        if self.rho:
            return whiten(values, self.rho)[lead:]
        if self._subjects is not None:
            own, middle = self._subjects
            values -= own.dot(
                per_subject(middle, own.cross(Rows.dense(values), np.ones(self.nobs)))
            )
        return np.asarray(values)


class Directions:
    """Columns with the null model projected out. Large ones are remade chunk by chunk."""

    def __init__(self, null: NullModel, columns: Columns, width: int) -> None:
        self.null, self._columns, self.width = null, columns, width
        self._held: Array | None = None
        self._mixture: Array | None = None
        if null.starts is not None or null.nobs * width <= _HELD_CELLS:
            values = null.whitened(columns)
            self.raw_squares = column_squares(values)
            self._held = null.project(values)
            return
        self._overlap, self.raw_squares = np.zeros((null.basis.shape[1], width)), np.zeros(width)
        for span in self._spans():
            values = null.whitened(columns, span)
            self._overlap += null.basis[span].T @ values
            self.raw_squares += column_squares(values)

    def _spans(self) -> Iterator[slice]:
        return chunks(self.null.nobs, self.width)

    def rows(self, span: slice) -> Array:
        if self._held is not None:
            return self._held[span]
        values = self.null.whitened(self._columns, span) - self.null.basis[span] @ self._overlap
        return np.asarray(values if self._mixture is None else values @ self._mixture)

    def gram(self) -> Array:
        return np.asarray(sum(part.T @ part for part in map(self.rows, self._spans())))

    def against(self, values: Array) -> Array:
        """Products with whitened `values`."""
        return np.asarray(sum(self.rows(span).T @ values[span] for span in self._spans()))

    def combine(self, mixture: Array) -> None:
        """Replace the columns by these combinations of them. This is done once."""
        self.width = mixture.shape[1]
        if self._held is None:
            self._mixture = mixture
        else:
            self._held = self._held @ mixture

    def diagonalise(self) -> Array:
        """Turn the columns into their orthonormal eigenvectors, and return the eigenvalues."""
        values, vectors = spectral.directions(
            self.gram(), 1e-3 * float(self.raw_squares.max(initial=0))
        )
        self.combine(vectors / np.sqrt(values))
        return values
