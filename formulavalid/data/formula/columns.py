"""Every dtype reduced to five: numbers, True/False, labels, dates and durations."""

import datetime
import decimal
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array

Kind = Literal["number", "bool", "label", "date", "duration"]
DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "us")
_NUMBER_TYPES = (numbers.Real, decimal.Decimal)


@dataclass(frozen=True)
class Column:
    """Clean values: float for numbers and bools, Categorical for labels, NumPy's time types.

    `whole` says that the numbers were stored as integers. `written_numbers` says that these
    labels are mostly numbers written as text, which must not become a factor unasked.
    """

    values: Any
    kind: Kind
    whole: bool = False
    written_numbers: bool = False

    @property
    def missing(self) -> Array:
        return np.asarray(pd.isna(self.values))

    @property
    def is_numerals(self) -> bool:
        """Whether these are numbers written as text, every one of them."""
        return self.written_numbers and not np.isnan(parse_numerals(self.values.categories)).any()

    def take(self, rows: Array | None) -> Column:
        """A copy of the rows in the mask, or of all."""
        values = self.values.copy() if rows is None else self.values[rows]
        return Column(values, self.kind, self.whole, self.written_numbers)

    def to_series(self, index: pd.Index) -> pd.Series:
        return pd.Series(
            self.values.astype(bool) if self.kind == "bool" else self.values, index, copy=False
        )

    def labels(self) -> pd.Categorical:
        """The values as labels, without unused levels."""
        if self.kind == "label":
            used = np.bincount(self.values.codes + 1, minlength=len(self.values.categories) + 1)[1:]
            return self.values if used.all() else self.values.remove_unused_categories()
        codes, levels = pd.factorize(self.values, sort=True)
        if self.kind == "bool" or (self.whole and np.all(levels % 1 == 0)):
            levels = levels.astype(bool if self.kind == "bool" else np.int64)
        return pd.Categorical.from_codes(codes, levels, validate=False)

    def numbers(self, name: str, index: pd.Index) -> Array:
        """The values as finite floats or NaN; times count days."""
        if self.kind in ("date", "duration"):
            return np.asarray((self.values - _EPOCH if self.kind == "date" else self.values) / DAY)
        values = self.values
        if self.kind == "label":
            parsed = parse_numerals(values.categories)
            texts = np.append(np.isnan(parsed), False)[values.codes]
            if texts.any():
                raise FormulaValidError(
                    f"{name!r} must hold numbers, but has {listing(pd.unique(values[texts]))} in "
                    f"{name_rows(index, texts)}. Replace these with numbers or missing values "
                    "(--na), "
                    f"convert dates with pandas.to_datetime, or write C({name}) for a factor."
                )
            values = np.append(parsed, np.nan)[values.codes]
        values = np.asarray(values, float)
        if (infinite := np.isinf(values)).any():
            raise FormulaValidError(
                f"{name!r} is infinite in {name_rows(index, infinite)}. Correct those rows or "
                "leave them out."
            )
        return values


def name_rows(index: pd.Index, mask: Array) -> str:
    """'rows 3, 8' for a message."""
    count = int(mask.sum())
    rows = listing(index[np.flatnonzero(mask)[:6]])
    return f"row {rows}" if count == 1 else f"{count:,} rows ({rows})"


def to_dates(days: Array | float) -> Array:
    """Days since 1970 as dates, to the microsecond."""
    dates: Array = _EPOCH + np.round(np.asarray(days) * 86_400e6).astype("timedelta64[us]")
    return dates


def parse_numerals(levels: pd.Index) -> Array:
    """Each level as the number that it spells, or NaN."""
    texts = np.asarray(levels.astype(str), object)
    return np.array(pd.to_numeric(texts, errors="coerce"), float)


def _from_objects(series: pd.Series, name: str) -> Column:
    try:
        codes, found = pd.factorize(series)
    except TypeError, NotImplementedError:
        raise FormulaValidError(f"{name!r} holds lists or other compound values.") from None
    levels = pd.Index(np.asarray(found, object), dtype=object, tupleize_cols=False)
    kinds = set(map(type, levels))

    def all_are(*expected: type) -> bool:
        return all(issubclass(kind, expected) for kind in kinds)

    if kinds and all_are(bool, np.bool_):
        return Column(np.append(levels.astype(float), np.nan)[codes], "bool")
    if all_are(*_NUMBER_TYPES):
        whole = all_are(numbers.Integral)
        if not whole or all(abs(level) <= 2**53 for level in levels):
            return Column(np.append(levels.astype(float), np.nan)[codes], "number", whole)
    if all_are(datetime.date, np.datetime64):
        if any(getattr(level, "tzinfo", None) for level in levels):
            return clean(pd.to_datetime(series, utc=True), name)
        return Column(np.array([*levels, None], "datetime64[us]")[codes], "date")
    if all_are(datetime.timedelta, np.timedelta64):
        return clean(pd.to_timedelta(series), name)
    texts = levels.astype(str).str.strip()
    recoded, levels = pd.factorize(texts.where(texts != ""), sort=True)
    labels = pd.Categorical.from_codes(np.append(recoded, -1)[codes], levels, validate=False)
    counts = np.bincount(labels.codes + 1, minlength=len(levels) + 1)[1:]
    parses = ~np.isnan(parse_numerals(levels))
    mostly = 2 * counts[parses].sum() >= counts.sum() or 2 * parses.sum() > len(levels)
    return Column(labels, "label", written_numbers=bool(mostly and parses.any()))


def clean(series: pd.Series, name: str) -> Column:
    """Read a Series of any dtype. The result may share its memory."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        # Many numbers and a few words are measurements, as where Stata labels one code.
        parses = ~np.isnan(parse_numerals(dtype.categories))
        return Column(
            series.array, "label", written_numbers=bool(0 < 8 * np.sum(~parses) <= parses.sum())
        )
    if isinstance(dtype, pd.SparseDtype):
        return clean(series.sparse.to_dense(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return clean(series.dt.to_timestamp(), name)
    if types.is_complex_dtype(dtype):
        raise FormulaValidError(f"{name!r} holds complex numbers.")
    if dtype.kind == "M":
        if isinstance(dtype, pd.ArrowDtype):
            return _from_objects(series.astype(object), name)
        if series.dt.tz is not None:
            series = series.dt.tz_convert(None)
        return Column(series.to_numpy("datetime64[us]"), "date")
    if dtype.kind == "m":
        return Column(series.astype("timedelta64[us]").to_numpy(), "duration")
    if dtype.kind not in "biuf":
        return _from_objects(series, name)
    plain = isinstance(dtype, np.dtype)
    values = np.asarray(series, float) if plain else series.to_numpy(float, na_value=np.nan)
    whole = dtype.kind in "iu"
    if whole and np.any(np.abs(values) > 2**53):  # Identifiers that floats would merge.
        return Column(pd.Categorical(series), "label", written_numbers=True)
    return Column(values, "bool" if dtype.kind == "b" else "number", whole)
