"""What `pwl(x, by=g)` found."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.variables import Positions
from formulavalid.effects.curve_findings import CurveFindings
from formulavalid.effects.fitted_term import YEAR
from formulavalid.errors import FormulaValidError, probability
from formulavalid.families.link import Link
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.findings import BrokenLineFindings, mean_slope
from formulavalid.terms.pwl_by.comparisons import break_gap
from formulavalid.terms.pwl_by.figures import draw_lines
from formulavalid.terms.pwl_by.fitted import FittedLines


class LinesByFindings(CurveFindings[FittedLines]):
    """A broken line for each level. Its tables are those of one line, stacked by level."""

    def _stacked(self, table: Callable[[BrokenLineFindings], pd.DataFrame]) -> pd.DataFrame:
        tables = [table(BrokenLineFindings(line)) for line in self._fitted.lines]
        return pd.concat(tables, keys=self.levels, names=[self._fitted.term.by.label])

    @property
    def breakpoints(self) -> dict[Hashable, Array]:
        """Each level's breaks, in order."""
        pairs = zip(self.levels, self._fitted.lines, strict=True)
        return {level: BrokenLineFindings(line).breakpoints for level, line in pairs}

    def breakpoint_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each break with its interval."""
        return self._stacked(lambda line: line.breakpoint_table(alpha))

    def segment_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """`segments`, with intervals at another level."""
        return self._stacked(lambda line: line.segment_table(alpha))

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's range and slope."""
        return self.segment_table()

    def slope_changes(self, alpha: float = 0.05) -> pd.DataFrame:
        """The change of slope at each break."""
        return self._stacked(lambda line: line.slope_changes(alpha))

    def ratios(self, per: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Each segment's odds, risk, rate or hazard ratio for a rise of `per` in x."""
        return self._stacked(lambda line: line.ratios(per, alpha))

    def percent_change(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each segment's `apc`."""
        return self._stacked(lambda line: line.percent_change(alpha))

    def average_percent_change(
        self, start: Positions | None = None, end: Positions | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Each level's `aapc`, by default over all its own data."""
        return self._stacked(
            lambda line: line.average_percent_change(start, end, alpha).to_frame().T
        ).droplevel(1)

    def break_difference(self, a: Hashable, b: Hashable, alpha: float = 0.05) -> pd.DataFrame:
        """The breaks of level `a` less those of `b`.

        Parameters
        ----------
        a, b : label
            Two levels with as many estimated breaks.
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            A row per break: `estimate`, `lower` and `upper`; for dates, in days.
        """
        fitted, alpha = self._fitted, probability("alpha", alpha)
        codes = [fitted.code(a), fitted.code(b)]
        counts = [fitted.lines[code].term.searched for code in codes]
        if codes[0] == codes[1]:
            raise FormulaValidError(f"That needs two different levels, but both are {a!r}.")
        if not counts[0] or counts[0] != counts[1]:
            raise FormulaValidError(
                f"That needs two levels with as many estimated breaks, but {a!r} has {counts[0]} "
                f"and {b!r} has {counts[1]}."
            )
        rows = [break_gap(fitted, codes, j, alpha) for j in range(counts[0])]
        return pd.DataFrame(
            rows, pd.RangeIndex(1, len(rows) + 1, name="break"), ["estimate", "lower", "upper"]
        )

    def aapc_difference(
        self,
        a: Hashable,
        b: Hashable,
        start: Positions | None = None,
        end: Positions | None = None,
        alpha: float = 0.05,
    ) -> pd.Series:
        """The average percent change of level `a` less that of `b`, in percentage points.

        Parameters
        ----------
        a, b : label
            Two levels.
        start, end : number or date, optional
            By default, the range in which both have data.
        alpha : float
            0.05 gives a 95% interval, by the delta method.

        Returns
        -------
        Series
            `estimate`, `se`, `lower`, `upper` and `pvalue`.
        """
        fitted = self._fitted
        lines = [fitted.lines[fitted.code(level)] for level in (a, b)]
        ends = np.array([line.term.axis.sorted[[0, -1]] for line in lines])
        start = fitted.x.to_user(ends[:, 0].max()) if start is None else start
        end = fitted.x.to_user(ends[:, 1].min()) if end is None else end
        slopes = np.vstack([mean_slope(line, start, end) for line in lines])
        estimates = fitted.estimate(slopes)
        percents = fitted.as_percent(estimates, fitted.x)
        # The chord of the exponential, so that the test is that of equal slopes.
        unit = (fitted.model.response.log_unit or 0) * (1 if fitted.x.kind == "number" else YEAR)
        gap = unit * (estimates[0] - estimates[1])
        chord = unit * (100 + percents[1]) * (np.expm1(gap) / gap if gap else 1.0)
        return (
            lines[0].wald(chord * (slopes[:1] - slopes[1:]), "estimate", alpha).iloc[0].rename(None)
        )

    def _draw_on(self, ax: Axes, link: Link) -> None:
        draw_lines(ax, self._fitted, 0.05, link)
