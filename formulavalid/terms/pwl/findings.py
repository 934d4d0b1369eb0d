"""What a `pwl` or `step` term found."""

from numbers import Real

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.variables import Positions
from formulavalid.effects.curve_findings import CurveFindings
from formulavalid.effects.fitted_term import YEAR
from formulavalid.errors import FormulaValidError, probability
from formulavalid.families.link import Link
from formulavalid.fitting.parameters import constant_contrast
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.figures import draw_broken_line
from formulavalid.terms.pwl.fitted import FittedLine


def _correlation(x: Array, y: Array, weights: Array) -> float:
    if len(x) < 2:
        return np.nan
    x, y = (values - np.average(values, weights=weights) for values in (x, y))
    size = np.sqrt(weights @ x**2) * np.sqrt(weights @ y**2)
    return float(weights @ (x * y) / size) if size else np.nan


def sensible_rise(fitted: FittedLine) -> float:
    x = fitted.fit.problem.points[fitted.x.key]
    spread = float(np.ptp(np.percentile(x, [25, 75])) or np.ptp(x))
    if fitted.x.log_unit:
        return float(
            np.log(2 if spread * fitted.x.log_unit >= np.log(2) else 1.1) / fitted.x.log_unit
        )
    unit = YEAR if fitted.x.kind != "number" and spread >= YEAR else 1.0
    return float(unit * 10 ** np.floor(np.log10(spread / unit)))


def rise_words(fitted: FittedLine, per: float) -> str:
    """Such as "10 units of age"."""
    if fitted.x.log_unit and per != 1:
        factor = round(float(fitted.x.shown(per)), 6)
        return f"{'doubling of' if factor == 2 else f'{factor - 1:.0%} rise in'} {fitted.x.name}"
    if fitted.x.kind == "number":
        return fitted.x.unit if per == 1 else f"{per:,g} units of {fitted.x.label}"
    count, unit = (per / YEAR, "year") if per >= YEAR else (per, "day")
    return unit if count == 1 else f"{count:g} {unit}s"


def mean_slope(fitted: FittedLine, start: Positions | None, end: Positions | None) -> Array:
    """Its contrast, weighted by length and without any jumps; by default over all the data."""
    whole = fitted.term.axis.sorted[[0, -1]]
    ends = np.array(
        [
            own if at is None else fitted.grid(at)[0]
            for at, own in zip((start, end), whole, strict=True)
        ]
    )
    if not whole[0] <= ends[0] < ends[1] <= whole[1]:
        span = " to ".join(str(at) for at in fitted.x.to_user(whole))
        raise FormulaValidError(f"start must come before end, and both within the data ({span}).")
    contrast = np.diff(fitted.contrasts(fitted.points_at(ends)), axis=0) / np.ptp(ends)
    contrast[:, fitted.jump_contrasts.nonzero()[1]] = 0
    return np.asarray(contrast)


class BrokenLineFindings(CurveFindings[FittedLine]):
    """The breaks, slopes, jumps and trends of a `pwl` or `step` term.

    With dates as x, slopes are per day. Where the line jumps, a break is the first x after it.
    """

    @property
    def breakpoints(self) -> Array:
        """The breaks in order. There are none if the data lie exactly on a line."""
        return np.array(self._fitted.term.x.to_user(self._fitted.term.breaks))

    @property
    def certified(self) -> bool:
        """Whether the breaks are proven to be the global least-squares optimum."""
        return self._fitted.term.certified

    @property
    def selection(self) -> pd.DataFrame | None:
        """With ``breaks="auto"``: each count's `rss` and `bic`, and the `pvalue` and `threshold`
        of its test against more breaks."""
        return self._fitted.selection

    def breakpoint_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each break with its interval.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            `estimate`, `lower` and `upper`. `identified` is False where the verdict does not
            support the break, or where any place fits as well; its interval is then the whole
            allowed range. `on_bound` says that it lies at a limit that `min_size` or `within`
            sets, and `rivals` lists other minima that fit about as well.
        """
        convert = self._fitted.term.x.to_user
        profiles = self._fitted.profiles(probability("alpha", alpha))
        rows = [
            (p.lower, p.upper, p.identified, p.on_bound, list(convert(p.rivals))) for p in profiles
        ]
        rows = rows or [(at, at, True, False, []) for at in self._fitted.term.breaks]
        names = ["lower", "upper", "identified", "on_bound", "rivals"]
        table = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="break"), names)
        table.insert(0, "estimate", self.breakpoints)
        for end in ("lower", "upper"):
            table[end] = convert(table[end].to_numpy(float))
        return table

    @property
    def profile(self) -> pd.DataFrame:
        """Q(B): the `rss` with each `break` moved to each `position` and the others held."""
        frames = [
            pd.DataFrame(
                {
                    "break": j,
                    "position": self._fitted.term.x.to_user(p.positions),
                    "rss": self._fitted.fit.deviance + p.excess,
                }
            )
            for j, p in enumerate(self._fitted.located(0.05), 1)
        ]
        return (
            pd.concat(frames, ignore_index=True)
            if frames
            else pd.DataFrame(columns=["break", "position", "rss"])
        )

    def segment_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """`segments`, with intervals at another level."""
        fitted, line = self._fitted, self._fitted.term
        own = line.axis.own_rows
        x, weights = line.axis.x, fitted.fit.solution.weights[own]
        starts = np.append(x.min(), line.breaks)
        ends = np.append(line.breaks, x.max())
        if line.has_jumps:
            ends[:-1] = line.axis.before(line.breaks)
        inside = [(low <= x) & (x <= high) for low, high in zip(starts, ends, strict=True)]
        columns = {
            "start": line.x.to_user(starts),
            "end": line.x.to_user(ends),
            "nobs": [int(rows.sum()) for rows in inside],
        }
        if line.has_slopes:
            table = fitted.wald(fitted.slope_contrasts, "slope", alpha)
            shifts = -np.diff(table["slope"]) * line.breaks
            shifts += fitted.estimate(fitted.jump_contrasts) if line.has_jumps else 0.0
            first = constant_contrast(fitted.fit) @ fitted.fit.solution.coef
            y = fitted.adjusted_response()[own]
            if fitted.by is None:
                columns["intercept"] = first + np.append(0, np.cumsum(shifts))
            table["correlation"] = [
                _correlation(x[rows], y[rows], weights[rows]) for rows in inside
            ]
        else:
            table = fitted.wald(fitted.contrasts({line.x.key: starts}), "level", alpha)
            del table["pvalue"]
        columns |= {name: table[name].to_numpy() for name in table}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(inside) + 1, name="segment"))

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's `start`, `end`, `nobs`, `intercept`, `slope`, `se`, 95% `lower` and
        `upper`, `pvalue` (of its own slope being zero) and `correlation`. A `step` has its `level`
        in place of a slope, on the link's scale and with the other terms at their means."""
        return self.segment_table()

    def jump_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """`jumps`, with intervals at another level."""
        fitted, line = self._fitted, self._fitted.term
        if not line.has_jumps:
            raise FormulaValidError(
                f"{line.label} is continuous. For changes of level, fit it with jump=True, "
                "or use step."
            )
        table = fitted.jump_table(alpha)
        if line.estimated:
            table["pvalue"] = fitted.jump_pvalues
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="break"))

    @property
    def jumps(self) -> pd.DataFrame:
        """The change of level at each break: `estimate`, `se`, 95% `lower` and `upper`, `pvalue`.

        For an estimated break, `pvalue` allows for the search, and goes no lower than 0.0005.
        """
        return self.jump_table()

    def _with_slopes(self) -> FittedLine:
        if not (line := self._fitted.term).has_slopes:
            raise FormulaValidError(
                f"{line.label} has no slopes. See its jumps, or fit pwl({line.x.label}, jump=True)."
            )
        return self._fitted

    def slope_changes(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `change` of slope at each break, with its interval.

        Only a known break gets a `pvalue`: for an estimated one the t-test is invalid, and
        `robust_line` takes its place.
        """
        contrasts = np.diff(self._with_slopes().slope_contrasts, axis=0)
        table = self._fitted.wald(contrasts, "change", alpha)
        table.index = pd.RangeIndex(1, len(contrasts) + 1, name="break")
        return table if self._fitted.term.known else table.drop(columns="pvalue")

    def _percent(self, contrasts: Array, name: str, alpha: float) -> dict[str, Array]:
        table = self._fitted.wald(contrasts, name, alpha)
        found = {key: table[key].to_numpy() for key in table}
        percents = {
            key: self._fitted.as_percent(found[key], self._fitted.term.x)
            for key in (name, "lower", "upper")
        }
        # A segment that lies among rows without events has a slope that the data do not bound.
        edges = np.array(
            [
                self._fitted.term.axis.x.min(),
                *self._fitted.term.breaks,
                self._fitted.term.axis.x.max(),
            ]
        )
        band = self._fitted.band(self._fitted.points_at(edges), alpha)
        loose = self._fitted.without_unfounded(band)["upper"].isna().to_numpy()
        loose_slopes = self._fitted.slope_contrasts[loose[:-1] | loose[1:]]
        unbounded = (contrasts[:, : loose_slopes.shape[1]] @ loose_slopes.T).any(axis=1)
        percents["lower"][unbounded] = percents["upper"][unbounded] = np.nan
        return percents | {"pvalue": found["pvalue"]}

    def percent_change(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each segment's `apc`, the percent change per unit of x (per year, for dates)."""
        percents = self._percent(self._with_slopes().slope_contrasts, "apc", alpha)
        return self.segments[["start", "end"]].assign(**percents)

    def average_percent_change(
        self, start: Positions | None = None, end: Positions | None = None, alpha: float = 0.05
    ) -> pd.Series:
        """The percent change of the length-weighted mean slope, without any jumps.

        Parameters
        ----------
        start, end : number or date, optional
            A range within the data; by default, all of it.
        alpha : float
            0.05 gives a 95% interval.

        Returns
        -------
        Series
            `aapc`, `lower`, `upper` and `pvalue`.
        """
        contrast = mean_slope(self._with_slopes(), start, end)
        return pd.DataFrame(self._percent(contrast, "aapc", alpha)).iloc[0].rename(None)

    def ratios(self, per: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Each segment's odds, risk, rate or hazard ratio for a rise in x.

        Parameters
        ----------
        per : float, optional
            The rise; for dates, in days. By default it is the largest power of ten, of years for
            dates that span them, that fits in the interquartile range of x. For a logarithm, it is
            a doubling if that fits, and otherwise 10%.
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            `start`, `end`, `per`, `estimate`, `lower`, `upper` and `pvalue`.
        """
        fitted = self._with_slopes()
        if not fitted.fit.problem.family.ratio:
            raise FormulaValidError("Ratios need a log or logit link. See segments for the slopes.")
        per = sensible_rise(fitted) if per is None else per
        if not (isinstance(per, Real) and 0 < per < np.inf):
            raise FormulaValidError(f"per must be a positive number, not {per!r}.")
        table = fitted.wald(per * fitted.slope_contrasts, "estimate", alpha).drop(columns="se")
        with np.errstate(over="ignore"):
            found = {
                name: np.exp(table[name].to_numpy()) for name in ("estimate", "lower", "upper")
            }
        return self.segments[["start", "end"]].assign(
            per=per, **found, pvalue=table["pvalue"].to_numpy()
        )

    def _draw_on(self, ax: Axes, link: Link) -> None:
        draw_broken_line(ax, self._fitted, 0.05, link)
