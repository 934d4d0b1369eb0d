"""Reading a table from a file."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from formulavalid.errors import FormulaValidError, one_of, suggestion
from formulavalid.tables.binary import READERS, read_binary
from formulavalid.tables.delimited import Sheet, read_delimited
from formulavalid.tables.header import column_names
from formulavalid.tables.options import ReadOptions
from formulavalid.tables.values import convert

__all__ = ["ReadOptions", "read_columns", "read_table"]

Location = str | os.PathLike[str] | IO[Any]


def _load(location: Location, wanted: Sequence[str], options: ReadOptions) -> Sheet | pd.DataFrame:
    if location == "-":
        location = getattr(sys.stdin, "buffer", sys.stdin)
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "read"):
            raise FormulaValidError(
                f"The path must be a string or an open file, not {type(location).__name__}."
            )
        content = location.read()
        if isinstance(content, str):
            content, options = content.encode(), replace(options, encoding="utf_8")
        return read_delimited(content, wanted, options)
    path = Path(location).expanduser()
    try:
        with path.open("rb") as file:
            if path.suffix.lower() in READERS:
                return read_binary(path, wanted, options)
            return read_delimited(file.read(), wanted, options)
    except OSError as error:
        raise FormulaValidError(f"{str(location)!r} cannot be read: {error.strerror}.") from None


def _from_sheet(sheet: Sheet, wanted: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    names, cells = column_names(sheet.header, wanted), sheet.cells
    # A header is repeated where files were joined.
    if all(dtype.kind == "O" for dtype in cells.dtypes) and len(names) > 1:
        cells = cells[(cells.iloc[:, :2] != sheet.header[:2]).any(axis=1)]
    columns = {}
    for i, name in enumerate(names):
        columns[i] = cells.iloc[:, i]
        try:
            if columns[i].dtype.kind == "O":
                columns[i] = convert(
                    columns[i], name, replace(options, sep=sheet.sep), sheet.decimal
                )
        except FormulaValidError:
            if name in wanted or not wanted:
                raise
    frame = pd.DataFrame(columns).dropna(how="all").reset_index(drop=True)
    if frame.empty:
        raise FormulaValidError("The file has a header, but no rows of data.")
    for i, dtype in enumerate(frame.dtypes):
        # Empty rows must not turn whole numbers into floats.
        if dtype.kind == "f" and np.all(np.abs(frame[i]) < 2**53) and np.all(frame[i] % 1 == 0):
            frame[i] = frame[i].astype(np.int64)
    return frame.infer_objects().set_axis(names, axis=1)


def read_columns(location: Location, wanted: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    """Every column. `wanted` finds the header and spells the names, and need not all be there."""
    one_of("decimal", options.decimal, (None, ".", ","))
    loaded = _load(location, wanted, options)
    if isinstance(loaded, Sheet):
        frame = _from_sheet(loaded, wanted, options)
    else:
        frame = loaded.reset_index(drop=not any(loaded.index.names))
        frame = frame.set_axis(column_names(frame.columns, wanted), axis=1)
    if marks := list(
        pd.to_numeric(pd.Series(options.na_values, dtype=object), errors="coerce").dropna()
    ):
        frame = frame.mask(frame.isin(marks))
    if isinstance(location, str | os.PathLike) and location != "-":
        frame.attrs["path"] = str(Path(location).expanduser().resolve())
    return frame


def read_table(
    path: Location,
    columns: Sequence[str] | None = None,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    na_values: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a table as people save it, refusing to guess where it is ambiguous.

    Parameters
    ----------
    path : path or file
        CSV or TSV; Excel, Parquet, Stata, SAS or SPSS, by suffix; or "-" for standard input.
    columns : list of str, optional
        The columns to return. They help to find the header, and match it in any letter case.
    sep, decimal, encoding : str, optional
        The field separator, decimal mark and text encoding, where the file does not settle them.
    dayfirst : bool, optional
        Whether 03/04/2020 is 3 April.
    sheet : str or int, optional
        The Excel sheet.
    na_values : list of str
        Further marks for a missing value.

    Returns
    -------
    DataFrame
    """
    wanted = [columns] if isinstance(columns, str) else [] if columns is None else list(columns)
    marks = [na_values] if isinstance(na_values, str) else list(map(str, na_values))
    frame = read_columns(path, wanted, ReadOptions(sep, decimal, dayfirst, encoding, sheet, marks))
    for name in wanted:
        if name not in frame:
            raise FormulaValidError(f"There is no column {name!r}. {suggestion(name, frame)}")
    return frame[wanted] if wanted else frame
