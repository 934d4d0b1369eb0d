"""`read_table`: a file as a frame whose columns have their natural types."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from formulavalid.data.readers.files import Location, load
from formulavalid.data.readers.header import column_names
from formulavalid.data.readers.sheet import ReadOptions, Sheet, without_blank_rows
from formulavalid.data.readers.values import convert
from formulavalid.errors import FormulaValidError, one_of, suggestion, warn
from formulavalid.numerics.progress import waiting


def _without_repeated_header(sheet: Sheet) -> pd.DataFrame:
    """Files that were joined have their header again among the rows."""
    cells = sheet.cells
    if len(sheet.names) < 2 or any(dtype.kind != "O" for dtype in cells.dtypes):
        return cells
    return cells[(cells.iloc[:, -2:].to_numpy(object) != sheet.header[-2:]).any(axis=1)]


def _looks_like_serial_dates(column: pd.Series, name: str) -> bool:
    """Spreadsheets count days from 1900, and these run from 1954 to 2064."""
    named = re.search(r"date|day|time", name, re.IGNORECASE) and column.dtype.kind in "if"
    return bool(named) and column.min() >= 20_000 and column.max() <= 60_000


def _typed(sheet: Sheet, options: ReadOptions) -> pd.DataFrame:
    cells = _without_repeated_header(sheet)
    columns = {}
    for j, name in enumerate(sheet.names):
        columns[j] = cells.iloc[:, j]
        try:
            if columns[j].dtype.kind == "O" and options.needs(name):
                columns[j] = convert(columns[j], name, sheet, options)
        except FormulaValidError:
            if name in options.wanted or not options.wanted:
                raise
    frame = without_blank_rows(pd.DataFrame(columns, copy=False)).reset_index(drop=True)
    if frame.empty:
        raise FormulaValidError("The file has a header, but no rows of data.")
    for j, name in enumerate(sheet.names):
        if not options.needs(name):
            continue
        column = frame[j]
        if column.dtype.kind == "f" and np.all(
            (np.abs(column) < 2**53) & (column.round() == column)
        ):
            frame[j] = column.astype(np.int64)
        if _looks_like_serial_dates(column, name):
            warn(f"{name!r} seems to hold a spreadsheet's day numbers. They are read as numbers.")
    return frame.infer_objects().set_axis(sheet.names, axis=1)


@waiting("reading")
def read_columns(location: Location, options: ReadOptions) -> pd.DataFrame:
    """Every column of the file, though only those that `options` needs may have their types."""
    one_of("decimal", options.decimal, (None, ".", ","))
    one_of("summary_rows", options.summary_rows, (None, "drop", "keep"))
    loaded = load(location, options)
    if isinstance(loaded, Sheet):
        frame = _typed(loaded, options)
    else:
        frame = loaded.reset_index(drop=not any(loaded.index.names))
        frame = frame.set_axis(column_names(frame.columns, options.wanted), axis=1)
    if options.na_values:
        frame = frame.mask(frame.isin(options.missing_codes))
    if isinstance(location, str | os.PathLike) and location != "-":
        frame.attrs["path"] = str(Path(location).expanduser().resolve())
    return frame


def _texts(given: Sequence[object] | None) -> list[str]:
    if isinstance(given, str | int | float):
        return [str(given)]
    return [] if given is None else list(map(str, given))


def read_table(
    path: Location,
    columns: Sequence[str] | None = None,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    na_values: Sequence[str | float] = (),
    labels: Sequence[str] = (),
    summary_rows: str | None = None,
) -> pd.DataFrame:
    """Read a table as people save it, refusing to guess where it is ambiguous.

    Parameters
    ----------
    path : path or file
        Text; a workbook, JSON, Parquet, Feather, Stata, SAS or SPSS file, by suffix; any of these
        compressed; or "-" for standard input.
    columns : list of str, optional
        The columns to return. They help to find the header, and match it in any letter case.
    sep, decimal, encoding : str, optional
        The field separator, decimal mark and text encoding, where the file does not settle them.
    dayfirst : bool, optional
        Whether 03/04/2020 is 3 April.
    sheet : str or int, optional
        The workbook's sheet, which may be a hidden one.
    na_values : list
        Further marks for a missing value. In a statistical file, codes or their labels.
    labels : list of str
        Columns of identifiers, in which 1.10 must not become 1.1.
    summary_rows : {"drop", "keep"}, optional
        What to do with rows such as "Total" or "Mean". By default the clear ones are left out
        with a warning, and a doubtful one is an error.

    Returns
    -------
    DataFrame
    """
    wanted = _texts(columns)
    options = ReadOptions(
        wanted=wanted,
        every_column=not wanted,
        sep=sep,
        decimal=decimal,
        dayfirst=dayfirst,
        encoding=encoding,
        sheet=sheet,
        na_values=_texts(na_values),
        labels=_texts(labels),
        summary_rows=summary_rows,
    )
    frame = read_columns(path, options)
    for name in [*wanted, *options.labels]:
        if name not in frame:
            raise FormulaValidError(f"There is no column {name!r}. {suggestion(name, frame)}")
    return frame[wanted] if wanted else frame
