"""From a formula, data and options to a specification."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import clean
from formulavalid.data.formula.dataset import COLUMN_OPTIONS, Dataset
from formulavalid.data.formula.source import RowValues, Source
from formulavalid.data.formula.subset import selected_rows
from formulavalid.data.formula.survival import SURVIVAL_FUNCTIONS, survival_codes
from formulavalid.dependence.axes import Axis
from formulavalid.dependence.request import COV_TYPES, ROW_SANDWICHES, ErrorRequest, check_grouping
from formulavalid.design.context import Context
from formulavalid.design.random import absorbed_term, is_nested, random_terms
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import Specification
from formulavalid.errors import FormulaValidError, one_of, probability, suggestion, warn
from formulavalid.families.base import Family
from formulavalid.families.registry import FamilyOption, cox, family_of
from formulavalid.families.response import informative_rows, read_response
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.building import build_terms, check_size
from formulavalid.terms.registry import FUNCTIONS


class FitOptions(TypedDict, total=False):
    """The options of `fit`, for the calls that pass them on."""

    family: FamilyOption
    weights: RowValues | None
    cluster: RowValues | None
    exposure: RowValues | None
    offset: RowValues | None
    trials: RowValues | None
    sampling_weights: RowValues | None
    strata: RowValues | None
    freq_weights: RowValues | None
    subset: RowValues | None
    scale: float | None
    missing: str
    reml: bool
    positive: Hashable
    cov_type: str
    time: RowValues | Literal[False] | None


@dataclass(frozen=True)
class Options:
    """The options that are not columns. The rows are `independent` if time is False."""

    family: Family
    scale: float | None = None
    missing: str = "drop"
    reml: bool = True
    positive: Hashable = None
    alpha: float = 0.05
    cov_type: str = "auto"
    independent: bool = False


def _check_cox(options: Mapping[str, Any]) -> None:
    for name in ("family", "scale"):
        if options.get(name) is not None:
            raise FormulaValidError(f"Surv() makes a Cox model, which takes no {name}=.")
    if options.get("cov_type") in ROW_SANDWICHES[1:]:
        raise FormulaValidError("A Cox model has one sandwich for single rows: cov_type='HC0'.")


def read_request(
    formula: str, source: Source, options: Mapping[str, Any]
) -> tuple[Dataset, Options]:
    """Check the options, and find every column that they and the formula name."""
    known = [*FitOptions.__annotations__, "alpha"]
    for name in options:
        if name not in known:
            raise FormulaValidError(f"There is no option {name!r}. {suggestion(name, known)}")
    if isinstance(formula, str) and formula.replace(" ", "").endswith("~."):
        raise FormulaValidError("'~ .' is for indicators(). Here, name the terms.")
    given = {name: value for name, value in options.items() if name not in COLUMN_OPTIONS}
    independent, subset = options.get("time") is False, given.pop("subset", None)
    settings = Options(family_of(given.pop("family", None)), independent=independent, **given)
    one_of("cov_type", settings.cov_type, COV_TYPES)
    one_of("missing", settings.missing, ("drop", "raise"))
    probability("alpha", settings.alpha)
    if settings.scale is not None and not (
        isinstance(settings.scale, Real) and 0 < settings.scale < np.inf
    ):
        raise FormulaValidError(f"scale must be a positive number or None, not {settings.scale!r}.")
    columns = {name: options.get(name) for name in COLUMN_OPTIONS}
    if columns["time"] is True:
        raise FormulaValidError("time must be a column that orders the rows, or False.")
    if independent:
        columns["time"] = None
    transforms = {name: function.transform for name, function in FUNCTIONS.items()}
    data = Dataset.read(formula, source, columns, transforms | SURVIVAL_FUNCTIONS)
    if survival_codes(data.syntax):
        _check_cox(options)
        settings = replace(settings, family=cox())
    settings = replace(settings, positive=settings.family.event_label(data, settings.positive))
    if subset is not None:
        reason = f"outside the subset {subset if isinstance(subset, str) else ''}".strip()
        data = data.without(~selected_rows(source, subset), reason)
    _check_errors(data, settings)
    return data, settings


def _clusters(data: Dataset, options: Options, terms: list[Term], context: Context) -> Array | None:
    if data.survey is not None:
        if random := random_terms(terms):
            raise FormulaValidError(
                f"{random[0].label} cannot go with a survey's design, as its effects would need "
                "weights of their own. Leave it out: the design's errors already allow for rows "
                "that are alike within a PSU (cluster=)."
            )
        if options.cov_type == "auto" or "cluster" in data.options:
            data.survey.check()
            return data.survey.units
    if "cluster" not in data.options:
        return None
    name, subjects = data.options["cluster"], absorbed_term(terms)
    codes = np.asarray(data.columns[name].labels().codes, np.int64)
    if not codes.max():
        raise FormulaValidError(f"cluster needs at least two clusters, but {name!r} has one.")
    if subjects and not is_nested(subjects.codes(context.points), codes):
        raise FormulaValidError(
            f"Each subject of {subjects.label} must lie in one cluster of {name!r}."
        )
    return codes


def _date_level(index: pd.Index) -> int | None:
    """Which level of the index holds dates or durations, if just one does."""
    kinds = [index.get_level_values(i).inferred_type for i in range(index.nlevels)]
    found = [i for i, kind in enumerate(kinds) if kind.startswith(("date", "period", "timedelta"))]
    return found[0] if len(found) == 1 else None


def _time(data: Dataset) -> Axis | None:
    """The column that `time` names; failing that, the index's dates."""
    if "time" in data.options:
        values = data.numbers("time")
        assert values is not None
        return Axis(data.column_name("time") or "the given times", values, known_time=True)
    if (level := _date_level(data.index)) is None or (
        dates := data.index.get_level_values(level)
    ).hasnans:
        return None
    label = str(dates.name or "the index")
    return Axis(label, clean(dates.to_series(), label).numbers(label, data.index), known_time=True)


def _check_errors(data: Dataset, options: Options) -> None:
    """Say where an option about the errors will have no effect."""
    cov_type, level = options.cov_type, _date_level(data.index)
    overruled = [
        name
        for name in ("time", "strata", "cluster")[: 2 + (cov_type == "nonrobust")]
        if name in data.options
    ]
    if cov_type != "auto" and overruled:
        warn(
            f"With cov_type={cov_type!r}, {' and '.join(f'{name}=' for name in overruled)} "
            "has no effect."
        )
    if "time" in data.options and data.survey is not None:
        warn("A survey's errors follow from its design, so time= has no effect.")
    elif "time" in data.options:
        column = data.columns[data.options["time"]]
        if column.kind == "label" and not column.written_numbers:
            raise FormulaValidError(
                "time must hold numbers or dates, not text. For dates, use pandas.to_datetime."
            )
    elif (
        level is not None and not options.independent and data.index.get_level_values(level).hasnans
    ):
        warn("Some of the index's dates are missing, so it does not order the rows. Pass time=.")


def _error_request(data: Dataset, options: Options, terms: list[Term]) -> ErrorRequest:
    cov_type = options.cov_type
    check_grouping(cov_type, "cluster" in data.options or absorbed_term(terms) is not None)
    time = None if options.independent else _time(data)
    panels = (
        tuple(map(np.asarray, data.index.codes)) if isinstance(data.index, pd.MultiIndex) else ()
    )
    return ErrorRequest(cov_type, time, options.independent, options.scale is not None, panels)


def specify(data: Dataset, options: Options) -> Specification:
    data = informative_rows(data, options.family, options.missing)
    response = read_response(data, options.family, options.positive)
    with single_threaded_blas():
        terms, context = build_terms(data, response.weights)
    check_size(terms, len(context.covariates.names))
    if options.family.has_baseline and (random := random_terms(terms)):
        raise FormulaValidError(
            f"A Cox model cannot have {random[0].label}. Name its subjects as cluster=, or give "
            "each a baseline hazard with strata()."
        )
    scale, survey = options.scale, data.survey if options.cov_type == "auto" else None
    problem = Problem(
        response.y,
        response.weights,
        tuple(terms),
        context.points,
        response.family,
        response.offset,
        response.scale_bounds if scale is None else (float(scale), float(scale)),
        _clusters(data, options, terms, context),
        bool(options.reml),
        response.trials,
        sampling=response.sampling,
        survey=survey,
        # Kish's, until a fit shows the design's own.
        design_effect=1.0 if survey is None else float(np.mean(np.square(response.sampling))),
    )
    errors, on_rows = _error_request(data, options, terms), partial(_on_rows, data, options)
    return Specification(
        data.text, data, response, context.variables, problem, errors, options.alpha, on_rows
    )


def _on_rows(data: Dataset, options: Options, rows: Array) -> Specification:
    return specify(data.take(rows), options)
