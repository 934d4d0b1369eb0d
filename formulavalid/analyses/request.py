"""From a formula, data and options to a specification."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from formulavalid.data.formula.dataset import COLUMN_OPTIONS, Dataset
from formulavalid.data.formula.source import RowValues, Source
from formulavalid.design.context import Context
from formulavalid.design.random import absorbed_term, is_nested
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import Specification
from formulavalid.errors import FormulaValidError, one_of, probability, suggestion
from formulavalid.families.base import Family
from formulavalid.families.registry import FamilyOption, family_of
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
    scale: float | None
    missing: str
    reml: bool
    positive: Hashable


@dataclass(frozen=True)
class Options:
    """The options that are not columns."""

    family: Family
    scale: float | None = None
    missing: str = "drop"
    reml: bool = True
    positive: Hashable = None
    alpha: float = 0.05


def read_request(
    formula: str, source: Source, options: Mapping[str, Any]
) -> tuple[Dataset, Options]:
    """Check the options, and find every column that they and the formula name."""
    known = [*COLUMN_OPTIONS, *Options.__dataclass_fields__]
    for name in options:
        if name not in known:
            raise FormulaValidError(f"There is no option {name!r}. {suggestion(name, known)}")
    if isinstance(formula, str) and formula.replace(" ", "").endswith("~."):
        raise FormulaValidError("'~ .' is for indicators(). Here, name the terms.")
    given = {name: value for name, value in options.items() if name not in COLUMN_OPTIONS}
    settings = Options(family_of(given.pop("family", None)), **given)
    one_of("missing", settings.missing, ("drop", "raise"))
    probability("alpha", settings.alpha)
    if settings.scale is not None and not (
        isinstance(settings.scale, Real) and 0 < settings.scale < np.inf
    ):
        raise FormulaValidError(f"scale must be a positive number or None, not {settings.scale!r}.")
    columns = {name: options.get(name) for name in COLUMN_OPTIONS}
    transforms = {name: function.transform for name, function in FUNCTIONS.items()}
    return Dataset.read(formula, source, columns, transforms), settings


_FEWEST_CLUSTERS = 6


def _clusters(data: Dataset, terms: list[Term], context: Context) -> Array | None:
    if "cluster" not in data.options:
        return None
    name, subjects = data.options["cluster"], absorbed_term(terms)
    codes = np.asarray(data.columns[name].labels().codes, np.int64)
    if codes.max() + 1 < _FEWEST_CLUSTERS:
        raise FormulaValidError(
            f"cluster needs at least {_FEWEST_CLUSTERS} clusters for a valid test or standard "
            f"error, but {name!r} has {codes.max() + 1}. For so few, write C({name}) as a term."
        )
    if subjects and not is_nested(subjects.codes(context.points), codes):
        raise FormulaValidError(
            f"Each subject of {subjects.label} must lie in one cluster of {name!r}."
        )
    return codes


def specify(data: Dataset, options: Options) -> Specification:
    data = informative_rows(data, options.family, options.missing)
    response = read_response(data, options.family, options.positive)
    with single_threaded_blas():
        terms, context = build_terms(data, response.weights)
    check_size(terms, len(context.covariates.names))
    scale = options.scale
    problem = Problem(
        response.y,
        response.weights,
        tuple(terms),
        context.points,
        options.family,
        response.offset,
        response.scale_bounds if scale is None else (float(scale), float(scale)),
        _clusters(data, terms, context),
        bool(options.reml),
        response.trials,
    )
    on_rows = partial(_on_rows, data, options)
    return Specification(
        data.text, data, response, context.variables, problem, options.alpha, on_rows
    )


def _on_rows(data: Dataset, options: Options, rows: Array) -> Specification:
    return specify(data.take(rows), options)
