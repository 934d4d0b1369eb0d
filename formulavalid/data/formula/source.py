"""One view of a pandas frame, a polars frame or a dict of arrays."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.errors import FormulaValidError, listing, suggestion

if TYPE_CHECKING:
    import polars as pl

from numpy.typing import ArrayLike

# A pandas or polars frame, or a dict of arrays.
type Data = pd.DataFrame | pl.DataFrame | pl.LazyFrame | Mapping[str, Any]
# An option with a value for each row: a column's name, or the values.
type RowValues = str | ArrayLike


def as_series(values: Any, name: str) -> pd.Series:
    """Any one-dimensional sequence as a Series."""
    if isinstance(values, pd.Series):
        return values
    if type(values).__module__.startswith("polars"):
        if not hasattr(values, "dtype"):
            raise FormulaValidError(
                f"{name!r} must be a Series, not a polars {type(values).__name__}."
            )
        if hasattr(values.dtype, "categories") and str(values.dtype).startswith("Enum"):
            return pd.Series(pd.Categorical(values.to_numpy(), values.dtype.categories.to_list()))
        if values.dtype.is_integer() and values.null_count():  # Floats would merge long ones.
            return pd.Series(values.to_list(), dtype=object)
        zone = getattr(values.dtype, "time_zone", None)
        series = pd.Series(values.to_numpy())
        return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    try:
        return pd.Series(values)
    except (ValueError, TypeError) as error:
        raise FormulaValidError(f"{name!r} must be one value per row ({error}).") from None


def _frame_from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {k: as_series(v, str(k)) for k, v in data.items() if not np.isscalar(v)}
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        sizes = listing(f"{name}: {len(column)}" for name, column in columns.items())
        raise FormulaValidError(f"The columns differ in length ({sizes}).")
    indexed = [value for value in data.values() if isinstance(value, pd.Series)]
    if any(not series.index.equals(indexed[0].index) for series in indexed):
        raise FormulaValidError("The Series have different indexes. Join them in one frame first.")
    index = indexed[0].index if indexed else pd.RangeIndex(max(lengths, default=1))
    filled = {k: columns[k].set_axis(index) if k in columns else v for k, v in data.items()}
    return pd.DataFrame(filled, index=index, copy=False)


class Source:
    """The caller's table, read column by column and never changed."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.Series):
            data = data.to_frame()
        elif isinstance(data, Mapping):
            data = _frame_from_mapping(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            data = pd.DataFrame(data)
        elif type(data).__module__.startswith("polars") and hasattr(data, "lazy"):
            data = data.lazy().collect()
        elif not isinstance(data, pd.DataFrame):
            raise FormulaValidError(
                "The data must be a pandas or polars DataFrame or a dict of arrays, "
                f"not {type(data).__name__}. To read a file, use read_table(path)."
            )
        self.data = data
        self.is_pandas = isinstance(data, pd.DataFrame)
        self.index = data.index if self.is_pandas else pd.RangeIndex(len(data))
        self.columns = [str(name) for name in list(data.columns)]
        self._keys = dict(zip(self.columns, data.columns, strict=True))
        self.repeated = {name for name, count in Counter(self.columns).items() if count > 1}
        levels = [name for name in self.index.names if isinstance(name, str)]
        self.names = [*self._keys, *(name for name in levels if name not in self._keys)]

    def column(self, name: str) -> pd.Series:
        if name in self.repeated:
            raise FormulaValidError(f"The data have more than one column named {name!r}.")
        if name in self._keys:
            return as_series(self.data[self._keys[name]], name)
        if name in self.names:
            return self.index.get_level_values(name).to_series()
        raise FormulaValidError(f"There is no column {name!r}. {suggestion(name, self.names)}")

    def resolve(self, option: str, value: RowValues) -> tuple[str, pd.Series]:
        """An option given as a column name or as an array: its label and values."""
        if isinstance(value, str):
            return value, self.column(value)
        series = as_series(value, option)
        if len(series) != len(self.index):
            raise FormulaValidError(
                f"{option} has {len(series):,} values, but the data have {len(self.index):,} rows."
            )
        if isinstance(value, pd.Series) and self.is_pandas and not value.index.equals(self.index):
            if value.index.is_unique and self.index.isin(value.index).all():
                return option, value.reindex(self.index)
            raise FormulaValidError(
                f"{option} has a different index from the data. To match by position, "
                "pass its .to_numpy()."
            )
        return option, series

    def to_pandas(self) -> pd.DataFrame:
        if self.is_pandas:
            return self.data
        return pd.DataFrame({name: self.column(name) for name in self.columns})
