"""Fitting a model whose breaks are still to be found."""

from dataclasses import replace

import numpy as np

from formulavalid.fitting.coefficients import fit_coefficients, solve_linear
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Separated, Unidentified
from formulavalid.fitting.problem import Problem
from formulavalid.terms.pwl.hinge_pool import Break
from formulavalid.terms.pwl.jump_search import JumpSearch, jump_critical
from formulavalid.terms.pwl.search import BreakSearch, placed
from formulavalid.terms.pwl.term import BrokenLine

_ROUNDS = 6
# The rows of all the fits that are kept, together.
_HELD_ROWS = 500_000


class _Placement:
    """Alternates between the breaks and the working weights or variances that depend on them."""

    def __init__(self, straight: Fit, lines: list[BrokenLine]) -> None:
        self.straight, self.lines = straight, lines
        self.failure: Unidentified | None = None
        self.separations: list[Separated] = []
        self._fits: dict[tuple[Break, ...], Fit | None] = {}

    def search(self, fit: Fit) -> BreakSearch | JumpSearch:
        """The search in the working linear model of `fit`."""
        problem, at = self.straight.problem, fit.solution
        if self.lines[0].has_jumps:
            return JumpSearch(problem, at, self.lines[0])
        if fit is self.straight:
            return BreakSearch(at, self.lines)
        design = self.straight.solution.design
        return BreakSearch(
            solve_linear(problem, design, at.y, at.weights, at.variances, False), self.lines
        )

    def fit(self, breaks: list[Break], like: Fit, certified: bool = False) -> Fit | None:
        """Several starts often lead through the same breaks."""
        if (key := tuple(breaks)) not in self._fits:
            self._fits[key] = self._fit(breaks, like, certified) if breaks else None
            if len(self._fits) > max(_HELD_ROWS // len(like.problem.y), 1):
                del self._fits[next(iter(self._fits))]
        return self._fits[key]

    def _fit(self, breaks: list[Break], like: Fit, certified: bool) -> Fit | None:
        try:
            lines = placed(self.lines, breaks, certified)
            fit = fit_coefficients(self.straight.problem.replacing(*lines), like)
            if fit.df_resid < 1:
                labels = ", ".join(line.label for line in lines)
                raise Unidentified(
                    f"There are too few rows to estimate {labels} beside the other terms."
                )
            return fit
        except Unidentified as error:
            self.failure = error
            self.separations += [error] if isinstance(error, Separated) else []
            return None

    def breaks(self, fit: Fit) -> list[Break]:
        lines = map(fit.problem.named, self.lines)
        return [(i, float(at)) for i, line in enumerate(lines) for at in line.breaks]

    def settle(self, fit: Fit) -> Fit:
        """A mixed model: iterate to the breaks that are best under their own variances."""
        for _ in range(10):
            before, after = self.breaks(fit), self.search(fit).run()[0]
            fit = self.fit(after, fit) or fit
            pairs = zip(before, after, strict=False)
            if all(abs(a - b) < 1e-6 * np.ptp(self.lines[i].axis.x) for (i, a), (_, b) in pairs):
                break
        return fit

    def descend(self, fit: Fit) -> Fit:
        """A generalised model: accept only moves that lower the true deviance, and shorten them
        where the working model proves a poor guide."""
        for _ in range(50):
            search, current = self.search(fit), self.breaks(fit)
            span = float(max(len(line.axis.knots) for line in self.lines))
            proposal, tried = search.run()[0], [current]
            while True:
                trial = None if proposal in tried else self.fit(proposal, fit)
                if trial and trial.deviance < fit.deviance * (1 - 1e-11):
                    fit = trial
                    break
                if span <= 1 or (trial and trial.deviance < fit.deviance * (1 + 1e-11)):
                    return fit
                tried.append(proposal)
                span /= 6
                proposal = search.nearby(current, span)
        return fit

    def polish(self, fit: Fit) -> Fit:
        """Try each jump at the places that the working model ranks next, by true deviance."""
        while True:
            search = JumpSearch(self.straight.problem, fit.solution, self.lines[0])
            trials = filter(
                None, (self.fit(own, fit) for own in search.runners_up(self.breaks(fit)))
            )
            best = min(trials, key=lambda trial: trial.deviance, default=fit)
            if best.deviance >= fit.deviance * (1 - 1e-11):
                return fit
            fit = best

    def other_starts(self) -> list[Fit]:
        """The best of some evenly spread sets of breaks, by true deviance."""
        fits: list[Fit] = []
        for shift in np.linspace(0.08, 0.92, 12 if len(self.straight.problem.y) < 1e5 else 3):
            breaks: list[Break] = []
            for i, line in enumerate(self.lines):
                own: list[float] = []
                for share in (np.arange(line.count) + shift) / line.count:
                    knots, rank = line.axis.knots, int(share * len(line.axis.x))
                    at = knots[
                        [min(np.searchsorted(knots, line.axis.sorted[rank]), len(knots) - 1)]
                    ]
                    own += list(at[line.axis.admits(at, np.array(own))])
                breaks += [(i, at) for at in own]
            complete = len(breaks) == sum(line.count for line in self.lines)
            if complete and (fit := self.fit(breaks, fits[-1] if fits else self.straight)):
                fits.append(fit)
        return sorted(fits, key=lambda fit: fit.deviance)[:2]


def fit_with_breaks(problem: Problem) -> Fit:
    """Fit the model, finding any breaks that are not yet placed."""
    return _place_breaks(fit_coefficients(problem))


def with_breaks(fit: Fit, line: BrokenLine, count: int) -> Fit:
    """The model with another number of breaks in one line, and the other lines as they are."""
    if count == line.count and not line.known:
        return fit
    changed = line.with_count(count)
    return fit_with_breaks(fit.problem.replacing(changed if count else replace(changed, flat=None)))


def place_breaks(fit: Fit) -> Fit:
    """Breaks that the fit already has are sought again, as it was made under other errors."""
    lines = [line.with_count(line.count) for line in fit.problem.each(BrokenLine) if line.searched]
    return fit_with_breaks(fit.problem.replacing(*lines)) if lines else _place_breaks(fit)


def _place_breaks(straight: Fit) -> Fit:
    """From the fit in which the unplaced lines are still straight."""
    lines = [line for line in straight.problem.each(BrokenLine) if line.unplaced]
    continuous = [line for line in lines if not (line.has_jumps or line.is_part)]
    groups = [[line] for line in lines if line not in continuous] + (
        [continuous] if continuous else []
    )
    if len(groups) < 2:
        return _place_together(straight, lines, True) if lines else straight
    # All kinks are sought together, but each line's jumps and each level's kinks apart, with the
    # rest held.
    fit = straight
    for turn in range(_ROUNDS):
        before = fit
        for group in groups:
            # A level's rows are its own, so the others' breaks hardly move its local optima.
            earlier = fit if turn and group[0].is_part else None
            unbroken = fit_coefficients(fit.problem.replacing(*group))
            fit = _place_together(unbroken, group, False, earlier)
        if fit.deviance >= before.deviance * (1 - 1e-9):
            break
    return fit


def _place_together(
    straight: Fit, lines: list[BrokenLine], certifiable: bool, earlier: Fit | None = None
) -> Fit:
    """An `earlier` fit of these lines stands in for the many starts that led to it."""
    problem = straight.problem
    if straight.is_exact:  # Any break would be fitted to rounding error.
        return Fit(problem.replacing(*(line.with_count(0) for line in lines)), straight.solution)
    placement = _Placement(straight, lines)
    breaks, certified = placement.search(straight).run()
    first = placement.fit(breaks, straight, certified and certifiable and problem.is_least_squares)
    fits = [first] if first else []
    if not problem.family.is_linear and not (problem.is_mixed and first):
        fits += [earlier] if earlier else placement.other_starts()
    if not fits:
        raise placement.failure or Unidentified(
            f"No break in {', '.join(line.label for line in lines)} can be estimated: at every "
            "allowed position it is collinear with the other terms."
        )
    if problem.is_mixed:
        return placement.settle(fits[0])
    if problem.family.is_linear:
        return fits[0]
    best = min(map(placement.descend, fits), key=lambda fit: fit.deviance)
    if not lines[0].has_jumps:
        return best
    best = placement.polish(best)
    # An infinite jump is passed over only for a place that lies within its interval.
    for error in sorted(placement.separations, key=lambda own: own.deviance)[:1]:
        if error.deviance < best.deviance - jump_critical(0.05) * best.scale:
            raise error
    return best
