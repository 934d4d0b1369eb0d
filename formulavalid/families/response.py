"""The response with its weights, exposure and offset, checked against the family."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulavalid.data.formula.columns import name_rows
from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.outcomes import positive_level
from formulavalid.data.formula.scope import Expression, complete_rows
from formulavalid.errors import FormulaValidError
from formulavalid.families.family import Family
from formulavalid.numerics.arrays import Array

_LOGARITHM = re.compile(r"(?:np\.|numpy\.)?log(2|10)?\((.*)\)")


@dataclass(frozen=True)
class Response:
    """`event` is the level that counts as 1. `log_unit` is the natural log of the factor that one
    unit of the predictor stands for, or None if it is not on a log scale."""

    label: str
    y: Array
    weights: Array
    offset: Array | float
    event: str | None
    log_unit: float | None
    trials: Array | float


def _refuse(data: Dataset, rows: Array, name: str, fault: str, remedy: str = "") -> None:
    if rows.any():
        raise FormulaValidError(
            f"{name!r} is {fault} in {name_rows(data.index, rows)}. {remedy}".strip()
        )


def informative_rows(data: Dataset, family: Family, missing: str) -> Dataset:
    """A copy of the complete rows that have some weight, exposure and trials."""
    if (exposure := data.numbers("exposure")) is not None:
        # A cell with nobody in it is often left blank, and is empty rather than missing.
        blank = ~complete_rows(data.columns, data.index)[0]
        data = data.without(blank & (exposure == 0), "zero exposure")
    data = data.complete(missing)
    if len(data.syntax.left) > 1 + (family.name == "binomial"):
        raise FormulaValidError("The formula needs one response. For a sum, write I(a + b) ~ ...")
    if "exposure" in data.options and family.link_name != "log":
        raise FormulaValidError("exposure needs a log link, as with family='poisson'.")
    if "trials" in data.options and (family.name != "binomial" or len(data.syntax.left) > 1):
        raise FormulaValidError("trials needs family='binomial' and one column of successes.")
    for option in ("weights", "exposure", "trials"):
        if (values := data.numbers(option)) is not None:
            name = data.options[option]
            _refuse(data, values < 0, name, "negative", f"The {option} must be zero or more.")
            if option != "weights" and not values.all():
                events = _numbers(data, data.syntax.left[0]) > 0
                remedy = f"Those rows have events but no {option}: correct them or leave them out."
                _refuse(data, (values == 0) & events, name, "zero", remedy)
            data = data.without(values == 0, f"zero {option}")
    if len(data.syntax.left) == 2:
        successes, failures = (_numbers(data, code) for code in data.syntax.left)
        data = data.without((successes == 0) & (failures == 0), "zero trials")
    return data


def _numbers(data: Dataset, code: str) -> Array:
    return data.scope.column(Expression(code)).numbers(data.scope.label(code), data.index)


def _values(data: Dataset, family: Family, positive: Any) -> tuple[Array, str | None]:
    code = data.syntax.left[0]
    column, label = data.scope.column(Expression(code)), data.scope.label(code)
    if column.kind in ("date", "duration"):
        raise FormulaValidError(
            f"The response {label!r} holds {column.kind}s. Turn it into numbers."
        )
    if column.kind == "bool" and positive is None:
        return column.numbers(label, data.index), "True"
    if (column.kind == "label" and not column.written_numbers) or positive is not None:
        labels = column.labels()
        if len(labels.categories) > 2 and family.name != "binomial":
            return column.numbers(label, data.index), None
        event = positive_level(label, labels, positive)
        return (labels.codes == event).astype(float), str(labels.categories[event])
    return column.numbers(label, data.index), None


def _log_unit(code: str, family: Family) -> float | None:
    match = _LOGARITHM.fullmatch(code)
    if match and family.is_linear and not re.match(r"[^(]*\)", match[2]):
        return math.log(float(match[1])) if match[1] else 1.0
    return 1.0 if family.link_name == "log" else None


def read_response(data: Dataset, family: Family, positive: Any) -> Response:
    left = data.syntax.left
    (y, event), label = _values(data, family, positive), data.scope.label(left[0])
    weights, offset, exposure, trials = map(
        data.numbers, ("weights", "offset", "exposure", "trials")
    )
    weights = np.ones(len(y)) if weights is None else weights
    if family.is_count:
        _refuse(data, y < 0, label, "negative", "Counts must be zero or more.")
    elif family.name in ("gamma", "inversegaussian"):
        _refuse(
            data,
            y <= 0,
            label,
            "zero or negative",
            f"The {family.name} family needs positive values.",
        )
    elif family.name == "tweedie":
        _refuse(data, y < 0, label, "negative", "The tweedie family needs zero or more.")
    if len(left) == 2:
        failures = _numbers(data, left[1])
        _refuse(data, failures < 0, data.scope.label(left[1]), "negative")
        trials = y + failures
    if trials is not None:
        _refuse(data, y > trials, label, "more than the number of trials")
        y, weights = y / trials, weights * trials
    elif family.name == "binomial":
        remedy = "For counts, give trials=. For two other codes, name the event with positive=."
        _refuse(data, y > 1, label, "above 1", remedy)
    if family.is_count and (y.max() == 0 or (family.name == "binomial" and y.min() == 1)):
        raise FormulaValidError(
            f"{label!r} has the same outcome in every row, so nothing can be fitted."
        )
    size = float(np.abs(y).max())
    if size > 1e100 or 0 < size < 1e-100:
        raise FormulaValidError(
            f"{label!r} is of size {size:.0e}, past the limit of 1e±100. Rescale it."
        )
    total = (0.0 if offset is None else offset) + (0.0 if exposure is None else np.log(exposure))
    return Response(
        label,
        y,
        weights,
        total,
        event,
        _log_unit(left[0], family),
        1.0 if trials is None else trials,
    )
