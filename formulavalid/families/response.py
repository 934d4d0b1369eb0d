"""The response with its weights, exposure and offset, checked against the family."""

import re
from dataclasses import dataclass

import numpy as np

from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.scope import complete_rows
from formulavalid.data.formula.survival import survival_codes
from formulavalid.data.formula.variables import log_unit
from formulavalid.errors import FormulaValidError
from formulavalid.families.base import Family
from formulavalid.families.outcome import numbers_of
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True)
class Response:
    """`event` is the level that counts as 1. `log_unit` is the natural log of the factor that one
    unit of the predictor stands for, or None if it is not on a log scale. The `trials` and the
    `sampling` weights, whose mean is 1, are factors of the `weights`."""

    label: str
    y: Array
    weights: Array
    offset: Array | float
    event: str | None
    log_unit: float | None
    trials: Array | float
    scale_bounds: tuple[float, float]
    sampling: Array | float
    family: Family


def event_name(data: Dataset, response: Response) -> str:
    """Such as "smoker = yes", or "pth > 65" for a condition."""
    name = data.scope.label((survival_codes(data.syntax) or data.syntax.left[:1])[-1])
    if str(response.event) == "True" and (condition := re.fullmatch(r"I\((.*)\)", name)):
        return condition[1]
    return name if response.event is None else f"{name} = {response.event}"


def event_words(data: Dataset, response: Response) -> str:
    """A sentence on which label counts as the event, if there are labels."""
    return "" if response.event is None else f"The event is {event_name(data, response)}."


def mean_words(data: Dataset, response: Response) -> str:
    """The fitted mean as the subject of a sentence. That of a logarithm is transformed back."""
    family, label = response.family, response.label
    if family.has_baseline:
        return "the hazard, relative to the average row,"
    if family.is_linear and response.log_unit is not None:
        return f"the geometric mean of {label[label.index('(') + 1 : -1]}"
    if family.mean_range[1] == 1:
        return f"the probability of {event_name(data, response)}"
    if "exposure" in data.options:
        return f"the rate of {label} per unit of {data.column_name('exposure') or 'exposure'}"
    return f"the mean of {label}" + " at an offset of 0" * ("offset" in data.options)


def informative_rows(data: Dataset, family: Family, missing: str) -> Dataset:
    """A copy of the complete rows that have some weight, exposure and trials."""
    if (exposure := data.numbers("exposure")) is not None:
        # A cell with nobody in it is often left blank, and is empty rather than missing.
        blank = ~complete_rows(data.columns, data.index)[0]
        data = data.without(blank & (exposure == 0), "zero exposure")
    data = data.complete(missing)
    family.check_request(data)
    if "exposure" in data.options and not family.link.is_log:
        raise FormulaValidError("exposure needs a log link, as with family='poisson'.")
    for option in ("sampling_weights", "freq_weights", "weights", "exposure", "trials"):
        if option in data.options:
            name, values = data.options[option], data.counts(option)
            if option in ("exposure", "trials") and not values.all():
                events = numbers_of(data, data.syntax.left[0]) > 0
                remedy = f"Those rows have events but no {option}: correct them or leave them out."
                data.refuse((values == 0) & events, name, "zero", remedy)
            data = data.without(values == 0, f"zero {option}")
    return family.without_empty(data).repeated()


def _log_unit(code: str, family: Family) -> float | None:
    if family.is_linear and (unit := log_unit(code)):
        return unit
    return 1.0 if family.link.is_log else None


def read_response(data: Dataset, family: Family, positive: object) -> Response:
    outcome, label = family.read(data, positive), data.response_label
    weights, offset, exposure = map(data.numbers, ("weights", "offset", "exposure"))
    y = outcome.y
    weights = np.ones(len(y)) if weights is None else weights
    size = float(np.abs(y).max())
    if size > 1e100 or 0 < size < 1e-100:
        raise FormulaValidError(
            f"{label!r} is of size {size:.0e}, past the limit of 1e±100. Rescale it."
        )
    sampling: Array | float = 1.0
    if (given := data.numbers("sampling_weights")) is not None:
        sampling = given / given.mean()
        weights = weights * sampling
    total = (0.0 if offset is None else offset) + (0.0 if exposure is None else np.log(exposure))
    return Response(
        label,
        y,
        weights * outcome.trials if np.ndim(outcome.trials) else weights,
        total,
        outcome.event,
        _log_unit(data.syntax.left[0], family),
        outcome.trials,
        family.scale_bounds(outcome),
        sampling,
        family.on_rows(data, outcome),
    )
