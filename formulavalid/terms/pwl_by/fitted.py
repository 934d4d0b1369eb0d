"""The fitted lines of all levels."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.design.term import Term
from formulavalid.effects.course import course_sentences
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_term import Headline
from formulavalid.fitting.fit import Fit
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.sorting import Sorting
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.term import BrokenLine, LinesBy


class FittedLevel(FittedLine):
    """Each level is one of several that are looked at, so its breaks must pass at Bonferroni's
    level. The verdict and `identified` then make one decision."""

    def supported(self, alpha: float) -> int:
        if self.term.most is not None:  # The fit's own tests have chosen the count.
            return super().supported(alpha)
        return super().supported(alpha / len(self.levels))


class FittedLines(FittedCurve[LinesBy]):
    @cached_property
    def lines(self) -> list[FittedLevel]:
        return [FittedLevel(self.model, self.fit.problem.named(line)) for line in self.term.lines]

    @property
    def members(self) -> list[Term]:
        return [self.term, *(own.term for own in self.lines)]

    def rows(self, points: Points, derivative: int) -> tuple[Array, Array | None]:
        """`points` are all of one level."""
        return self.lines[int(points[self.term.by.key][0])].rows(points, derivative)

    def corners(self, code: int) -> Array:
        return self.lines[code].corners(code)

    def with_corners(self, code: int, low: float, high: float, alpha: float) -> tuple[float, float]:
        return self.lines[code].with_corners(code, low, high, alpha)

    @cached_property
    def parallel(self) -> tuple[Fit, BrokenLine]:
        """The fit in which the levels share one line, and keep their means; and that line."""
        problem, lines = self.fit.problem, [own.term for own in self.lines]
        first = max(lines, key=lambda line: line.count)
        axis = replace(first.axis, sorting=Sorting(problem.points[self.x.key]), members=None)
        held = first.breaks if first.known else np.empty(0)
        flat = first.flat if first.count else None
        common = BrokenLine(
            f"{self.term.label} in common",
            self.x,
            axis,
            first.count,
            flat,
            first.known,
            breaks=held,
        )
        terms = (*(term for term in problem.terms if term not in lines), common)
        fit = fit_with_breaks(replace(problem, terms=terms))
        return fit, fit.problem.named(common)

    def course(self, deciding: TestResult, alpha: float) -> str:
        """Only where every level's breaks stand."""
        lines = (own for own in self.lines if own.term.estimated)
        is_clear = all(own.supported(alpha) == own.term.count for own in lines)
        is_clear = is_clear and deciding.conclusion == "supported"
        return course_sentences(self, alpha, is_straight=True) if is_clear else ""

    def differs_from(self, other: Self, alpha: float) -> bool:
        pairs = zip(self.lines, other.lines, strict=False)
        return any(
            ours.differs_from(theirs, alpha) for ours, theirs in pairs if ours.supported(alpha)
        )

    def headline(self, alpha: float = 0.05) -> Headline:
        found: Headline = {}
        for level, line in zip(self.levels, self.lines, strict=True):
            for caption, numbers in line.headline(alpha).items():
                found.setdefault(caption, {}).update(
                    {f"{name}_{level}": own for name, own in numbers.items()}
                )
        return found
