"""breaks="auto": the largest count whose last break the data support."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.conclusions import MARKED
from formulavalid.inference.result import Inapplicable
from formulavalid.terms.pwl.break_needed import against_fewer, own_settings
from formulavalid.terms.pwl.placement import with_breaks
from formulavalid.terms.pwl.term import BrokenLine, Trial

# How many counts past the best so far are fitted in search of a better one.
_PATIENCE = 2


def _trial(fit: Fit, line: BrokenLine) -> Trial:
    """Breaks soak up serial correlation, and so flatter the BIC. The `criterion` therefore allows
    an autoregression along x, and charges each break 3 log n (Zhang and Siegmund 2007)."""
    rows, count = len(fit.problem.y), fit.problem.named(line).count
    bic = -2 * fit.problem.loglike(fit.mean, fit.scale) + fit.edf * math.log(rows)
    resid = fit.pearson[line.axis.order_among_all]
    lag = np.clip(resid[1:] @ resid[:-1] / (resid @ resid + 1e-290), 0, 0.999)
    serial = min(rows * math.log1p(-(lag**2)) + math.log(rows), 0.0)
    return Trial(fit.deviance, bic, bic + serial + count * math.log(rows))


def _counted(fit: Fit, line: BrokenLine, count: int) -> Fit | None:
    """None where there is no such fit. An exact line, for one, gains no break."""
    with suppress(Unidentified):
        found = with_breaks(fit, line, count)
        return found if found.problem.named(line).count == count else None
    return None


def _likeliest(fit: Fit, line: BrokenLine) -> Fit:
    """With the count that has the best BIC."""
    fits = filter(None, (_counted(fit, line, count) for count in range(1, (line.most or 0) + 1)))
    return min([fit, *fits], key=lambda own: _trial(own, line).bic)


def choose_breaks(errors: ErrorModel, alpha: float) -> ErrorModel:
    """Choose the count of each line that has ``breaks="auto"``, in turn. Until its turn, a line has
    its likeliest count, or its misfit would pass for the others' errors."""
    lines = [line for line in errors.fit.problem.each(BrokenLine) if line.most is not None]
    fit = errors.fit
    for line in lines[1:]:
        fit = _likeliest(fit, line)
    for line in lines:
        fit = with_breaks(fit, fit.problem.named(line), 0)
        errors = _choose(
            errors.anew(fit) if fit.problem.noise.is_plain else errors.of(fit), line, alpha
        )
        fit = errors.fit
    return errors


def _choose(errors: ErrorModel, line: BrokenLine, alpha: float) -> ErrorModel:
    """Counts are fitted in turn, and each is accepted if one break fewer is rejected.

    A missing break may hide another, or pass for correlation. So whenever a count has the best
    `criterion` so far, the counts still in doubt are tested again, under its errors and against as
    many breaks. If they fail again, it is tested itself, at a stricter level. Nothing about a count
    depends on the maximum, so a higher one can only add breaks.
    """
    assert line.most is not None
    first = errors.fit
    if line.flat:  # With no break there is no outer segment, and the line keeps its slope.
        first = with_breaks(first, line.with_count(1), 0)
    fits, trials, chosen, accepted, best = [first], [_trial(first, line)], errors, 0, 0
    while (count := len(fits)) <= min(line.most, max(best, accepted, 1) + _PATIENCE):
        if fits[-1].is_exact or (fit := _counted(fits[-1], line, count)) is None:
            break
        fits.append(fit)
        trials.append(_trial(fit, line))
        best = count if trials[count].bic < trials[best].bic else best
        is_record = trials[count].criterion < min(own.criterion for own in trials[:count])
        if count > accepted + 1 and not is_record:
            continue
        own = errors.anew(fit) if fit.problem.noise.is_plain else errors
        chosen = own if count == 1 else chosen  # The verdict on no break is this first test.
        for k in range(accepted + 1, count + 1):
            if accepted + 1 < k < count:
                continue
            threshold, extra = alpha if k == accepted + 1 else alpha / MARKED, count - k + 1
            with suppress(Inapplicable, Unidentified):
                term, settings = fits[k].problem.named(line), own_settings(alpha)
                test = against_fewer(own.of(fits[k]), term, settings, fits[k - 1], extra)
                if test.pvalue <= threshold:
                    chosen, accepted = own, k
                if accepted == k or not trials[k - 1].test.null:
                    trials[k - 1] = replace(
                        trials[k - 1], test=test, threshold=threshold, extra=extra
                    )
    fit = fits[accepted]
    final = replace(fit.problem.named(line), most=line.most, trials=tuple(trials))
    return chosen.of(Fit(fit.problem.replacing(final), fit.solution, fit.converged))


def selection_table(fit: Fit, line: BrokenLine) -> pd.DataFrame:
    """A row for every count up to the maximum, with its test against more breaks."""
    trials = list(line.trials)
    while len(trials) <= (line.most or 0) and (found := _counted(fit, line, len(trials))):
        trials.append(_trial(found, line))
    columns = {
        "rss": [own.deviance for own in trials],
        "bic": [own.bic for own in trials],
        "statistic": [own.test.statistic for own in trials],
        "pvalue": [own.test.pvalue for own in trials],
        "threshold": [own.threshold for own in trials],
        "n_resamples": [own.test.n_resamples for own in trials],
        "chosen": np.arange(len(trials)) == line.count,
    }
    return pd.DataFrame(columns).rename_axis("breaks")
