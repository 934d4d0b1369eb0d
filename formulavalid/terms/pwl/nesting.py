"""A broken line within another model."""

from functools import partial

import numpy as np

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
from formulavalid.terms.pwl.term import BrokenLine, segment_columns


def _host(line: BrokenLine, fit: Fit) -> BrokenLine | None:
    """The estimated line of `fit` that can take this one's shape."""
    for other in fit.problem.each(BrokenLine):
        fits = other.x.key == line.x.key and other.flat in (None, line.flat)
        if line.has_jumps:
            fits = fits and other.has_jumps and other.has_slopes >= line.has_slopes
        elif not other.has_slopes:
            fits = False
        if fits and other.estimated and other.count >= line.count:
            return other
    return None


def _freed(line: BrokenLine, held: BrokenLine) -> Addition:
    """What a line with jumps and slopes adds to one that has only the one or the other."""
    if line.count > held.count or not held.has_jumps:
        return Addition(line, partial(more_breaks, line=line, held=np.empty(0)))
    slopes = segment_columns(line.axis.x, held.breaks, None)
    return Addition(line, partial(free_columns, columns=slopes))


class BreakNesting(Nesting):
    def check(self, term: Term, simple: Fit, complex_: Fit) -> None:
        assert isinstance(term, BrokenLine)
        if _host(term, complex_):
            return
        if term.estimated:
            raise NotNested(
                f"{term.label} needs a pwl term in {term.x.label} with at least as many free breaks"
                f"{', and jump=True' if term.has_jumps else ''}"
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
        if type(held) is not type(term):
            return _freed(term, held)
        if held.count >= term.count and not held.known:
            return None
        extra = max(term.count - held.count, 1)
        alternative = partial(more_breaks, line=term, held=held.breaks, extra=extra)
        if term.flat:
            return Addition(term, alternative)

        def alone(settings: Settings) -> TestResult:
            if held.estimated and term.count == held.count + 1:
                return against_fewer(complex_, term, settings)
            return against_more(simple, held, extra, settings)

        closest = (
            None
            if held.count or term.has_jumps
            else partial(closest_line_resid, complex_.fit, term)
        )
        return Addition(term, alternative, alone, closest)

    def refit(self, complex_: ErrorModel) -> Refit | None:
        lines = [line for line in complex_.fit.problem.each(BrokenLine) if line.estimated]
        if any(line.has_jumps for line in lines):
            raise Inapplicable("Residual permutations are for continuous lines.")
        return break_refit(complex_, lines) if lines else None
