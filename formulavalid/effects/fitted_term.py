"""One term of a fitted model: its curve, with bands."""

import re
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.data.formula.variables import Number, Points, Positions
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.marginal_means import MarginalMeans
from formulavalid.effects.predictive import NO_UPPER_LIMIT, unfounded_upper
from formulavalid.errors import FormulaValidError, probability, warn
from formulavalid.inference.covariance import t_quantile
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares, upper_factor
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Converted, each

GRID = 200
YEAR = 365.25
_PATHS = 10_000
_YEAR = re.compile(r"years?|yr", re.IGNORECASE)
_TIME = re.compile(
    r"t|(calendar_?)?(time|date|day|week|month|quarter|period|year|decade)s?", re.IGNORECASE
)


def sample_paths(root: Array, count: int = _PATHS) -> Array:
    """(count, points): draws with covariance root @ root.T. The seed is fixed, so bands repeat."""
    if root.shape[1] > len(root):
        root = upper_factor(root.T).T
    return np.asarray(np.random.default_rng(0).standard_normal((count, root.shape[1])) @ root.T)


def _joint_level(root: Array, se: Array, alpha: float) -> float:
    """The level for each point at which all of them are covered at once."""
    if not (np.all(np.isfinite(se)) and se.any()):
        return alpha
    standard = (root / np.maximum(se, 1e-12 * se.max())[:, None])[:: max(len(root) // 500, 1)]
    peak = np.quantile(np.abs(sample_paths(standard)).max(axis=1), 1 - alpha)
    return min(2 * float(special.ndtr(-peak)), alpha)


# For a table of groups: under each caption, the few numbers that stand for a term.
type Headline = dict[str, dict[str, object]]
# The caption of percent changes, which a report gives in place of "Slopes".
TRENDS = "Percent change in each segment (APC), and on average (AAPC)"


class FittedTerm[AnyTerm: Term]:
    """What a term's findings, tests and figures are worked out from. A subclass also keeps
    whatever is costly to work out again."""

    def __init__(self, model: FittedModel, term: AnyTerm) -> None:
        self.model, self.fit, self.errors, self._term = model, model.fit, model.errors, term
        self._results: dict[Hashable, TestResult] = {}
        self.decisions: dict[float, TestResult] = {}

    @property
    def term(self) -> AnyTerm:
        return self._term

    def once(self, test: Callable[[Self, Settings], TestResult], settings: Settings) -> TestResult:
        """The result of a test that other tests draw on too."""
        if (test, settings) not in self._results:
            self._results[test, settings] = test(self, settings)
        return self._results[test, settings]

    def differs_from(self, other: Any, alpha: float) -> bool:
        """Whether the same term, fitted to fewer rows, has a plainly different shape."""
        return False

    def record(self, result: TestResult, alpha: float) -> None:
        """Take note of the deciding test's result, for the tables that must agree with it."""
        self.decisions[alpha] = result

    def course(self, deciding: TestResult, alpha: float) -> str:
        """Sentences on the shape that the deciding test leaves standing, in the data's units."""
        return ""

    def doubts(self) -> list[str]:
        """What bears on the verdict, and so stands beside it."""
        return []

    @property
    def obscure_parameters(self) -> list[str]:
        """Those that a reader would take for its effect, such as a curve's linear part, and
        the constant that goes with them."""
        is_curve = self.term.penalties and not self.term.is_random
        return ["Intercept", *self.term.parameters().names] if is_curve else []

    def whole_model_note(self, alpha: float) -> str:
        """How the whole model differs from the one that this term's section describes."""
        return ""

    def is_time(self, x: Number) -> bool:
        """Whether x holds dates, is the option `time`, or has the name or the values of years."""
        values, time = self.fit.problem.points[x.key], self.errors.request.time
        is_given = time is not None and np.array_equal(time.values, values)
        return bool(x.kind == "date" or is_given or _TIME.fullmatch(x.label) or self._is_year(x))

    def _is_year(self, x: Number) -> bool:
        values = self.fit.problem.points[x.key]
        if _YEAR.fullmatch(x.label):
            return True
        if not 1700 <= values.min() <= values.max() <= 2200:
            return False
        # Grams or calories may have such values too, but seldom in even steps.
        steps = np.diff(np.unique(values))
        is_even = np.median(steps) <= 10 and np.mean(np.isclose(steps, np.median(steps))) >= 0.9
        return bool(is_even or _TIME.fullmatch(x.label) or "year" in x.label.lower())

    def time_unit(self, x: Number) -> str:
        """What a percent change is per."""
        return "year" if x.kind != "number" or self._is_year(x) else x.unit

    def has_trend(self, x: Number) -> bool:
        """Whether its slopes along x are percent changes over time."""
        return (
            self.model.response.log_unit is not None and not self.fit.baseline and self.is_time(x)
        )

    def caveats(self, alpha: float) -> list[str]:
        """What a reader of the term's `headline` must know."""
        return []

    def leeway(self, points: Points, alpha: float) -> Array | float:
        """How far, and which way, the curve may be off at `points` for reasons that the
        coefficients' covariance leaves out."""
        return 0.0

    def widened(self, frame: pd.DataFrame, shift: Array | float) -> pd.DataFrame:
        """`bands` with a `leeway` added."""
        if np.any(shift):
            for name in frame.filter(regex="lower|upper"):
                frame[name] += (np.minimum if name.endswith("lower") else np.maximum)(shift, 0)
        return frame

    @property
    def members(self) -> list[Term]:
        """The problem's terms that make up this one."""
        return [self.term]

    def release(self) -> None:
        """Drop whatever only the tests needed."""

    def variance_components(self) -> dict[str, tuple[float, float]]:
        """The variance and edf of each random part."""
        fit, penalties = self.fit, self.term.penalties
        edf, lams = fit.solution.column_edf[fit.span(self.term)], fit.lam(self.term)
        # A surface's two penalties act on the same coefficients, so they share its edf.
        shares = [min(lam, 1e150) * own.diagonal for own, lam in zip(penalties, lams, strict=True)]
        total = np.sum(shares, axis=0)
        return {
            own.name: (fit.scale / lam, float(edf @ (share / np.where(total > 0, total, 1))))
            for own, lam, share in zip(penalties, lams, shares, strict=True)
        }

    @property
    def warnings(self) -> list[str]:
        return []

    @property
    def variables(self) -> list[str]:
        """The variables along which the term has a shape."""
        return [x.label for x in self.term.axes]

    @property
    def keys(self) -> list[str]:
        """The names under which `Results.term` finds this term: `log(x)` also answers to `x`."""
        scope = self.model.data.scope
        return self.variables + [
            name for x in self.term.axes for name in scope.columns_in(x.codes[0])
        ]

    @property
    def edf(self) -> float:
        """The term's effective degrees of freedom, without the model's constant."""
        each = self.fit.solution.column_edf
        return float(sum(each[self.fit.span(own)].sum() + own.searched for own in self.members))

    def headline(self, alpha: float = 0.05) -> Headline:
        return {"Estimates": {"edf": self.edf}}

    @cached_property
    def others(self) -> MarginalMeans:
        return MarginalMeans(self.model, self.term)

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
        term = self.term
        rows = self.others.rows(points)
        rows[:, self.fit.span(term)] = term.block(points, list(self.fit.lam(term))).to_array()
        if (tangents := term.tangents(points)) is not None:
            rows[:, self._tangent_span()] = tangents
        return rows

    def rows(self, points: Points, derivative: int) -> tuple[Array, Array | None]:
        """Contrasts for the curve or its slope along the last axis. Past the data, a penalised
        term also has loadings on the coefficients that are still to come."""
        if not derivative:
            return self.contrasts(points), None
        key = self.term.axes[-1].key
        step = 1e-5 * np.ptp(self.fit.problem.points[key])
        above, below = (self.contrasts(points | {key: points[key] + own}) for own in (step, -step))
        return (above - below) / (2 * step), None

    def frame(self, points: Points, derivative: int, alpha: float) -> pd.DataFrame:
        """The curve or its slope, with both `bands`."""
        rows, future = self.rows(points, derivative)
        frame = self.bands(rows, alpha, future)
        if derivative:
            return frame
        return self.widened(self.without_unfounded(frame), self.leeway(points, alpha))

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
        unit = self.model.response.log_unit
        if unit is None:
            raise FormulaValidError(
                "A percent change needs a log response, as in 'log(rate) ~ pwl(year)', or a "
                "log link."
            )
        with np.errstate(over="ignore"):
            return np.asarray(100 * np.expm1(unit * slopes * (1 if x.kind == "number" else YEAR)))

    def bands(
        self, contrasts: Array, alpha: float, future: Array | None = None, joint: bool = True
    ) -> pd.DataFrame:
        """Estimates with pointwise bands and, if `joint`, bands that cover all the rows at once.

        `future` holds the loadings of further independent errors, in units of σ.
        """
        covariance = self.model.covariance
        estimate, root = self.estimate(contrasts), contrasts @ covariance.root
        if future is not None:
            root = np.hstack([root, future * np.sqrt(self.fit.scale)])
        se, own = np.sqrt(row_squares(root)), covariance.dof(contrasts)
        factors = {"": t_quantile(own, probability("alpha", alpha))}
        if joint:
            factors["simultaneous_"] = t_quantile(
                covariance.joint_dof(contrasts), _joint_level(root, se, alpha)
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
        self,
        at: Positions | None = None,
        rows: Array | slice = slice(None),
        axis: int = 0,
        size: int = GRID,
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

    def band(self, points: Points, alpha: float) -> pd.DataFrame:
        """The curve at `points`, with its pointwise band."""
        return self.widened(
            self.bands(self.rows(points, 0)[0], alpha, joint=False), self.leeway(points, alpha)
        )

    def places(self) -> Callable[[object], str]:
        """A format for positions along the first axis."""
        return partial(formats.place, self.term.axes[0], span=float(np.ptp(self.grid(size=2))))

    def place_cells(self) -> Converted:
        return Converted(each(self.places()), self.term.axes[0].shown)
