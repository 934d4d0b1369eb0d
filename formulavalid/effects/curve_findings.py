"""The numbers that any curve in one variable gives."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Points, Positions
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.effects.figure import draw_curve, draw_effect
from formulavalid.effects.findings import Findings
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.landmarks import Crossing, Extreme, crossings, extreme
from formulavalid.errors import FormulaValidError, one_of, probability, whole_number
from formulavalid.families.link import Link
from formulavalid.reporting.canvas import on_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = TypeVar("Curve", bound=FittedCurve[Term], covariant=True)
Scale: TypeAlias = Literal["link", "response"]


class CurveFindings(Findings[Curve]):
    """A curve in one variable, with the other terms at their means. With `by` there is one for
    each level."""

    @property
    def levels(self) -> list[Hashable]:
        """The levels of `by`."""
        return self._fitted.levels

    def _link(self, scale: Scale) -> Link:
        """What takes the predictor to that scale."""
        is_response = one_of("scale", scale, ("link", "response")) == "response"
        return self._fitted.fit.problem.family.link if is_response else Link()

    def _each_level(
        self, at: Positions | None, make: Callable[[Points], pd.DataFrame]
    ) -> pd.DataFrame:
        fitted, frames = self._fitted, []
        for code in fitted.codes:
            points = fitted.level_points(code, at)
            frames.append(fitted.labelled(make(points), points))
            if fitted.by is not None:
                frames[-1].insert(0, fitted.by.label, fitted.levels[code], allow_duplicates=True)
        return pd.concat(frames, ignore_index=True)

    def curve(
        self, at: Positions | None = None, alpha: float = 0.05, scale: Scale = "link"
    ) -> pd.DataFrame:
        """The fitted curve.

        Parameters
        ----------
        at : array_like, optional
            Values of x; by default 200 even steps over the data.
        alpha : float
            0.05 gives 95% bands.
        scale : {"link", "response"}
            The response's gives probabilities, rates per unit of exposure, or hazard ratios.

        Returns
        -------
        DataFrame
            The level of `by` if there is one, x, `estimate`, `se`, the pointwise `lower` and
            `upper`, and `simultaneous_lower` and `simultaneous_upper`, which cover a whole curve.
        """
        link = self._link(scale)
        return self._each_level(at, lambda points: link.bands(self._fitted.frame(points, 0, alpha)))

    def derivative(self, at: Positions | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """The curve's slope on the link's scale. Arguments and columns are `curve`'s."""
        return self._each_level(at, lambda points: self._fitted.frame(points, 1, alpha))

    def _reference(self, reference: Positions | None) -> float:
        if reference is None:
            return self._fitted.median
        if len(found := self._fitted.grid(reference)) != 1:
            raise FormulaValidError(f"reference must be one value of {self._fitted.x.label}.")
        return float(found[0])

    def effect(
        self, at: Positions | None = None, reference: Positions | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The curve against its value at a reference.

        It is an odds, risk, rate or hazard ratio where the link makes it one, and otherwise a
        difference on the link's scale.

        Parameters
        ----------
        at, alpha
            As for `curve`.
        reference : number or date, optional
            By default, the median of x.

        Returns
        -------
        DataFrame
            As `curve`, without `se`.
        """
        base = self._reference(reference)
        return self._each_level(at, lambda points: self._fitted.effect(points, base, alpha))

    def _places(self, found: Sequence[Sequence[Extreme | Crossing]]) -> pd.DataFrame:
        fitted = self._fitted
        frame = pd.DataFrame([row for own in found for row in own])
        for name in ("estimate", "lower", "upper"):
            frame[name] = fitted.x.to_user(frame[name].to_numpy())
        if fitted.by is not None:
            frame.index = fitted.by.levels.repeat([*map(len, found)]).rename(fitted.by.label)
        return frame

    def _extreme(self, sign: float, alpha: float) -> pd.DataFrame:
        fitted, link = self._fitted, self._link("response")
        sign = -sign if link.is_decreasing else sign
        frame = self._places(
            [[extreme(fitted, code, sign, probability("alpha", alpha))] for code in fitted.codes]
        )
        return frame.assign(value=link.mean(frame["value"].to_numpy()))

    def minimum(self, alpha: float = 0.05) -> pd.DataFrame:
        """The x at which the mean response is lowest, within the data.

        Parameters
        ----------
        alpha : float
            0.05 gives a 95% interval.

        Returns
        -------
        DataFrame
            A row per level: `estimate`, `lower`, `upper`, and the mean response there as `value`.
            `interior` is False where the interval reaches an end of the data, beyond which the
            mean may go on falling. On a level stretch, the estimate is its middle.
        """
        return self._extreme(1.0, alpha)

    def maximum(self, alpha: float = 0.05) -> pd.DataFrame:
        """The x at which the mean response is highest; see `minimum`."""
        return self._extreme(-1.0, alpha)

    def solve(self, y: float, alpha: float = 0.05, readings: int | None = None) -> pd.DataFrame:
        """Each x within the data at which the mean response equals y, such as an ED50.

        Parameters
        ----------
        y : float
            A probability, a rate per unit of exposure, a hazard ratio, or a value of the formula's
            left side.
        alpha : float
            0.05 gives 95% intervals.
        readings : int, optional
            In a calibration, y is the mean of this many noisy readings, which widens the interval.

        Returns
        -------
        DataFrame
            A row per solution: `estimate`, its `se`, and `lower` and `upper`, between which the
            band holds y. `interior` is False where the answer may lie outside the data. A curve
            that never reaches y gives a row with no estimate.
        """
        fitted, family = self._fitted, self._fitted.fit.problem.family
        low, high = family.mean_range
        if not (isinstance(y, Real) and low < y < high):
            raise FormulaValidError(f"y must be a number between {low:g} and {high:g}, not {y!r}.")
        target = float(family.link.predictor(np.array([y], float))[0])
        if readings is not None:
            readings = whole_number("readings", readings, 1, 10**6)
            others = fitted.model.adjusted_for(fitted.term) or random_terms(
                fitted.fit.problem.terms
            )
            if others or not family.is_linear:
                raise FormulaValidError(
                    "readings is for a calibration: a Gaussian response, and no other terms."
                )
        found = [crossings(fitted, code, target, alpha, readings) for code in fitted.codes]
        return self._places(found)

    def difference(
        self, a: Hashable, b: Hashable, at: Positions | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The curve of level `a` less that of `b`, by default where both have data.

        The other arguments and the columns are `curve`'s.
        """
        return self._fitted.difference(a, b, at, alpha)

    def plot(
        self,
        ax: "Axes | None" = None,
        scale: Scale = "response",
        reference: Positions | None = None,
    ) -> "Axes":
        """Draw the curve over the data, or its `effect` against a reference.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, a new figure's.
        scale : {"response", "link"}
            That of the curve and the data.
        reference : number or date, optional
            Draws the `effect` against this value of x, in place of the curve.

        Returns
        -------
        Axes
        """
        link = self._link(scale)
        if reference is None:
            return on_axes(ax, lambda own: self._draw_on(own, link))
        base = self._reference(reference)
        return on_axes(ax, lambda own: draw_effect(own, self._fitted, base, 0.05))

    def _draw_on(self, ax: "Axes", link: Link) -> None:
        draw_curve(ax, self._fitted, 0.05, link)
