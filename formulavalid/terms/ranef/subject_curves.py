"""`subject_curves`: does each subject need more than a line of its own?"""

from dataclasses import replace

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.effects.any_effect import any_effect
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise, row_squares
from formulavalid.numerics.rows import Rows
from formulavalid.terms.ranef.fitted import FittedSubjects
from formulavalid.terms.ranef.term import RandomEffect

_CORRECTIONS, _CORRECTING_ROWS = 3, 5_000
_MOST_POOLS, _ROWS_PER_POOL = 12, 25


def _working(fit: Fit, term: RandomEffect, held: list[int]) -> Fit:
    """The fit whose weights and working response are used. Large effects take the weight from the
    very rows that show them, so where none is held, it is the fit without them."""
    if held or fit.problem.family.is_linear:
        return fit
    others = tuple(own for own in fit.problem.terms if own is not term)
    return fit_coefficients(replace(fit.problem, terms=others))


def _pools(fit: Fit, order: Array, shown: Array) -> Array:
    """Which rows may swap residuals. Outside the Gaussian family, their law depends on the mean."""
    predictor = (fit.solution.predictor + fit.problem.offset)[order]
    count = np.clip(shown.sum() // _ROWS_PER_POOL, 1, _MOST_POOLS)
    shares = np.linspace(0, 1, 2 if fit.problem.family.is_linear else count + 1)[1:]
    tops = np.unique(np.quantile(predictor[shown], shares, method="lower"))
    return np.searchsorted(tops[:-1], predictor)


class _WithinSubjects:
    """Residuals from the population's terms, and from each subject's `held` columns.

    They are free of those columns' covariance. Each subject's score is divided by
    its own residual variance, so the null holds when some subjects are noisier than others.
    """

    def __init__(self, errors: ErrorModel, term: RandomEffect, held: list[int]) -> None:
        fit, working = errors.fit, _working(errors.fit, term, held)
        subject, order = fit.solution.design.subject, errors.rows.order()
        assert subject is not None
        self.codes = subject.codes[order]
        self.count = subject.levels
        self.ones = np.ones(len(order))

        def whitened(columns: Array) -> Array:
            return np.asarray(
                errors.estimates.noise.whiten(columns, working.solution.weights)[order]
            )

        values = whitened(subject.values)
        self.subjects = Rows.indicators(self.codes, self.count)
        self.lines, sizes = self._whitened(values[:, held or [0]] * bool(held), 0.0)
        self.dof = np.bincount(self.codes) - np.sum(sizes > 1e-12 * sizes[:, -1:], axis=1)
        if not np.any(self.dof >= 2):
            raise Inapplicable(f"It needs subjects with at least {len(held) + 2} rows.")
        curves = self._off_lines(np.delete(values, held, axis=1))
        typical = float(np.sum(curves**2)) / np.sum(self.dof > 0)
        self.curves = self._whitened(curves, typical)[0]
        others = whitened(
            np.hstack(nuisance_columns(fit, [term, *errors.rows.inner_terms] if held else [term]))
        )
        rest = self._off_lines(others)
        varies = np.sum(rest**2, axis=0) > 1e-14 * np.sum(others**2, axis=0)
        self.basis = orthonormalise(rest[:, varies], 1e-7)[0] if varies.any() else rest[:, :0]
        self.y = whitened(working.solution.y[:, None])
        self.room = 1 - row_squares(self.lines.values)
        self.shown = self.room > 0.3
        self.pools = _pools(working, order, self.shown)
        observed, self.sizes = self._standardised(self.y)
        observed = self.pool = self._sorted(observed)
        # Residuals mix their errors, and so are less skewed. The pool is corrected until the
        # residuals that it leaves have the observed quantiles (Van Cittert's iteration).
        generator, copies = np.random.default_rng(0), max(_CORRECTING_ROWS // len(order), 1)
        for _ in range(_CORRECTIONS):
            samples = self.errors(generator, copies)
            left = np.concatenate([self._standardised(own[:, None])[0] for own in samples.T])
            quantiles = self._sorted(left).reshape(-1, copies).mean(axis=1)
            self.pool = self._sorted(self.pool + observed - quantiles, by_pool=True)

    def _sorted(self, values: Array, by_pool: bool = False) -> Array:
        """By pool and then by size. `values` are copies of the shown rows, or already `by_pool`."""
        pools = np.sort(self.pools[self.shown]) if by_pool else self.pools[self.shown]
        return values[np.lexsort((values, np.resize(pools, len(values))))]

    def _standardised(self, y: Array) -> tuple[Array, Array]:
        """The residuals that show much of their errors, over their subjects' sizes; and those."""
        resid = self.residuals(y)[:, 0]
        totals = np.bincount(self.codes, resid**2)
        # Each subject's variance, drawn a little towards the common one.
        sizes = np.sqrt((totals + totals.sum() / self.dof.sum()) / (self.dof + 1))[self.codes]
        resid = resid / np.sqrt(np.maximum(self.room, 0.3)) / np.maximum(sizes, 1e-150)
        return resid[self.shown], sizes

    def _whitened(self, values: Array, ridge: float) -> tuple[Rows, Array]:
        """Each subject's columns times (their Gram matrix + ridge)^(−1/2), and its eigenvalues."""
        q, dense = values.shape[1], Rows.dense(values)
        grams = dense.by_level(self.codes, self.count).cross(dense, self.ones).reshape(-1, q, q)
        sizes, axes = np.linalg.eigh(grams)
        usable = sizes > 1e-12 * sizes[:, -1:]
        roots = axes * (usable / np.sqrt(np.where(usable, sizes + ridge, 1.0)))[:, None]
        scaled = dense.by_level(self.codes, self.count).dot(roots.reshape(-1, q))
        return Rows.dense(scaled).by_level(self.codes, self.count), sizes

    def _off_lines(self, values: Array) -> Array:
        return np.asarray(values - self.lines.dot(self.lines.cross(Rows.dense(values), self.ones)))

    def residuals(self, samples: Array) -> Array:
        samples = self._off_lines(samples)
        samples -= self.basis @ (self.basis.T @ samples)
        return samples

    def statistics(self, samples: Array) -> Array:
        resids = self.residuals(samples)
        scores = self.curves.cross(Rows.dense(resids), self.ones) ** 2
        totals = self.subjects.cross(Rows.dense(resids * resids), self.ones)
        explained = scores.reshape(self.count, -1, samples.shape[1]).sum(axis=1)
        return np.asarray((self.dof * (self.dof >= 2)) @ (explained / np.maximum(totals, 1e-290)))

    def errors(self, generator: np.random.Generator, count: int) -> Array:
        """Draws from the standardised residuals, at each subject's own size."""
        picks, start = np.empty((len(self.y), count), np.int32), 0
        for pool, size in enumerate(np.bincount(self.pools[self.shown]).tolist()):
            rows = np.flatnonzero(self.pools == pool)
            picks[rows] = generator.integers(start, start + size, (len(rows), count), np.int32)
            start += size
        return np.asarray(self.pool[picks] * self.sizes[:, None])

    def draw(self, key: int, start: int, count: int) -> Array:
        return self.statistics(self.errors(np.random.default_rng([key, start]), count))


def subject_parts(
    errors: ErrorModel, term: RandomEffect, held: list[int], settings: Settings
) -> TestResult:
    """Test whether the subjects' columns beside the `held` ones have any variance."""
    within = _WithinSubjects(errors, term, held)
    words = f"each {term.group.label} departs from the population's curve by a straight line"
    if np.sum(within.residuals(within.y) ** 2) <= errors.fit.floor:
        return TestResult.exact_fit(words)
    n, observed = len(within.y), float(within.statistics(within.y)[0])
    batch = int(np.clip(2**19 // n, 8, 64))
    result = monte_carlo(words, observed, within.draw, settings, 2 * n, 150.0 * n, batch)
    method = "The subjects' own terms were tested by a score statistic with a simulated null."
    return replace(result, method=method)


def subject_curves(fitted: FittedSubjects, settings: Settings) -> TestResult:
    result, group = (
        subject_parts(fitted.errors, fitted.term, [0, 1], settings),
        fitted.term.group.label,
    )
    finding = (
        f"Each {group} needs its own curve: its own intercept and slope are not enough"
        if result.pvalue <= settings.alpha
        else f"The data do not show that each {group} needs its own curve, beyond a line"
    )
    return replace(result, finding=f"{finding} ({result.p_text}).")


def subjects_effect(fitted: FittedSubjects, settings: Settings) -> TestResult:
    """Whether the subjects differ at all."""
    if fitted.term.absorbed:
        return subject_parts(fitted.errors, fitted.term, [], settings)
    return any_effect(fitted, settings)
