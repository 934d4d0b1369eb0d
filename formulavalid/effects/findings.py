"""What the findings of every kind of term share: the term's curve with its bands."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.data.formula.variables import Number, Points
from formulavalid.design.term import Term
from formulavalid.effects.marginal_means import MarginalMeans
from formulavalid.effects.predictive import NO_UPPER_LIMIT, unfounded_upper
from formulavalid.errors import FormulaValidError, probability, warn
from formulavalid.inference.wald import uncertainty
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares, upper_factor
from formulavalid.reporting import formats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from formulavalid.analyses.results import Results

GRID = 200
_PATHS = 10_000
_YEAR = 365.25


def sample_paths(root: Array, count: int = _PATHS) -> Array:
    """(count, points): draws with covariance root @ root.T. The seed is fixed, so bands repeat."""
    if root.shape[1] > len(root):
        root = upper_factor(root.T).T
    return np.asarray(np.random.default_rng(0).standard_normal((count, root.shape[1])) @ root.T)


class Findings:
    """One term of a fitted model."""

    def __init__(self, results: "Results", term: Any) -> None:
        self.results, self.fit, self.term = results, results.fit, term

    @property
    def variables(self) -> list[str]:
        """The variables along which the term has a shape."""
        return [x.label for x in self.term.axes]

    @property
    def keys(self) -> list[str]:
        """The names under which `Results.term` finds this term: `log(x)` also answers to `x`."""
        scope = self.results.model.data.scope
        return self.variables + [
            name for x in self.term.axes for name in scope.columns_in(x.codes[0])
        ]

    @property
    def edf(self) -> float:
        """The term's effective degrees of freedom, without the model's constant."""
        return float(self.fit.solution.column_edf[self.fit.span(self.term)].sum())

    def headline(self, alpha: float = 0.05) -> dict[str, Any]:
        """The few numbers that stand for this term in a table of groups."""
        return {"edf": self.edf}

    @cached_property
    def others(self) -> MarginalMeans:
        return MarginalMeans(self.results, self.term)

    def _tangent_span(self) -> slice:
        start = len(self.fit.solution.coef)
        none = {k: v[:0] for k, v in self.fit.problem.points.items()}
        for term in self.fit.problem.terms:
            tangents = term.tangents(none)
            count = 0 if tangents is None else tangents.shape[1]
            if term is self.term:
                break
            start += count
        return slice(start, start + count)

    def contrasts(self, points: Points) -> Array:
        """Rows that give the population's predictor at `points`, the other terms at their means."""
        term: Term = self.term
        rows = self.others.rows(points)
        rows[:, self.fit.span(term)] = term.block(points, list(self.fit.lam(term))).to_array()
        if (tangents := term.tangents(points)) is not None:
            rows[:, self._tangent_span()] = tangents
        return rows

    def estimate(self, contrasts: Array) -> Array:
        return np.asarray(contrasts[:, : len(self.fit.solution.coef)] @ self.fit.solution.coef)

    def adjusted_response(self) -> Array:
        """The working response, with the other terms moved to their means.

        Subjects' own departures stay in, since they belong with the data and not with the curve.
        """
        solution = self.fit.solution
        own = self.fit.block(self.term).dot(solution.coef[self.fit.span(self.term)])
        population = solution.design.dot(solution.coef)
        return np.asarray(solution.y - population + own + self.others.at_data())

    def as_percent(self, slopes: Array, x: Number) -> Array:
        """Slopes on a log scale as percent changes per unit of x; per year, for dates."""
        unit = self.results.model.response.log_unit
        if unit is None:
            raise FormulaValidError(
                "A percent change needs a log response, as in 'log(rate) ~ pwl(year)', or a "
                "log link."
            )
        with np.errstate(over="ignore"):
            return np.asarray(100 * np.expm1(unit * slopes * (1 if x.kind == "number" else _YEAR)))

    def bands(
        self, contrasts: Array, alpha: float, future: Array | None = None, joint: bool = True
    ) -> pd.DataFrame:
        """Estimates with pointwise bands and, if `joint`, bands that cover all the rows at once.

        `future` holds the loadings of further independent errors, in units of σ.
        """
        spread = uncertainty(self.fit, guarded=True)
        estimate, root = self.estimate(contrasts), contrasts @ spread.root
        if future is not None:
            root = np.hstack([root, future * np.sqrt(self.fit.scale)])
        se, pointwise = np.sqrt(row_squares(root)), spread.critical(probability("alpha", alpha))
        factors = {"": pointwise} | ({"simultaneous_": pointwise} if joint else {})
        if joint and np.all(np.isfinite(se)) and se.any():
            every = max(len(root) // 500, 1)
            peaks = np.abs(
                sample_paths((root / np.maximum(se, 1e-12 * se.max())[:, None])[::every])
            ).max(axis=1)
            # The same allowance for an estimated σ as the pointwise band has.
            factors["simultaneous_"] = max(
                np.quantile(peaks, 1 - alpha) * pointwise / -special.ndtri(alpha / 2), pointwise
            )
        columns = {"estimate": estimate, "se": se}
        for prefix, factor in factors.items():
            columns |= {
                f"{prefix}lower": estimate - factor * se,
                f"{prefix}upper": estimate + factor * se,
            }
        return pd.DataFrame(columns)

    def without_unfounded(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A curve's `bands`, less the upper limits that the data do not bear out."""
        estimate = frame["estimate"].to_numpy()
        unfounded = unfounded_upper(self.fit, estimate, frame["upper"].to_numpy() - estimate)
        if unfounded.any():
            frame.loc[unfounded, [name for name in frame if name.endswith("upper")]] = np.nan
            warn(f"Along part of {self.term.label}, {NO_UPPER_LIMIT}")
        return frame

    def grid(
        self, at: Any = None, rows: Array | slice = slice(None), axis: int = 0, size: int = GRID
    ) -> Array:
        """The positions `at` as floats; by default, even steps over the data of some rows."""
        x = self.term.axes[axis]
        if at is not None:
            return np.asarray(x.from_user(at))
        values = self.fit.problem.points[x.key][rows]
        return np.linspace(values.min(), values.max(), size)

    def labelled(self, frame: pd.DataFrame, points: Points) -> pd.DataFrame:
        """With the positions, in the caller's terms, as the first columns."""
        for x in reversed(self.term.axes):
            frame.insert(0, x.label, x.to_user(points[x.key]), allow_duplicates=True)
        return frame

    def curve(self, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The fitted curve on the scale of the link, with the other terms at their means.

        Parameters
        ----------
        at : array_like, optional
            Values of x; by default 200 even steps over the data.
        alpha : float
            0.05 gives 95% bands.

        Returns
        -------
        DataFrame
            x, `estimate`, `se`, `lower`, `upper`, `simultaneous_lower`, `simultaneous_upper`.
        """
        points = {self.term.axes[0].key: self.grid(at)}
        return self.labelled(
            self.without_unfounded(self.bands(self.contrasts(points), alpha)), points
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the term over the data, and return the matplotlib axes."""
        from formulavalid.reporting.canvas import on_axes
        from formulavalid.terms.sections import section_of

        return on_axes(ax, lambda own: section_of(self).draw(own, self, 0.05))

    def __repr__(self) -> str:
        numbers = ", ".join(
            f"{name} = {formats.number(value)}" for name, value in self.headline().items()
        )
        return f"<{self.term.label}: {numbers}>"
