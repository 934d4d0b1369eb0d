"""A broken line within another model."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.term import Term
from formulavalid.fitting.fit import Fit
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.permutation import Refit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.terms.nesting import Addition, Nesting, NotNested
from formulavalid.terms.pwl.break_needed import against_fewer, against_more
from formulavalid.terms.pwl.more_breaks import more_breaks
from formulavalid.terms.pwl.permutation import closest_line_resid
from formulavalid.terms.pwl.refit import break_refit
from formulavalid.terms.pwl.term import BrokenLine, LevelLine, segment_columns


def _level(line: BrokenLine) -> tuple[str, int] | None:
    return None if line.by is None else (line.by.key, line.code)


def _host(line: BrokenLine, fit: Fit) -> BrokenLine | None:
    """The estimated line of `fit` that can take this one's shape."""
    for other in fit.problem.each(BrokenLine):
        fits = other.x.key == line.x.key and other.flat in (None, line.flat)
        fits = fits and _level(other) == _level(line)
        if line.has_jumps:
            fits = fits and other.has_jumps and other.has_slopes >= line.has_slopes
        elif not other.has_slopes:
            fits = False
        low, high = other.axis.within
        places = line.breaks if line.known else line.axis.within
        if (
            fits
            and all(low <= at <= high for at in places)
            and other.estimated
            and other.count >= line.count
        ):
            return other
    return None


def _common(line: BrokenLine, fit: Fit) -> BrokenLine | None:
    """The broken line that all levels share in `fit`."""
    lines = fit.problem.each(BrokenLine)
    return next(
        (own for own in lines if own.x.key == line.x.key and own.count and not own.is_part), None
    )


def _freed(line: BrokenLine, held: BrokenLine) -> Addition:
    """What a line with jumps and slopes adds to one that has only the one or the other."""
    if line.count > held.count or not held.has_jumps:
        return Addition(line, partial(more_breaks, line=line, held=np.empty(0)))
    slopes = segment_columns(line.axis.x, held.breaks, None)
    return Addition(line, partial(free_columns, columns=slopes))


def _if_better(found: TestResult, simple: Fit, complex_: Fit) -> TestResult:
    """A further break rejects breaks that are held, though moving them may gain nothing. So the
    larger fit must also pass the F-test that takes its breaks as given."""
    gain = max(simple.deviance - complex_.deviance, 0.0) / max(complex_.scale, 1e-290)
    least = float(special.fdtrc(1, max(complex_.df_resid, 1), gain))
    return replace(found, pvalue=least, textbook_pvalue=least) if least > found.pvalue else found


class BreakNesting(Nesting):
    def check(self, term: Term, simple: Fit, complex_: Fit) -> None:
        assert isinstance(term, BrokenLine)
        levels = [own for own in complex_.problem.each(LevelLine) if own.x.key == term.x.key]
        if _host(term, complex_) or (
            levels
            and not term.is_part
            and all(_host(replace(term, by=own.by, code=own.code), complex_) for own in levels)
        ):
            return
        if term.estimated:
            raise NotNested(
                f"{term.label} needs a "
                f"{'step or pwl(jump=True)' if term.has_jumps else 'pwl'} term in "
                f"{term.x.label} with at least as many breaks, as free to move"
            )
        super().check(term, simple, complex_)

    def addition(self, term: Term, simple: ErrorModel, complex_: ErrorModel) -> Addition | None:
        assert isinstance(term, BrokenLine)
        guests = [
            own for own in simple.fit.problem.each(BrokenLine) if _host(own, complex_.fit) is term
        ]
        held = guests[-1] if guests else term.with_count(0)
        if not term.estimated:
            return None
        if term.is_part and not guests and (common := _common(term, simple.fit)):
            # Each level may move the common breaks, and change their slopes.
            own = term.with_count(len(common.breaks)).placed(common.breaks)
            return Addition(
                term, partial(free_columns, columns=own.free_columns(complex_.fit.problem.points))
            )
        if type(held) is not type(term):
            return _freed(term, held)
        only_moves = held.count >= term.count
        if only_moves and not held.known and held.axis.within == term.axis.within:
            return None
        extra = max(term.count - held.count, 1)
        alternative = partial(more_breaks, line=term, held=held.breaks, extra=extra)
        if term.flat:
            return Addition(term, alternative)

        def alone(settings: Settings) -> TestResult:
            if held.estimated and term.count == held.count + 1:
                return against_fewer(complex_, term, settings)
            # The simple line's own limits must not confine the alternative.
            found = against_more(simple, replace(held, axis=term.axis), extra, settings)
            return _if_better(found, simple.fit, complex_.fit) if only_moves else found

        closest = (
            None
            if held.count or term.has_jumps or term.is_part
            else partial(closest_line_resid, complex_.fit, term)
        )
        return Addition(term, alternative, alone, closest)

    def refit(self, complex_: ErrorModel) -> Refit | None:
        lines = [line for line in complex_.fit.problem.each(BrokenLine) if line.estimated]
        if any(line.has_jumps or line.is_part for line in lines):
            raise Inapplicable("Residual permutations are for continuous lines without by=.")
        return break_refit(complex_, lines) if lines else None
