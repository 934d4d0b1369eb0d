"""What a `ps` curve found."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Positions
from formulavalid.effects.curve_findings import CurveFindings
from formulavalid.effects.findings import Findings
from formulavalid.effects.fitted_term import sample_paths
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ps.fitted import FittedSmooth, FittedSpline
from formulavalid.terms.ps.smooth import Spline


def _peak(x: Array, paths: Array, alpha: float) -> tuple[list[float], float]:
    """The first path's highest clear peak, its interval and height; and the share that agree."""
    slope = paths[0]
    rising = np.diff(slope) > 1e-12 * np.abs(slope).max()
    tops, troughs = (np.flatnonzero(np.diff(rising.astype(int)) == turn) + 1 for turn in (-1, 1))
    if not len(tops) or np.isnan(paths).any():
        return [np.nan] * 4, 0.0
    peaks = []
    for top in tops:
        low = troughs[troughs < top].max(initial=0)
        high = troughs[troughs > top].min(initial=len(x) - 1)
        places = low + paths[1:, low : high + 1].argmax(axis=1)
        ends = np.quantile(x[places], [alpha / 2, 1 - alpha / 2])
        peaks.append(
            ([x[top], *ends, slope[top]], float(np.mean((low < places) & (places < high))))
        )
    # A ripple on a high plateau must not hide a real peak.
    return max(peaks, key=lambda peak: (peak[1] >= 1 - alpha, peak[0][-1]))


class SplineFindings[FittedOne: FittedSpline[Spline]](Findings[FittedOne]):
    """What curves and surfaces share."""

    def _lam_names(self) -> list[Hashable]:
        return [x.label for x in self._fitted.term.variables]

    @property
    def lam(self) -> float | pd.Series:
        """λ = σ²/σ²ₐ, infinite for no curvature; a Series by level or direction."""
        lam = self._fitted.fit.lam(self._fitted.term)
        return float(lam[0]) if len(lam) == 1 else pd.Series(lam, self._lam_names())

    @property
    def variance(self) -> float | pd.Series:
        """σ²ₐ, the variance of the penalised coefficients."""
        return self._fitted.fit.scale / self.lam

    @property
    def k(self) -> int | tuple[int, ...]:
        """The number of basis functions; a pair for a surface."""
        sizes = tuple(margin.k for margin in self._fitted.term.margins)
        return sizes[0] if len(sizes) == 1 else sizes

    @property
    def k_too_small(self) -> bool:
        """Whether the residuals still follow x, as they do when the basis is too coarse."""
        return bool(self._fitted.coarse)


class SmoothFindings(SplineFindings[FittedSmooth], CurveFindings[FittedSmooth]):
    """The curve of a `ps` term, or with `by` one for each level."""

    def _lam_names(self) -> list[Hashable]:
        return self.levels

    def differing_ranges(self, a: Hashable, b: Hashable, alpha: float = 0.05) -> pd.DataFrame:
        """Where the simultaneous band of `difference` excludes zero: `start`, `end`, `higher`."""
        frame = self.difference(a, b, alpha=alpha)
        signs = (frame["simultaneous_lower"] > 0).astype(int) - (frame["simultaneous_upper"] < 0)
        runs = frame.iloc[:, 0][signs != 0].groupby(signs.diff().ne(0).cumsum())
        rows = [(x.iloc[0], x.iloc[-1], a if signs[x.index[0]] > 0 else b) for _, x in runs]
        return pd.DataFrame(rows, columns=["start", "end", "higher"])

    def peak(
        self, start: Positions | None = None, end: Positions | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Where the slope has its highest local maximum: the age at peak velocity.

        Parameters
        ----------
        start, end : number or date, optional
            The range to search; by default, the data's.
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            A row per level: `estimate`, `lower`, `upper`, the `slope` there, and `share_with_peak`,
            the share of simulated curves that also peak between the troughs on either side. The
            interval is for that peak. A slope that has none gives NaN.
        """
        rows, x = [], self._fitted.term.x
        for code in range(self._fitted.term.levels):
            ends = self._fitted.level_points(code)[x.key][[0, -1]]
            low, high = (
                own if at is None else self._fitted.grid(at)[0]
                for at, own in zip((start, end), ends, strict=True)
            )
            points = self._fitted.level_points(code, x.to_user(np.linspace(low, high, 600)))
            contrasts = self._fitted.rows(points, 1)[0]
            slope = self._fitted.estimate(contrasts)
            paths = np.vstack(
                [slope, slope + sample_paths(contrasts @ self._fitted.model.covariance.root, 2_000)]
            )
            found, share = _peak(points[x.key], paths, alpha)
            rows.append([*x.to_user(np.array(found[:3])), found[3], share])
        index = self._fitted.term.by and self._fitted.term.by.levels.rename(
            self._fitted.term.by.label
        )
        return pd.DataFrame(rows, index, ["estimate", "lower", "upper", "slope", "share_with_peak"])
