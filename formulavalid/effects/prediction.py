"""Predictions and their intervals."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import Column, clean, name_rows
from formulavalid.data.formula.scope import Scope, complete_rows
from formulavalid.data.formula.source import Data, RowValues, Source
from formulavalid.data.formula.variables import NO_LEVEL, Factor, Number, Points
from formulavalid.design.context import Readable
from formulavalid.design.matrix import Design
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.effects.observations import noise_variance, observation_interval
from formulavalid.effects.predictive import (
    NO_UPPER_LIMIT,
    PredictorVariances,
    predictor_variances,
    subject_dof,
    unfounded_upper,
)
from formulavalid.errors import FormulaValidError, probability, suggestion, warn
from formulavalid.inference.covariance import t_quantile
from formulavalid.numerics.arrays import Array

_OPTIONS = ("exposure", "offset", "weights", "trials")


class Prediction:
    """Predictions for some rows, as from `Results.get_prediction`.

    A row with a missing value gives NaN. A row whose subject is not given gets the population's
    curve, and one with a new subject gets that curve with the subjects' spread added.
    """

    def __init__(
        self,
        model: FittedModel,
        new: Data | None,
        options: Mapping[str, RowValues | None],
        terms: Sequence[FittedTerm[Term]] = (),
    ) -> None:
        self._model, self._fit, self._terms = model, (fit := model.fit), terms
        self._lacking: list[str] = []
        problem = fit.problem
        for name, value in options.items():
            if name not in _OPTIONS:
                raise FormulaValidError(
                    f"Predictions have no option {name!r}. {suggestion(name, _OPTIONS)} Give "
                    "alpha to summary_frame."
                )
            if name == "exposure" and value is not None and not problem.family.link.is_log:
                raise FormulaValidError("exposure needs a log link, as with family='poisson'.")
        if new is None and not options and model.data.origins is None:
            self.index, self._kept = model.data.index, np.ones(len(problem.y), bool)
            self._points, self._design = problem.points, fit.solution.design
            self._offset, self._weights = problem.offset, problem.own_weights
            return
        source = Source(model.data.to_frame().iloc[model.data.originals] if new is None else new)
        self.index, extras = source.index, self._read_options(source, options)
        self._points = self._read_points(
            source, {k: v for k, v in extras.items() if k in ("offset", "exposure")}
        )
        values = {
            k: v.take(self._kept).numbers(k, self.index[self._kept]) for k, v in extras.items()
        }
        if (negative := np.asarray(values.get("exposure", 0) < 0)).any():
            raise FormulaValidError(
                f"The exposure is negative in {name_rows(self.index[self._kept], negative)}."
            )
        with np.errstate(divide="ignore"):
            self._offset = values.get("offset", 0.0) + np.log(values.get("exposure", 1.0))
        given = [values[name] for name in ("weights", "trials") if name in values]
        typical = 1 / np.mean(1 / problem.own_weights)
        self._weights = np.prod(given, axis=0) if given else np.full(self._kept.sum(), typical)
        self._design = Design.at(problem.terms, self._points, fit.solution.lam)

    def _read_options(
        self, source: Source, options: Mapping[str, RowValues | None]
    ) -> dict[str, Column]:
        found = {}
        for option in _OPTIONS:
            value, name = options.get(option), self._model.data.options.get(option)
            if value is None and name in source.names:
                value = name
            if isinstance(value, int | float):
                value = np.full(len(source.index), value)
            if value is not None:
                found[option] = clean(source.resolve(option, value)[1], option)
            elif name is not None:
                self._lacking.append(option)
        data = self._model.data
        if len(data.syntax.left) == 2 and "trials" not in found:  # successes + failures
            names = {name for code in data.syntax.left for name in data.scope.columns_in(code)}
            own = {name: self._column(source, name) for name in names & set(source.names)}
            if len(own) < len(names) or not complete_rows(own, source.index)[0].all():
                self._lacking.append("trials")
            else:
                scope = Scope(data.formula, data.namespace, own, source.index)
                counts = (Number.learn(code, scope)[1] for code in data.syntax.left)
                found["trials"] = Column(sum(counts), "number")
        return found

    def _read_points(self, source: Source, extras: dict[str, Column]) -> Points:
        data, variables = self._model.data, list(self._model.specification.variables.values())
        subjects = [v for v in variables if isinstance(v, Factor) and v.open_ended]
        others = [v for v in variables if v not in subjects]

        def columns_of(some: Sequence[Readable]) -> list[str]:
            return [name for v in some for code in v.codes for name in data.scope.columns_in(code)]

        for name in columns_of(others):
            if name not in source.names:
                raise FormulaValidError(
                    f"The new rows need a column {name!r}, which the model uses."
                )
        needed = {name: self._column(source, name) for name in columns_of(others)}
        self._kept = complete_rows(needed | {f"{k}=": v for k, v in extras.items()}, self.index)[0]

        def scope(columns: dict[str, Column], rows: Array) -> Scope:
            taken = {name: column.take(rows) for name, column in columns.items()}
            return Scope(data.formula, data.namespace, taken, self.index[rows])

        complete = scope(needed, self._kept)
        if not self._kept.any():
            return {key: values[:0] for key, values in self._fit.problem.points.items()}
        points = {variable.key: variable.read(complete) for variable in others}
        for subject in subjects:
            codes, names = np.full(len(self.index), NO_LEVEL), columns_of([subject])
            if set(names) <= set(source.names):
                own = {name: self._column(source, name) for name in names}
                named = complete_rows(own, self.index)[0]
                codes[named] = subject.read(scope(own, named))
            points[subject.key] = codes[self._kept]
        return points

    def _column(self, source: Source, name: str) -> Column:
        column, trained = clean(source.column(name), name), self._model.data.columns[name]
        if column.kind == "number" and trained.kind == "bool":
            return Column(column.values, "bool")
        return column

    def _full(self, values: Array, fill: float = np.nan) -> Array:
        if self._kept.all():
            return values
        full = np.full(len(self.index), fill)
        full[self._kept] = values
        return full

    @cached_property
    def _outside(self) -> dict[str, Array]:
        problem = self._fit.problem
        found: dict[str, Array] = {}
        for term in problem.terms:
            for x in term.axes:
                values = self._points[x.key]
                (low, high) = term.data_range(x, problem.points, self._points)
                found[x.label] = found.get(x.label, False) | (values < low) | (values > high)
        return found

    @property
    def extrapolated(self) -> Array:
        """Which rows lie outside the data of a `pwl`, `step`, `poly` or `ps` term."""
        return self._full(
            np.any([np.zeros(self._kept.sum(), bool), *self._outside.values()], axis=0), False
        )

    def _warn(self, forecasting: bool = False) -> None:
        """Say what the caller may have missed. A forecast is meant to extrapolate, in rates."""
        for label, rows in self._outside.items():
            if rows.any() and not forecasting:
                where = name_rows(self.index[self._kept], rows)
                warn(f"Extrapolation: {label} is outside the range of the data in {where}.")
        for option, unit in (("exposure", 1), ("offset", 0))[forecasting:]:
            if option not in self._lacking:
                continue
            warn(
                f"The new rows have no {option}, so it is taken as {unit}. Pass "
                f"{option}={unit} to confirm."
            )

    @cached_property
    def _predictor(self) -> Array:
        predictor = self._fit.solution.predict(self._design)
        return np.asarray(predictor + self._offset)

    @cached_property
    def _variances(self) -> PredictorVariances:
        return predictor_variances(self._fit, self._model.covariance, self._design, self._points)

    @property
    def linear_predictor(self) -> Array:
        """The prediction on the link's scale, with any offset."""
        return self._full(self._predictor)

    @property
    def predicted_mean(self) -> Array:
        """The expected response."""
        return self._full(self._fit.problem.family.link.mean(self._predictor))

    @property
    def se_mean(self) -> Array:
        """Its standard error."""
        slope = self._fit.problem.family.link.slope(self._predictor)
        return self._full(np.abs(slope) * np.sqrt(self._variances.own))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """(rows, 2): the interval for the mean, or with `obs` for a new observation."""
        fit, (own, dof, subjects) = self._fit, self._variances
        critical = t_quantile(dof, probability("alpha", alpha))
        if (
            obs
            and (unknown := {"weights", "trials"} & set(self._lacking))
            and np.ptp(fit.problem.own_weights) > 1e-9
        ):
            warn(
                f"The new rows have no {min(unknown)}, so their intervals for observations "
                "use a typical value."
            )
        half = critical * np.sqrt(own)
        if obs and subjects.any():
            half = np.hypot(half, t_quantile(subject_dof(fit), alpha) * np.sqrt(subjects))
        shifts = [] if obs else [term.leeway(self._points, alpha) for term in self._terms]
        down, up = (sum(side(own, 0) for own in shifts) for side in (np.minimum, np.maximum))
        ends = fit.problem.family.link.limits(
            self._predictor + (up + down) / 2, half + (up - down) / 2
        )
        with np.errstate(invalid="ignore"):
            unfounded = unfounded_upper(
                fit, self._predictor - self._offset, critical * np.sqrt(own)
            )
        if unfounded.any():
            ends[1, unfounded] = np.nan
            warn(f"In {name_rows(self.index[self._kept], unfounded)}, {NO_UPPER_LIMIT}")
        if obs and "exposure" not in self._lacking:
            noise = noise_variance(
                self._model, self._points, self._predictor, self._offset, self._weights
            )
            mean = fit.problem.family.link.mean(self._predictor)
            ends = observation_interval(self._model, mean, ends, self._weights, noise, alpha)
        return np.column_stack([self._full(end) for end in ends])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its standard error and both intervals, under statsmodels' column names.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            `mean`, `mean_se`, `mean_ci_lower`, `mean_ci_upper`, `obs_ci_lower`, `obs_ci_upper`
            and `extrapolated`. Rows with no exposure are rates, which have no noise of their own,
            so both intervals are that of the mean.
        """
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for name, obs in (("mean", False), ("obs", True)):
            columns[f"{name}_ci_lower"], columns[f"{name}_ci_upper"] = self.conf_int(obs, alpha).T
        return pd.DataFrame(columns | {"extrapolated": self.extrapolated}, self.index)


def predict(
    model: FittedModel,
    new: Data | None,
    options: Mapping[str, RowValues | None],
    terms: Sequence[FittedTerm[Term]] = (),
    forecasting: bool = False,
) -> Prediction:
    """A prediction, with warnings of what the caller may have missed."""
    prediction = Prediction(model, new, options, terms)
    prediction._warn(forecasting)
    return prediction


def fixed_columns(model: FittedModel, new: Data) -> pd.DataFrame:
    """A mixed model's unpenalised columns at new rows."""
    rows, at = Prediction(model, new, {}), model.fit.solution.mixed
    assert at is not None
    columns = rows._design.dot(np.eye(rows._design.width)[:, ~at.products.penalised])
    return pd.DataFrame(np.column_stack([*map(rows._full, columns.T)]), rows.index)
