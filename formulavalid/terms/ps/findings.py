"""What a `ps` curve found."""

from typing import Any

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Points
from formulavalid.effects.findings import Findings, sample_paths
from formulavalid.errors import FormulaValidError, listing
from formulavalid.inference.wald import uncertainty
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ps.basis_size import shortfalls
from formulavalid.terms.ps.smooth import Smooth, Spline


def _peak(x: Array, paths: Array, alpha: float) -> tuple[list[float], float]:
    """The first path's highest local maximum, its interval and height; and the share agreeing."""
    slope = paths[0]
    rising = np.diff(slope) > 1e-12 * np.abs(slope).max()
    tops, troughs = (np.flatnonzero(np.diff(rising.astype(int)) == turn) + 1 for turn in (-1, 1))
    if not len(tops) or np.isnan(paths).any():
        return [np.nan] * 4, 0.0
    best = tops[np.argmax(slope[tops])]
    low = troughs[troughs < best].max(initial=0)
    high = troughs[troughs > best].min(initial=len(x) - 1)
    places = low + paths[1:, low : high + 1].argmax(axis=1)
    ends = np.quantile(x[places], [alpha / 2, 1 - alpha / 2])
    return [x[best], *ends, slope[best]], float(np.mean((low < places) & (places < high)))


class SplineFindings(Findings):
    """What curves and surfaces share."""

    term: Spline

    def _lam_names(self) -> list[Any]:
        return [x.label for x in self.term.variables]

    @property
    def lam(self) -> Any:
        """λ = σ²/σ²ₐ, infinite for no curvature; a Series by level or direction."""
        lam = self.fit.lam(self.term)
        return float(lam[0]) if len(lam) == 1 else pd.Series(lam, self._lam_names())

    @property
    def variance(self) -> Any:
        """σ²ₐ, the variance of the penalised coefficients."""
        return self.fit.scale / self.lam

    @property
    def k(self) -> Any:
        """The number of basis functions; a pair for a surface."""
        sizes = tuple(margin.k for margin in self.term.margins)
        return sizes[0] if len(sizes) == 1 else sizes

    @property
    def k_too_small(self) -> bool:
        """Whether the residuals still follow x, as they do when the basis is too coarse."""
        return bool(shortfalls(self.fit, self.term))

    def rows(self, points: Points, derivative: int) -> tuple[Array, Array | None]:
        """Contrasts, and past the data the loadings of the coefficients still to come."""
        block, future = self.term.continued(points, list(self.fit.lam(self.term)), derivative)
        rows = self.others.slopes(points) if derivative else self.others.rows(points)
        rows[:, self.fit.span(self.term)] = block.to_array()
        return rows, None if future is None else future.to_array()

    def _frame(self, points: Points, derivative: int, alpha: float) -> pd.DataFrame:
        rows, future = self.rows(points, derivative)
        frame = self.bands(rows, alpha, future)
        return self.labelled(frame if derivative else self.without_unfounded(frame), points)


class SmoothFindings(SplineFindings):
    """The curve of a `ps` term, or with `by` one for each level."""

    term: Smooth

    def _lam_names(self) -> list[Any]:
        return self.levels

    @property
    def levels(self) -> list[Any]:
        """The levels of `by`."""
        return [] if self.term.by is None else list(self.term.by.levels)

    def level_points(self, code: int, at: Any = None) -> Points:
        if self.term.by is None:
            return {self.term.x.key: self.grid(at)}
        x = self.grid(at, self.fit.problem.points[self.term.by.key] == code)
        return {self.term.x.key: x, self.term.by.key: np.full(len(x), code)}

    def _each_level(self, at: Any, derivative: int, alpha: float) -> pd.DataFrame:
        frames = [
            self._frame(self.level_points(g, at), derivative, alpha)
            for g in range(self.term.levels)
        ]
        for frame, level in zip(frames, self.levels, strict=False):
            assert self.term.by is not None
            frame.insert(0, self.term.by.label, level, allow_duplicates=True)
        return pd.concat(frames, ignore_index=True)

    def curve(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The curve on the scale of the link, with the other terms at their means.

        Parameters
        ----------
        at : array_like, optional
            Values of x; by default 200 even steps over the data.
        alpha : float
            0.05 gives 95% bands.

        Returns
        -------
        DataFrame
            The level of `by` if there is one, x, `estimate`, `se`, the pointwise `lower` and
            `upper`, and `simultaneous_lower` and `simultaneous_upper`, which cover a whole curve.
        """
        return self._each_level(at, 0, alpha)

    def derivative(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The curve's slope, such as growth velocity. Arguments and columns are `curve`'s."""
        return self._each_level(at, 1, alpha)

    def _code(self, level: Any) -> int:
        if self.term.by is None:
            raise FormulaValidError(f"{self.term.label} has one curve. Differences need by=.")
        (code,) = self.term.by.positions([level])
        if code < 0:
            raise FormulaValidError(
                f"{self.term.by.label} has no level {level!r}. Its levels are "
                f"{listing(self.levels, 10)}."
            )
        return int(code)

    def difference(self, a: Any, b: Any, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The curve of level `a` less that of `b`, by default where both have data.

        The other arguments and the columns are `curve`'s.
        """
        codes, key = (self._code(a), self._code(b)), self.term.x.key
        if at is None:
            first, second = (self.level_points(code)[key] for code in codes)
            low, high = max(first[0], second[0]), min(first[-1], second[-1])
            if low >= high:
                raise FormulaValidError(
                    f"Levels {a!r} and {b!r} share no range of {key}. Give at=."
                )
            at = self.term.x.to_user(np.linspace(low, high, len(first)))
        (rows, future), (other, other_future) = (
            self.rows(self.level_points(code, at), 0) for code in codes
        )
        future = None if future is None or other_future is None else future - other_future
        return self.labelled(self.bands(rows - other, alpha, future), {key: self.grid(at)})

    def differing_ranges(self, a: Any, b: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Where the simultaneous band of `difference` excludes zero: `start`, `end`, `higher`."""
        frame = self.difference(a, b, alpha=alpha)
        signs = (frame["simultaneous_lower"] > 0).astype(int) - (frame["simultaneous_upper"] < 0)
        runs = frame.iloc[:, 0][signs != 0].groupby(signs.diff().ne(0).cumsum())
        rows = [(x.iloc[0], x.iloc[-1], a if signs[x.index[0]] > 0 else b) for _, x in runs]
        return pd.DataFrame(rows, columns=["start", "end", "higher"])

    def peak(self, start: Any = None, end: Any = None, alpha: float = 0.05) -> pd.DataFrame:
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
        rows, x = [], self.term.x
        for code in range(self.term.levels):
            ends = self.level_points(code)[x.key][[0, -1]]
            low, high = (
                own if at is None else self.grid(at)[0]
                for at, own in zip((start, end), ends, strict=True)
            )
            points = self.level_points(code, x.to_user(np.linspace(low, high, 600)))
            contrasts = self.rows(points, 1)[0]
            slope = self.estimate(contrasts)
            paths = np.vstack(
                [slope, slope + sample_paths(contrasts @ uncertainty(self.fit).root, 2_000)]
            )
            found, share = _peak(points[x.key], paths, alpha)
            rows.append([*x.to_user(np.array(found[:3])), found[3], share])
        index = self.term.by and self.term.by.levels.rename(self.term.by.label)
        return pd.DataFrame(rows, index, ["estimate", "lower", "upper", "slope", "share_with_peak"])
