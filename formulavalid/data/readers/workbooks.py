"""Excel and OpenDocument workbooks: pandas reads the cells, and its engines tell the layout."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd
lazy import openpyxl
lazy from odf.style import TableProperties
lazy from odf.table import Table, TableRow
lazy from python_calamine import SheetVisibleEnum

from formulavalid.data.readers.header import SEARCHED_ROWS, check_header, column_names, find_header
from formulavalid.data.readers.numbers import proven_decimal
from formulavalid.data.readers.sheet import ReadOptions, Sheet
from formulavalid.data.readers.summaries import observations
from formulavalid.errors import FormulaValidError, listing, suggestion


class _Layout(NamedTuple):
    """What a sheet's values do not show. Rows count from 1, and columns from 0.

    `merged` holds the column, first row and last row of each merged cell, and `formulas` the
    column and row of each formula whose result is not stored as text.
    """

    merged: list[tuple[int, int, int]]
    formulas: list[tuple[int, int]]


class _Xlsx:
    def __init__(self, content: bytes, book: pd.ExcelFile) -> None:
        self.content, self.book = content, book.book

    def hidden(self) -> list[str]:
        return [sheet.title for sheet in self.book.worksheets if sheet.sheet_state != "visible"]

    def layout(self, name: str) -> _Layout:
        sheet = openpyxl.load_workbook(io.BytesIO(self.content))[name]
        merged = [(r.min_col - 1, r.min_row, r.max_row) for r in sheet.merged_cells.ranges]
        formulas = {(c.column - 1, c.row) for row in sheet for c in row if c.data_type == "f"}
        for number, row in enumerate(self.book[name].iter_rows() if formulas else (), 1):
            # A formula that gives "" has a stored value, though it reads as an empty cell.
            formulas -= {(j, number) for j, cell in enumerate(row) if cell.data_type != "n"}
        return _Layout(merged, sorted(formulas))


class _Xls(_Xlsx):
    def hidden(self) -> list[str]:
        return [
            own.name for own in self.book.sheets_metadata if own.visible != SheetVisibleEnum.Visible
        ]

    def layout(self, name: str) -> _Layout:
        ranges = self.book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges
        return _Layout([(column, top + 1, bottom + 1) for (top, column), (bottom, _) in ranges], [])


class _Ods(_Xlsx):
    def hidden(self) -> list[str]:
        styles = [
            own.parentNode.getAttribute("name")
            for own in self.book.getElementsByType(TableProperties)
            if own.getAttribute("display") == "false"
        ]
        tables = self.book.getElementsByType(Table)
        return [t.getAttribute("name") for t in tables if t.getAttribute("stylename") in styles]

    def layout(self, name: str) -> _Layout:
        (table,) = (t for t in self.book.getElementsByType(Table) if t.getAttribute("name") == name)
        layout, number = _Layout([], []), 1
        for row in table.getElementsByType(TableRow):
            column = 0
            for cell in (node for node in row.childNodes if hasattr(node, "attributes")):
                given = {key: value for (_, key), value in cell.attributes.items()}
                repeats = int(given.get("number-columns-repeated", 1))
                if (rows := int(given.get("number-rows-spanned", 1))) > 1:
                    layout.merged.append((column, number, number + rows - 1))
                if "formula" in given and "value-type" not in given and not cell.childNodes:
                    layout.formulas.append((column, number))
                column += repeats
            number += int(row.getAttribute("numberrowsrepeated") or 1)
        return layout


_ENGINES = {"openpyxl": _Xlsx, "calamine": _Xls, "odf": _Ods}
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def _candidates(names: list[str], hidden: list[str], sheet: str | int | None) -> list[str]:
    if sheet is None:
        return [name for name in names if name not in hidden]
    if chosen := [name for i, name in enumerate(names) if sheet in (name, i)]:
        return chosen
    raise FormulaValidError(f"There is no sheet {sheet!r}. {suggestion(str(sheet), names)}")


def _uncomputed(cells: pd.DataFrame, layout: _Layout, column: int) -> Iterator[int]:
    """Programs that write workbooks store nothing for a formula's result, or zero for them all."""
    stored = cells[column].reindex([row for j, row in layout.formulas if j == column])
    stored = stored[stored.index >= cells.index[0]]
    all_zero = len(stored) > 1 and (stored == 0).all()
    yield from stored.index if all_zero else stored.index[stored.isna()]


def _completed(
    cells: pd.DataFrame, names: dict[int, str], layout: _Layout, options: ReadOptions
) -> pd.DataFrame:
    """With a merged cell's value on each of its rows."""
    for column, name in names.items():
        if options.needs(name) and (rows := list(_uncomputed(cells, layout, column))):
            raise FormulaValidError(
                f"{name!r} has formulas with no stored value, in row {listing(rows)}. Open the "
                "workbook in a spreadsheet program, recalculate it, and save it."
            )
    observed = cells.notna().any(axis=1)
    for column, top, bottom in layout.merged:
        if column in names and top in cells.index:
            rows = cells.loc[top:bottom].index
            cells.loc[rows[observed[rows]], column] = cells.at[top, column]
    return cells


def read_workbook(content: bytes, options: ReadOptions) -> Sheet:
    """The sheet that is named, or else the only visible one that holds the wanted columns."""
    # For .xls, pandas would choose an engine that it has deprecated.
    reader = "calamine" if content.startswith(_XLS_SIGNATURE) else None
    with pd.ExcelFile(io.BytesIO(content), engine=reader) as book:
        if book.engine not in _ENGINES:
            raise FormulaValidError("Binary workbooks (.xlsb) are not read. Save it as .xlsx.")
        engine = _ENGINES[book.engine](content, book)
        read = partial(
            pd.read_excel, book, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
        heads = {
            name: read(name, nrows=SEARCHED_ROWS).fillna("").astype(str).to_numpy().tolist()
            for name in _candidates(book.sheet_names, engine.hidden(), options.sheet)
        }
        found = {name: find_header(head, options.wanted) for name, head in heads.items()}
        best = max(found, key=lambda name: found[name][:3])
        header = heads[best][found[best].row] if heads[best] else []
        check_header(found[best], header)
        if len(rivals := [name for name in found if found[name][:2] == found[best][:2]]) > 1:
            raise FormulaValidError(
                f"The table could be on sheet {' or '.join(map(repr, rivals))}. Choose with "
                "sheet= (--sheet)."
            )
        cells = read(best).iloc[found[best].row + 1 :].copy()
        cells.index += 1
        titles = {j: header[j] if j < len(header) else "" for j in cells}
        titles = {j: text for j, text in titles.items() if text.strip() or cells[j].notna().any()}
        names = dict(zip(titles, column_names(titles.values(), options.wanted), strict=True))
        needed = cells[[j for j, name in names.items() if options.needs(name)]]
        # The layout costs a second reading, and matters only to cells that seem empty or zero.
        if len(cells) and (needed.isna() | (needed == 0)).any(axis=None):
            cells = _completed(cells, names, engine.layout(best), options)
    texts = (cell for cell in cells.head(SEARCHED_ROWS).to_numpy().ravel() if isinstance(cell, str))
    sheet = Sheet(
        list(titles.values()),
        list(names.values()),
        cells[list(names)].dropna(how="all"),
        proven_decimal(texts),
    )
    return replace(sheet, cells=observations(sheet, options))
