"""What a `pwl` term found."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulavalid.effects.findings import Findings
from formulavalid.errors import FormulaValidError, probability
from formulavalid.fitting.parameters import constant_contrast
from formulavalid.inference.wald import uncertainty
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.profile import break_profiles, slope_contrasts
from formulavalid.terms.pwl.term import BrokenLine


def _correlation(x: Array, y: Array, weights: Array) -> float:
    if len(x) < 2:
        return np.nan
    x, y = (values - np.average(values, weights=weights) for values in (x, y))
    size = np.sqrt(weights @ x**2) * np.sqrt(weights @ y**2)
    return float(weights @ (x * y) / size) if size else np.nan


class BrokenLineFindings(Findings):
    """The breaks, slopes and trends of a `pwl` term. With dates as x, slopes are per day."""

    term: BrokenLine

    @property
    def breakpoints(self) -> Array:
        """The breaks in order. There are none if the data lie exactly on a line."""
        return np.array(self.term.x.to_user(self.term.breaks))

    @property
    def certified(self) -> bool:
        """Whether the breaks are proven to be the global least-squares optimum."""
        return self.term.certified

    @property
    def selection(self) -> pd.DataFrame | None:
        """With ``breaks="auto"``: each count's `rss`, `bic`, `pvalue` and `threshold`."""
        return self.results.selections.get(self.term.label)

    @property
    def edf(self) -> float:
        """The slopes, and one for each estimated break."""
        return super().edf + len(self.term.breaks) * self.term.estimated

    def breakpoint_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each break with its interval.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            `estimate`, `lower` and `upper`. `identified` is False where the break fits no better
            than chance; its interval is then the whole allowed range. `on_bound` says that it
            lies at the limit that `min_size` sets, and `rivals` lists other minima that fit about
            as well.
        """
        convert = self.term.x.to_user
        profiles = break_profiles(self.fit, self.term, probability("alpha", alpha))
        rows = [
            (p.lower, p.upper, p.identified, p.on_bound, list(convert(p.rivals))) for p in profiles
        ]
        rows = rows or [(at, at, True, False, []) for at in self.term.breaks]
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
                    "position": self.term.x.to_user(p.positions),
                    "rss": self.fit.deviance + p.excess,
                }
            )
            for j, p in enumerate(break_profiles(self.fit, self.term), 1)
        ]
        return (
            pd.concat(frames, ignore_index=True)
            if frames
            else pd.DataFrame(columns=["break", "position", "rss"])
        )

    def _inference(self, contrasts: Array, name: str, alpha: float) -> dict[str, Array]:
        spread, values = uncertainty(self.fit, guarded=True), self.estimate(contrasts)
        se = spread.errors(contrasts)
        half = spread.critical(probability("alpha", alpha)) * se
        pvalues = spread.pvalues(self.fit.beyond_rounding(contrasts), se)
        return {
            name: values,
            "se": se,
            "lower": values - half,
            "upper": values + half,
            "pvalue": pvalues,
        }

    def segment_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """`segments`, with intervals at another level."""
        line, x, weights = self.term, self.term.axis.x, self.fit.solution.weights
        edges = np.concatenate([[x.min()], line.breaks, [x.max()]])
        slopes = self._inference(slope_contrasts(self.fit, line), "slope", alpha)
        first = constant_contrast(self.fit) @ self.fit.solution.coef
        inside = [(low <= x) & (x <= high) for low, high in pairwise(edges)]
        y = self.adjusted_response()
        columns = {
            "start": line.x.to_user(edges[:-1]),
            "end": line.x.to_user(edges[1:]),
            "nobs": [int(rows.sum()) for rows in inside],
            "intercept": first - np.append(0, np.cumsum(np.diff(slopes["slope"]) * line.breaks)),
            **slopes,
            "correlation": [_correlation(x[rows], y[rows], weights[rows]) for rows in inside],
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(inside) + 1, name="segment"))

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's `start`, `end`, `nobs`, `intercept`, `slope`, `se`, 95% `lower` and
        `upper`, `pvalue` (of its own slope being zero) and `correlation`."""
        return self.segment_table()

    def slope_changes(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `change` of slope at each break, with its interval.

        Only a known break gets a `pvalue`: for an estimated one the t-test is invalid, and
        `robust_line` takes its place.
        """
        contrasts = np.diff(slope_contrasts(self.fit, self.term), axis=0)
        table = pd.DataFrame(
            self._inference(contrasts, "change", alpha),
            pd.RangeIndex(1, len(contrasts) + 1, name="break"),
        )
        return table if self.term.known else table.drop(columns="pvalue")

    def _percent(self, contrasts: Array, name: str, alpha: float) -> dict[str, Array]:
        found = self._inference(contrasts, name, alpha)
        percents = {
            key: self.as_percent(found[key], self.term.x) for key in (name, "lower", "upper")
        }
        # A segment that lies among rows without events has a slope that the data do not bound.
        edges = np.array([self.term.axis.x.min(), *self.term.breaks, self.term.axis.x.max()])
        band = self.bands(self.contrasts({self.term.x.key: edges}), alpha, joint=False)
        loose = self.without_unfounded(band)["upper"].isna().to_numpy()
        loose_slopes = slope_contrasts(self.fit, self.term)[loose[:-1] | loose[1:]]
        unbounded = (contrasts[:, : loose_slopes.shape[1]] @ loose_slopes.T).any(axis=1)
        percents["lower"][unbounded] = percents["upper"][unbounded] = np.nan
        return percents | {"pvalue": found["pvalue"]}

    def percent_change(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each segment's `apc`, the percent change per unit of x (per year, for dates)."""
        percents = self._percent(slope_contrasts(self.fit, self.term), "apc", alpha)
        return self.segments[["start", "end"]].assign(**percents)

    def average_percent_change(
        self, start: Any = None, end: Any = None, alpha: float = 0.05
    ) -> pd.Series:
        """The percent change of the length-weighted mean slope.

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
        low, high = self.term.axis.x.min(), self.term.axis.x.max()
        ends = np.array(
            [
                default if at is None else self.grid(at)[0]
                for at, default in ((start, low), (end, high))
            ]
        )
        if not low <= ends[0] < ends[1] <= high:
            span = " to ".join(str(at) for at in self.term.x.to_user(np.array([low, high])))
            raise FormulaValidError(
                f"start must come before end, and both within the data ({span})."
            )
        contrast = np.diff(self.contrasts({self.term.x.key: ends}), axis=0) / (ends[1] - ends[0])
        return pd.DataFrame(self._percent(contrast, "aapc", alpha)).iloc[0].rename(None)

    def headline(self, alpha: float = 0.05) -> dict[str, Any]:
        found: dict[str, Any] = {"breaks": self.term.count} if self.term.most is not None else {}
        profiles = break_profiles(self.fit, self.term, alpha)
        for j, profile in enumerate(profiles, 1):
            suffix = f"_{j}" * (len(profiles) > 1 or self.term.most is not None)
            ends = self.term.x.to_user(np.array([profile.estimate, profile.lower, profile.upper]))
            found |= {
                name + suffix: at
                for name, at in zip(("break", "lower", "upper"), ends, strict=True)
            }
        slopes = self.estimate(slope_contrasts(self.fit, self.term))
        return found | {f"slope_{j}": slope for j, slope in enumerate(slopes, 1)}
