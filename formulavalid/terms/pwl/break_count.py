"""breaks="auto": add breaks for as long as the data ask for more."""

import math
from dataclasses import replace

import pandas as pd

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.terms.pwl.break_needed import against_larger, with_breaks
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.term import BrokenLine


def _bic(fit: Fit) -> float:
    return -2 * fit.problem.loglike(fit.mean, fit.scale) + fit.edf * math.log(len(fit.problem.y))


def choose_breaks(fit: Fit, alpha: float) -> Fit:
    """Choose the count of each line that has ``breaks="auto"``, in turn."""
    for line in list(fit.problem.each(BrokenLine)):
        if line.most is not None:
            fit = _choose(fit, line, alpha)
    return fit


def _choose(fit: Fit, line: BrokenLine, alpha: float) -> Fit:
    """The chosen fit, whose line has a row in `selection` for each count that was considered.

    Step k tests k breaks against more, and the first step that does not reject ends the search.
    Too many are chosen only if the step at the true count rejects, so each step may use the whole
    of alpha. The seed is fixed, because a fit must not vary from run to run.
    """
    assert line.most is not None
    rows, chosen = [], None
    if line.flat:  # With no break there is no outer segment, and the line keeps its slope.
        fit = fit_with_breaks(fit.problem.replacing(replace(line, flat=None)))
    for count in range(line.most + 1):
        result, larger = TestResult(""), None
        if chosen is None and count < line.most:
            settings = Settings(0, alpha=alpha, stream=f"step {count}")
            settings = replace(settings, n_resamples=settings.resamples(25_000 + len(line.axis.x)))
            try:
                larger = with_breaks(fit, line, count + 1)
                grown = larger.problem.named(line)
                if grown.count > count:  # An exact line gains no break.
                    result = against_larger(
                        ErrorModel(fit), ErrorModel(larger), grown, line.most - count, settings
                    )
            except (Inapplicable, Unidentified):
                larger = None
        threshold = alpha if result.null else math.nan
        rows.append(
            [
                fit.deviance,
                _bic(fit),
                result.statistic,
                result.pvalue,
                threshold,
                result.n_resamples,
            ]
        )
        if chosen is None and not result.pvalue <= alpha:
            chosen = fit
        if larger is None or larger.problem.named(line).count <= count:
            break
        fit = larger
    chosen = chosen or fit
    table = pd.DataFrame(
        rows, columns=["rss", "bic", "statistic", "pvalue", "threshold", "n_resamples"]
    )
    final = chosen.problem.named(line)
    table["chosen"] = table.index == final.count
    final = replace(final, most=line.most, selection=table.rename_axis("breaks"))
    return Fit(chosen.problem.replacing(final), chosen.solution, chosen.converged)
