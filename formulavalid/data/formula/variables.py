"""A formula's variables: how each was read from the training rows, so that new rows match."""

import datetime
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.data.formula.columns import Column, Kind, clean, parse_numerals, to_dates
from formulavalid.data.formula.scope import Expression, Scope
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array

# The rows at which a model is evaluated: an array for each variable's key.
type Points = dict[str, Array]
# Where on a variable, in the caller's terms: numbers, dates or ISO text, one or several.
type Positions = ArrayLike | datetime.date | datetime.timedelta | Sequence[datetime.date]
# Under the name `dose`, positions on `log(dose)` are doses.
type NamedPositions = Positions | Mapping[str, Positions]
NEW_LEVEL, NO_LEVEL = -1, -2
_LOGARITHM = re.compile(r"(?:np\.|numpy\.)?log(2|10)?\((.*)\)")
_ISO_DATE = re.compile(r"\d{4}(?:$|-?\d)")


def log_unit(code: str) -> float | None:
    """For a logarithm, the natural log of its base."""
    match = _LOGARITHM.fullmatch(code)
    if not match or re.match(r"[^(]*\)", match[2]):
        return None
    return math.log(float(match[1])) if match[1] else 1.0


@dataclass(frozen=True, eq=False)
class _Variable:
    expression: Expression
    label: str

    @property
    def codes(self) -> list[str]:
        return [self.expression.code]


@dataclass(frozen=True, eq=False)
class Number(_Variable):
    """A variable read as floats. Dates and durations count days.

    One that is the logarithm of a column has a `log_unit`. Its positions are logarithms in every
    call, and are `shown` to a reader as values of the column, which is its `name`.
    """

    kind: Kind
    log_unit: float | None = None

    @classmethod
    def learn(cls, code: str, scope: Scope) -> tuple[Number, Array]:
        expression, label = Expression(code), scope.label(code)
        column = scope.column(expression)
        kind = column.kind if column.kind in ("date", "duration") else "number"
        unit = log_unit(label) if re.fullmatch(r"[\w.]+\(\w+\)", label) else None
        return cls(expression, label, kind, unit), column.numbers(label, scope.index)

    @property
    def key(self) -> str:
        return self.label

    @property
    def name(self) -> str:
        return self.label[self.label.index("(") + 1 : -1] if self.log_unit else self.label

    def shown(self, positions: Any) -> Any:
        """From the caller's terms."""
        return (
            np.exp(self.log_unit * np.asarray(positions, float))[()] if self.log_unit else positions
        )

    @property
    def unit(self) -> str:
        """What a slope is measured per."""
        return f"unit of {self.label}" if self.kind == "number" else "day"

    def read(self, scope: Scope) -> Array:
        return self.convert(scope.column(self.expression), scope.index)

    def convert(self, column: Column, index: pd.Index) -> Array:
        if self.kind == "date" and column.kind == "label":
            texts = list(map(str, column.values.categories))
            with suppress(ValueError):
                if all(map(_ISO_DATE.match, texts)):
                    dates = np.array([*map(pd.Timestamp, texts), None], object)
                    column = clean(pd.Series(dates[column.values.codes], dtype=object), self.label)
        timed = "number" if column.kind in ("bool", "label") else column.kind
        if timed != self.kind and len(index):
            raise FormulaValidError(
                f"{self.label!r} holds {self.kind}s, so {listing(column.values, 3)} cannot be used."
            )
        return column.numbers(self.label, index)

    def from_user(self, values: Positions) -> Array:
        """Positions given in the caller's terms, as floats."""
        series = pd.Series(
            list(values)
            if pd.api.types.is_list_like(values) and isinstance(values, Iterable)
            else [values]
        )
        numbers = self.convert(clean(series, self.label), series.index)
        if np.isnan(numbers).any():
            raise FormulaValidError(f"A position on {self.label!r} is missing.")
        return numbers

    def to_user(self, values: Any) -> Any:
        """Floats in the caller's terms."""
        if self.kind == "duration":
            return to_dates(values) - to_dates(0.0)
        return to_dates(values) if self.kind == "date" else values


@dataclass(frozen=True, eq=False)
class Factor(_Variable):
    """A variable read as codes into `levels`. An `open_ended` one may meet new levels."""

    levels: pd.Index
    open_ended: bool = False

    @classmethod
    def learn(cls, code: str, scope: Scope, open_ended: bool = False) -> tuple[Factor, Array]:
        expression = Expression(code)
        labels = scope.column(expression).labels()
        factor = cls(expression, scope.label(code), labels.categories, open_ended)
        return factor, labels.codes.astype(np.int64)

    @property
    def key(self) -> str:
        return f"{'subjects' if self.open_ended else 'levels'} of {self.label}"

    def read(self, scope: Scope) -> Array:
        return self.convert(scope.column(self.expression))

    def convert(self, column: Column) -> Array:
        labels = column.labels()
        known = self.positions(labels.categories)
        if not self.open_ended and (known < 0).any():
            raise FormulaValidError(
                f"{self.label} has the level {listing(labels.categories[known < 0])}, which the "
                f"fit has not seen. Its levels are {listing(self.levels, 10)}."
            )
        return np.asarray(np.append(known, NO_LEVEL)[labels.codes])

    def positions(self, levels: Iterable[Hashable]) -> Array:
        """Each level's code, or NEW_LEVEL. The number 7 also names the level "7" or "07"."""
        asked = pd.Index(levels, dtype=object, tupleize_cols=False)
        exact = {level: code for code, level in enumerate(self.levels)}
        codes = np.fromiter((exact.get(level, NEW_LEVEL) for level in asked), np.int64)
        if codes.min(initial=0) >= 0:
            return codes
        by_text = {str(level): code for level, code in exact.items()}
        by_number: dict[float, list[int]] = {}
        for code, number in enumerate(parse_numerals(self.levels)):
            by_number.setdefault(number, []).append(code)
        written = self.levels.inferred_type == "string"
        for i, number in zip(
            np.flatnonzero(codes < 0), parse_numerals(asked[codes < 0]), strict=True
        ):
            # Between two texts, "1.10" is another name than "1.1".
            alike = (
                []
                if (written and isinstance(asked[i], str)) or abs(number) >= 2**53
                else by_number.get(number, [])
            )
            if len(alike) > 1:
                raise FormulaValidError(
                    f"The level {asked[i]} of {self.label} could be {listing(self.levels[alike])}. "
                    "Give it as text; in read_table, name the column in labels=."
                )
            codes[i] = alike[0] if alike else by_text.get(str(asked[i]), NEW_LEVEL)
        return codes
