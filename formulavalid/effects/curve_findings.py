"""The numbers that any curve in one variable gives."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.variables import NamedPositions, Points, Positions
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.effects.figure import AVERAGE_ROW, draw_curve, draw_effect, response_label
from formulavalid.effects.findings import Findings
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.landmarks import Crossing, Extreme, crossings, extreme
from formulavalid.errors import FormulaValidError, one_of, probability, whole_number
from formulavalid.families.link import Link
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import presented
from formulavalid.reporting.canvas import on_axes

type Scale = Literal["link", "response"]
INTERVAL = {"lower": "lower", "upper": "upper"}
_PLACES = {"estimate": "", "lower": "_lower", "upper": "_upper"}
_OPEN = "Where an interval is not closed, the answer may lie beyond the end of the data."


def _level(alpha: float) -> str:
    return f"Intervals are at {formats.percent(1 - alpha)}."


def effect_name(fitted: FittedCurve[Term]) -> str:
    return fitted.fit.problem.family.ratio or f"difference in {response_label(fitted)}"


def value_name(fitted: FittedCurve[Term]) -> str:
    return f"{response_label(fitted, fitted.fit.problem.family.link)} there"


class CurveFindings[Curve: FittedCurve[Term]](Findings[Curve]):
    """A curve in one variable, with the other terms at their means. With `by` there is one for
    each level.

    Where x is written `log(dose)`, positions are logarithms. `effect`, `minimum`, `maximum` and
    `solve` then also have the column `dose`, and the last three `dose_lower` and `dose_upper`.
    """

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

    def effect(
        self,
        at: NamedPositions | None = None,
        reference: NamedPositions | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The curve against its value at a reference.

        It is an odds, risk, rate or hazard ratio where the link makes it one, and otherwise a
        difference on the link's scale.

        Parameters
        ----------
        at : array_like or dict, optional
            As for `curve`. For `log(dose)`, doses are written ``{"dose": [2, 4]}``.
        reference : number, date or dict, optional
            Likewise. By default, the median of x.
        alpha : float
            0.05 gives 95% bands.

        Returns
        -------
        DataFrame
            As `curve`, without `se`.
        """
        fitted, base = self._fitted, self._fitted.reference_at(reference)
        places = None if at is None else fitted.x.to_user(fitted.near_data(at))
        frame = self._each_level(places, lambda points: fitted.effect(points, base, alpha))
        note = f"Against {fitted.x.name} = {fitted.places()(fitted.x.to_user(base))}."
        labels = {} if fitted.by is None else {fitted.by.label: fitted.by.label}
        labels |= self._in_own_units(frame, {fitted.x.label: ""})
        labels |= {"estimate": effect_name(fitted)} | INTERVAL
        return presented(frame, labels, _level(alpha), note)

    def _in_own_units(self, frame: pd.DataFrame, suffixes: dict[str, str]) -> dict[str, str]:
        """Headings for the columns that show these positions. For a logarithm they are new ones,
        with a `_` after a name that is taken."""
        x, labels = self._fitted.x, {}
        for column, suffix in suffixes.items():
            name = column
            if x.log_unit:
                name = x.name + suffix + "_" * (x.name + suffix in frame)
                frame[name] = x.shown(frame[column])
            labels[name] = suffix.lstrip("_") or x.name
        return labels

    def _places(self, found: Sequence[Sequence[Extreme | Crossing]]) -> pd.DataFrame:
        fitted = self._fitted
        frame = pd.DataFrame([row for own in found for row in own])
        for name in _PLACES:
            frame[name] = fitted.x.to_user(frame[name].to_numpy())
        if fitted.by is not None:
            frame.index = fitted.by.levels.repeat([*map(len, found)]).rename(fitted.by.label)
        return frame

    def _presented(self, frame: pd.DataFrame, labels: dict[str, str], *notes: str) -> pd.DataFrame:
        """With a mark on each row whose interval stops only because the data do."""
        if not frame["interior"].all():
            labels, notes = labels | {"interior": "closed"}, (*notes, _OPEN)
        return presented(frame, labels, *notes, span=float(np.ptp(self._fitted.grid(size=2))))

    def _extreme(self, sign: float, alpha: float) -> pd.DataFrame:
        fitted, link = self._fitted, self._link("response")
        sign = -sign if link.is_decreasing else sign
        frame = self._places(
            [[extreme(fitted, code, sign, probability("alpha", alpha))] for code in fitted.codes]
        )
        frame["value"] = link.mean(frame["value"].to_numpy())
        labels = self._in_own_units(frame, _PLACES) | {"value": value_name(fitted)}
        return self._presented(
            frame, labels, _level(alpha), AVERAGE_ROW * bool(fitted.fit.baseline)
        )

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
            mean may go on falling. A long tail of few rows counts only if the lowest point is
            plainly in it. On a level stretch, the estimate is its middle.
        """
        return self._extreme(1.0, alpha)

    def maximum(self, alpha: float = 0.05) -> pd.DataFrame:
        """The x at which the mean response is highest; see `minimum`."""
        return self._extreme(-1.0, alpha)

    def solve(
        self, y: float | Sequence[float], alpha: float = 0.05, readings: int | None = None
    ) -> pd.DataFrame:
        """Each x within the data at which the mean response equals y, such as an ED50.

        Parameters
        ----------
        y : float or sequence of float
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
            that never reaches y gives a row with no estimate. So does, after the solutions, a
            stretch where it nearly does. The column `y` repeats y.
        """
        fitted, family = self._fitted, self._fitted.fit.problem.family
        low, high = family.mean_range
        values: list[Any] = list(y) if is_list_like(y) and isinstance(y, Iterable) else [y]
        for own in values or [y]:
            if not (isinstance(own, Real) and low < float(own) < high):
                bounds = f" between {low:g} and {high:g}" * bool(np.isfinite([low, high]).any())
                raise FormulaValidError(f"y must be a number{bounds}, not {own!r}.")
        targets = family.link.predictor(np.array(values, float))
        if readings is not None:
            readings = whole_number("readings", readings, 1, 10**6)
            others = fitted.model.adjusted_for(fitted.term) or random_terms(
                fitted.fit.problem.terms
            )
            if others or not family.is_linear:
                raise FormulaValidError(
                    "readings is for a calibration: a Gaussian response, and no other terms. With "
                    "several runs, fit the standards of the unknown's own run."
                )
        frames = [
            self._places([crossings(fitted, code, at, alpha, readings) for code in fitted.codes])
            for at in targets
        ]
        frame = pd.concat(
            [own.assign(y=value) for own, value in zip(frames, values, strict=True)],
            ignore_index=fitted.by is None,
        )
        name = response_label(fitted, family.link)
        count = formats.plural(readings or 0, "new reading")
        note = f"Each {name} is taken for the mean of {count}." * bool(readings)
        labels = {"y": name} | self._in_own_units(frame, _PLACES)
        return self._presented(frame, labels, _level(alpha), note)

    def difference(
        self, a: Hashable, b: Hashable, at: Positions | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The curve of level `a` less that of `b`, by default where both have data.

        The other arguments and the columns are `curve`'s.
        """
        return self._fitted.difference(a, b, at, alpha)

    def plot(
        self,
        ax: Axes | None = None,
        scale: Scale = "response",
        reference: NamedPositions | None = None,
    ) -> Axes:
        """Draw the curve over the data, or its `effect` against a reference.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, a new figure's.
        scale : {"response", "link"}
            That of the curve and the data.
        reference : number, date or dict, optional
            Draws the `effect` against this value of x, in place of the curve.

        Returns
        -------
        Axes
        """
        link = self._link(scale)
        if reference is None:
            return on_axes(ax, lambda own: self._draw_on(own, link))
        base = self._fitted.reference_at(reference)
        return on_axes(ax, lambda own: draw_effect(own, self._fitted, base, 0.05))

    def _draw_on(self, ax: Axes, link: Link) -> None:
        draw_curve(ax, self._fitted, 0.05, link)
