"""The means against which a series' correlation is judged."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from formulavalid.dependence.axes import Axis
from formulavalid.design.blocks import SubjectBlock
from formulavalid.design.margin import Margin
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.noise import Correlation
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares, orthonormalise, spans
from formulavalid.numerics.subject_blocks import per_subject

# A cycle must come round this often, or it is no more than a bend.
_FEWEST_CYCLES = 3
_CURVE_SIZE = 20
# How many numbers of the Gram matrices are worked on at once.
_CELLS = 1 << 18

# The prior odds that the formula is wrong: that the fit has missed a curve in time or a cycle, or
# that its own curve is none. A missed curve has even odds along any other variable, where a pattern
# in the residuals is far more often the mean's, and where the fit left out one of its bends.
_MISFIT = 0.1
# The step of the grid over a shape's size, and about how many lie between none and an obvious one.
_STEP, _SIZES = 0.7, 10


@dataclass(frozen=True)
class Shape:
    """Columns whose coefficients are alike in size. A shape that was searched for in the data pays
    for that in its `log_prior`."""

    columns: Array
    log_prior: float = 0.0


def _within(subject: SubjectBlock, values: Array) -> tuple[Array, float, int]:
    """What each subject's own columns leave of `values`; and their log|Z′Z| and rank."""
    q = subject.values.shape[1]
    grams = subject.rows.against(subject.values).reshape(-1, q, q)
    sizes, axes = np.linalg.eigh(grams)
    kept = sizes > 1e-10 * sizes[:, -1:]
    inverses = axes / np.where(kept, sizes, np.inf)[:, None] @ axes.transpose(0, 2, 1)
    effects = per_subject(inverses, subject.rows.against(values))
    return values - subject.rows.dot(effects), float(np.log(sizes[kept]).sum()), int(kept.sum())


@dataclass(frozen=True)
class Means:
    """Weighted columns: `fixed` orthonormal ones, then each of the `shapes`, and last y.

    Each `subject` has free effects, and `dof` is what they and the fixed columns leave.
    """

    columns: Array
    fixed: int
    shapes: list[slice]
    log_priors: Array
    dof: int
    subject: SubjectBlock | None = None

    @property
    def alone(self) -> Means:
        """Without columns: a cheap guide to where the likely correlations lie."""
        return Means(self.columns[:, -1:].copy(), 0, [], np.zeros(1), self.dof, self.subject)

    def _gram(self, correlation: Correlation | None) -> tuple[Array, float]:
        """The whitened columns' cross-products, and the log determinant of that whitening."""
        values, log_det, subject = self.columns, 0.0, self.subject
        if correlation is not None:
            values, log_det = correlation.whiten(values), correlation.log_det
            subject = subject and replace(subject, values=correlation.whiten(subject.values))
        if subject is not None:
            values, own, _ = _within(subject, values)
            log_det += own
        return values.T @ values, log_det

    def _gains(self, rest: Array, shape: slice, reference: Array) -> Array:
        """In log likelihood, averaged over the shape's size, which is uniform in log(1 + γξ) for
        its largest eigenvalue ξ. `rest` holds a Gram matrix for each correlation."""
        sizes, vectors = np.linalg.eigh(rest[:, shape, shape])
        kept = sizes > 1e-13 * np.maximum(sizes[:, -1], reference)[:, None]
        top = np.where(kept[:, -1], sizes[:, -1], 1.0)[:, None]
        sizes = np.where(kept, sizes, top)
        reach = np.log(top / sizes).max(axis=1) + 14
        steps = np.arange(_STEP / 2, reach.max(), _STEP)
        squares = np.einsum("ci,cij->cj", rest[:, -1, shape], vectors) ** 2 / sizes
        products = np.expm1(steps)[:, None] * (sizes * kept / top)[:, None]
        explained = np.einsum("crj,cj->cr", products / (1 + products), squares)
        left = np.maximum(1 - explained / np.maximum(rest[:, -1:, -1], 1e-290), 1e-16)
        halves = -(self.dof * np.log(left) + np.log1p(products).sum(axis=2)) / 2
        halves[steps >= reach[:, None]] = -np.inf
        return np.asarray((np.logaddexp.reduce(halves, axis=1) - np.log(_SIZES)) * kept[:, -1])

    def log_evidence(self, correlations: Iterable[Correlation | None]) -> Array:
        """For each, the log restricted likelihood, averaged over the fixed columns alone and with
        each shape."""
        found, waiting = [], iter(correlations)
        while batch := [
            *map(self._gram, islice(waiting, max(_CELLS // self.columns.shape[1] ** 2, 1)))
        ]:
            grams, log_dets = map(np.array, zip(*batch, strict=True))
            p, lower = self.fixed, np.linalg.cholesky(grams[:, : self.fixed, : self.fixed])
            cross = np.linalg.solve(lower, grams[:, :p, p:])
            rest = grams[:, p:, p:] - cross.transpose(0, 2, 1) @ cross
            gains = np.zeros((len(batch), len(self.log_priors)))
            for j, shape in enumerate(self.shapes, 1):
                reference = 1e3 * grams[:, p:, p:][:, shape, shape].max(axis=(1, 2))
                gains[:, j] = self._gains(rest, shape, reference)
            log_dets += 2 * np.log(np.einsum("cii->ci", lower)).sum(axis=1)
            misfits = log_dets + self.dof * np.log(np.maximum(rest[:, -1, -1], 1e-290))
            found += [*np.logaddexp.reduce(gains + self.log_priors, axis=1) - misfits / 2]
        return np.array(found)


def _cycle(axis: Axis, resid: Array) -> Shape | None:
    """The sinusoid at the peak of the periodogram. Each frequency tried takes a share of its
    prior."""
    times = axis.values - axis.distinct[0]
    step = max(float(np.quantile(np.diff(axis.distinct), 0.1)), times.max() / len(times) / 20)
    places = np.round(times / step).astype(int)
    length = int(places.max()) + 1
    power = np.abs(np.fft.rfft(np.bincount(places, resid), 8 * length))[
        8 * _FEWEST_CYCLES : 2 * length
    ]
    if not len(power):
        return None
    frequency = (8 * _FEWEST_CYCLES + np.argmax(power)) / (8 * length * step)
    angles = 2 * np.pi * frequency * times
    return Shape(np.column_stack([np.cos(angles), np.sin(angles)]), np.log(_MISFIT / length))


def _curve_in_ranks(axis: Axis) -> Array:
    """A spline's penalised columns, and what the rank itself adds to a straight line. Where x is
    skewed, that is the commonest curve of all."""
    ranks = np.interp(axis.values, axis.distinct, axis.ranks)
    curve = Margin.learn(axis.label, ranks, _CURVE_SIZE).penalised_basis(ranks).to_array()
    line = axis.values - axis.values.mean()
    beyond = ranks - line * (line @ ranks) / (line @ line)
    return np.column_stack([curve, beyond * np.linalg.norm(curve) / np.linalg.norm(ranks)])


def means_along(fit: Fit, axis: Axis | None, weights: Array, left_out: Collection[str]) -> Means:
    """The model's own, with a penalised curve along `axis` left of unknown size. It may also have
    missed a curve or a cycle, above all along the variables whose bends were `left_out`."""
    problem, root_w = fit.problem, np.sqrt(weights)[:, None]
    key = axis.key if axis is not None and axis.column is None else None
    own = [term for term in problem.terms if term.penalties and [x.key for x in term.axes] == [key]]
    straight = [term.fixed_columns(problem.points) for term in own]
    columns = np.hstack([*nuisance_columns(fit, own), *straight]) * root_w
    resid, subject, taken = fit.solution.y[:, None] * root_w, fit.solution.design.subject, 0
    if subject is not None:
        subject = replace(subject, values=subject.values[:, : subject.correlated] * root_w)
        left, (resid, _, taken) = _within(subject, columns)[0], _within(subject, resid)
        columns = left[:, column_squares(left) > 1e-14 * column_squares(columns)]
    basis = orthonormalise(columns, 1e-8)[0] if columns.shape[1] else columns
    resid -= basis @ (basis.T @ resid)
    shapes = [Shape(term.penalised_columns(problem.points)) for term in own]
    if axis is not None and axis.key is not None and len(axis.distinct) > 5:
        if not (own and axis.is_time):
            is_unlikely = axis.is_time and key not in left_out
            shapes.append(Shape(_curve_in_ranks(axis), np.log(_MISFIT) if is_unlikely else 0.0))
        if axis.is_time and (cycle := _cycle(axis, (resid * root_w)[:, 0])):
            shapes.append(cycle)
    columns = np.hstack([basis, *(shape.columns * root_w for shape in shapes), resid])
    priors = np.array([np.log(_MISFIT) if own else 0.0, *(shape.log_prior for shape in shapes)])
    places = spans([shape.columns.shape[1] for shape in shapes])
    return Means(
        columns, basis.shape[1], places, priors, len(basis) - basis.shape[1] - taken, subject
    )
