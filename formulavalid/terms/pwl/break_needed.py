"""The one test of whether a break is needed: behind the verdict, `identified` and "auto"."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import effective_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.terms.pwl.more_breaks import more_breaks
from formulavalid.terms.pwl.placement import fit_with_breaks, with_breaks
from formulavalid.terms.pwl.term import BrokenLine

_RESAMPLES = 1_999
# A p-value this many Monte Carlo standard errors from alpha is on the same side for any seed.
_SETTLED = 5


def own_settings(alpha: float) -> Settings:
    """For the tests that a fit makes itself. The seed is fixed, so that the fit never varies."""
    return Settings(
        0, max(_RESAMPLES, round(10 / alpha) - 1), alpha, stream="breaks", stops_early=True
    )


def settled(
    result: TestResult, own_run: Callable[[], TestResult], alpha: float, always: bool = False
) -> TestResult:
    """Where the seed would decide it, the fit's own run does, as it does for the tables."""
    counts = np.array([max(result.n_resamples, 1), own_settings(alpha).resamples(0)])
    is_near = abs(result.pvalue - alpha) < _SETTLED * np.sqrt(alpha / counts).sum()
    if result.n_resamples < 1 / alpha - 1 or not (always or is_near):
        return result
    own = own_run()
    if not own.pvalue >= 0 or (own.pvalue <= alpha) == (result.pvalue <= alpha):
        return result
    return replace(
        own, note=f"{own.note} The seed would decide it, so this is the fit's own run.".strip()
    )


def against_more(
    simple: ErrorModel, line: BrokenLine, extra: int, settings: Settings
) -> TestResult:
    """Test the breaks that `line` has in `simple` against up to `extra` more."""
    count, fit = len(line.breaks), simple.fit
    if line.searched and simple.estimates.variance is not None and fit.problem.noise.is_plain:
        # Least squares may spend a break on the noisiest rows, and miss a real one.
        weighted = replace(
            fit.problem, weights=simple.estimates.noise.precision(fit.problem.weights)
        )
        line = fit_with_breaks(weighted.replacing(line.with_count(count))).problem.named(line)
        simple = simple.of(fit_coefficients(fit.problem.replacing(line), fit))
    columns = [line.straight_column] + ([effective_columns(simple.fit, line)] if count else [])
    null = NullModel(simple, [line], columns, line.x.key, refit=not count)
    departure = partial(more_breaks, line=line, held=line.breaks, extra=extra)
    return shape_test(null, [departure], f"{line.shape_words(count)} is enough", settings)


def against_fewer(
    errors: ErrorModel,
    line: BrokenLine,
    settings: Settings,
    simple: Fit | None = None,
    extra: int = 1,
) -> TestResult:
    """Test one break fewer than `line` has. `simple` is that fit, if it is at hand."""
    if line.count < 2:  # A straight null needs no fit of its own.
        return against_more(errors, line.with_count(0), extra, settings)
    simple = simple or with_breaks(errors.fit, line, line.count - 1)
    # The new break may also send an old one elsewhere, which together are a further bend.
    return against_more(errors.of(simple), simple.problem.named(line), extra + 1, settings)
