"""breaks="auto": add breaks for as long as the data ask for more."""

import math
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.terms.pwl.break_needed import against_more, with_breaks
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.term import BrokenLine

_RESAMPLES = 1_999
# How many counts past the best so far are fitted in search of a better BIC.
_PATIENCE = 2


def _bic(fit: Fit) -> float:
    return -2 * fit.problem.loglike(fit.mean, fit.scale) + fit.edf * math.log(len(fit.problem.y))


class _Counts:
    """The fits with no break, one break, and so on, as far as they are asked for."""

    def __init__(self, fit: Fit, line: BrokenLine) -> None:
        self._line = line
        if line.flat:  # With no break there is no outer segment, and the line keeps its slope.
            fit = fit_with_breaks(fit.problem.replacing(replace(line, flat=None)))
        self.fits = [fit]

    def reach(self, count: int) -> bool:
        """Whether there is a fit with this many breaks."""
        if count == len(self.fits) and count <= (self._line.most or 0):
            with suppress(Unidentified):
                fit = with_breaks(self.fits[-1], self._line, count)
                if fit.problem.named(self._line).count == count:  # An exact line gains no break.
                    self.fits.append(fit)
        return count < len(self.fits)

    def pilot(self) -> Fit:
        """The fit whose residuals show the errors: that with the best BIC, but one break at
        least."""
        best = count = int(self.reach(1))
        while count < best + _PATIENCE and not self.fits[count].is_exact and self.reach(count + 1):
            count += 1
            best = count if _bic(self.fits[count]) < _bic(self.fits[best]) else best
        return self.fits[best]


def choose_breaks(errors: ErrorModel, alpha: float) -> ErrorModel:
    """Choose the count of each line that has ``breaks="auto"``, in turn."""
    for line in list(errors.fit.problem.each(BrokenLine)):
        if line.most is not None:
            errors = _choose(errors, line, alpha)
    return errors


def _choose(errors: ErrorModel, line: BrokenLine, alpha: float) -> ErrorModel:
    """The chosen fit, whose line has a row in `selection` for each count that was considered.

    Step k tests k breaks against more, and the first step that does not reject ends the search.
    Too many are chosen only if the step at the true count rejects, so each step may use the whole
    of alpha. The seed is fixed, because a fit must not vary from run to run.
    """
    assert line.most is not None
    counts, results = _Counts(errors.fit, line), list[TestResult]()
    pilot = counts.pilot()
    errors = errors.anew(pilot) if pilot.problem.noise.is_plain else errors
    resamples = max(_RESAMPLES, round(5 / alpha) - 1)
    count = 0
    with suppress(Inapplicable, Unidentified):
        while counts.reach(count + 1):
            fit, settings = (
                counts.fits[count],
                Settings(0, resamples, alpha, stream=f"step {count}"),
            )
            results.append(
                against_more(errors.of(fit), fit.problem.named(line), line.most - count, settings)
            )
            if results[-1].pvalue > alpha:
                break
            count += 1
    fits = counts.fits[: count + 2]
    results += [TestResult("")] * (len(fits) - len(results))
    table = pd.DataFrame(
        {
            "rss": [fit.deviance for fit in fits],
            "bic": [_bic(fit) for fit in fits],
            "statistic": [result.statistic for result in results],
            "pvalue": [result.pvalue for result in results],
            "threshold": [alpha if result.null else math.nan for result in results],
            "n_resamples": [result.n_resamples for result in results],
            "chosen": [fit is fits[count] for fit in fits],
        }
    ).rename_axis("breaks")
    chosen = fits[count]
    final = replace(chosen.problem.named(line), most=line.most, selection=table)
    return errors.of(Fit(chosen.problem.replacing(final), chosen.solution, chosen.converged))
