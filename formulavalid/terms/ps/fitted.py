"""A fitted curve or surface."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Points, Positions
from formulavalid.design.margin import Margin
from formulavalid.effects.course import course_sentences, range_sentence
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ps.basis_size import shortfalls
from formulavalid.terms.ps.smooth import Smooth, Spline
from formulavalid.terms.ps.surface import Surface

# Positions along each of a surface's directions; None stands for even steps over the data.
type Grid = Sequence[Positions | None] | None


class FittedSpline[AnySpline: Spline](FittedTerm[AnySpline]):
    @cached_property
    def coarse(self) -> list[int]:
        """The directions in which the basis seems too small."""
        return [] if self.fit.solution.lost_edf is not None else shortfalls(self.fit, self.term)

    def doubts(self) -> list[str]:
        term = self.term
        names = [term.axes[i].label for i in self.coarse if term.margins[i].adjustable]
        text = (
            f"The residuals of {term.label} still follow {' and '.join(names)} in finer detail "
            "than its basis. A transformed variable or a narrower range may fit better."
        )
        return [text] if names else []

    @property
    def warnings(self) -> list[str]:
        term = self.term
        return [
            f"k = {term.margins[i].k} may be too small in {term.label}: the residuals still follow "
            f"{term.variables[i].label}. Try a larger k, or leave it out."
            for i in self.coarse
            if not term.margins[i].adjustable
        ]

    def rows(self, points: Points, derivative: int) -> tuple[Array, Array | None]:
        """Contrasts, and past the data the loadings of the coefficients still to come."""
        block, future = self.term.continued(points, list(self.fit.lam(self.term)), derivative)
        rows = self.others.slopes(points) if derivative else self.others.rows(points)
        rows[:, self.fit.span(self.term)] = block.to_array()
        return rows, None if future is None else future.to_array()


class FittedSmooth(FittedSpline[Smooth], FittedCurve[Smooth]):
    @cached_property
    def nulls(self) -> dict[Margin, NullModel]:
        """The simpler models that its tests have used."""
        return {}

    def release(self) -> None:
        vars(self).pop("nulls", None)

    def course(self, deciding: TestResult, alpha: float) -> str:
        """Where no curve is shown, `monotone` gives the overall trend."""
        return course_sentences(self, alpha) if deciding.conclusion == "supported" else ""

    def frame(self, points: Points, derivative: int, alpha: float) -> pd.DataFrame:
        """The slope of a curve that is held monotone keeps its sign."""
        frame, shape = super().frame(points, derivative, alpha), self.term.shape
        if shape is None or shape.order != derivative or self.others.shared:
            return frame
        ends = frame.drop(columns="se")
        return frame.assign(**(ends.clip(lower=0) if shape.sign > 0 else ends.clip(upper=0)))


class FittedSurface(FittedSpline[Surface]):
    def points(self, at: Grid = None, size: int = 25) -> Points:
        """Every pair from the two sequences in `at`; None stands for even steps over the data."""
        grids = [self.grid(own, axis=i, size=size) for i, own in enumerate(at or (None, None))]
        mesh = np.meshgrid(*grids, indexing="ij")
        return {x.key: values.ravel() for x, values in zip(self.term.variables, mesh, strict=True)}

    def course(self, deciding: TestResult, alpha: float) -> str:
        return range_sentence(self, self.adjusted_response() - self.fit.solution.resid)

    def percent_fall(self, slopes: Array) -> Array:
        return -self.as_percent(slopes, self.term.variables[1])

    def values(self, points: Points, derivative: int) -> Array:
        """The estimates alone, which is far cheaper than `curve`."""
        own = self.fit.solution.coef[self.fit.span(self.term)]
        block = self.term.continued(points, list(self.fit.lam(self.term)), derivative)[0]
        if self.others.shared:
            return self.estimate(self.rows(points, derivative)[0])
        return block.dot(own) + self.others.at_data() * (derivative == 0)
