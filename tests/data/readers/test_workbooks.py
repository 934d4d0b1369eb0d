"""Workbooks, whose layout can hide or spread their values."""

import zipfile

import openpyxl
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.style import Style, TableProperties
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

import formulavalid as fv

OLD = [["g", "x"], ["z", 9]]
# The cell "a" is merged down over the next row. The last row's group is truly missing.
NEW = [["g", "x"], ["a", 1], [None, 2], ["b", 3], [None, 4]]


def write_xlsx(path):
    book = openpyxl.Workbook()
    for sheet, rows in ((book.active, OLD), (book.create_sheet("new"), NEW)):
        for row in rows:
            sheet.append(row)
    book["new"].merge_cells("A2:A3")
    book.active.title, book.worksheets[0].sheet_state, book.active = "old", "hidden", 1
    book.save(path)


def write_xls(path):
    book = xlwt.Workbook()
    for name, rows in (("old", OLD), ("new", NEW)):
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        sheet.visibility = int(name == "old")
        for i, row in enumerate(rows):
            for j, value in enumerate(row):
                sheet.write(i, j, value)
    sheet.write_merge(1, 2, 0, 0, "a")
    book.save(path)


def write_ods(path):
    book, hidden = OpenDocumentSpreadsheet(), Style(name="hidden", family="table")
    hidden.addElement(TableProperties(display="false"))
    book.automaticstyles.addElement(hidden)
    for table, rows in ((Table(name="old", stylename=hidden), OLD), (Table(name="new"), NEW)):
        for values in rows:
            table.addElement(row := TableRow())
            for value in values:
                cell = CoveredTableCell() if values == NEW[2] else TableCell()
                if value is not None:
                    cell = TableCell(valuetype="string", numberrowsspanned=1 + (value == "a"))
                    cell.addElement(P(text=str(value)))
                row.addElement(cell)
        book.spreadsheet.addElement(table)
    book.save(path)


@pytest.mark.parametrize("write", [write_xlsx, write_xls, write_ods])
def test_hidden_sheets_and_merged_cells(tmp_path, write):
    write(path := tmp_path / write.__name__.replace("_", "."))
    table = fv.read_table(path, ["g", "x"])
    assert list(table["x"]) == [1, 2, 3, 4] and list(table["g"].fillna("")) == ["a", "a", "b", ""]
    assert list(fv.read_table(path, sheet="old")["x"]) == [9]


def with_formulas(path, stored):
    """y is twice x, with each formula's cell ending in `stored`."""
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, "=2*A2"], [2, "=2*A3"], [3, 6]):
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for row, (kind, value) in enumerate(stored, 2):
                start = f'<c r="B{row}"'.encode()
                if start in content:
                    before, rest = content.split(start)
                    cell = f' t="{kind}"><f>2*A{row}</f><v>{value}</v></c>'.encode()
                    content = before + start + cell + rest.split(b"</c>", 1)[1]
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("stored", [[], [("n", 0), ("n", 0)]])
def test_formulas_without_a_stored_value_are_refused(tmp_path, stored):
    path = with_formulas(tmp_path / "t.xlsx", stored)
    with pytest.raises(fv.FormulaValidError, match=r"'y' has formulas with no stored value.* 2, 3"):
        fv.read_table(path)
    assert list(fv.read_table(path, ["x"])["x"]) == [1, 2, 3]


def test_a_formula_may_give_an_empty_text(tmp_path):
    path = with_formulas(tmp_path / "t.xlsx", [("n", 2), ("str", "")])
    assert list(fv.read_table(path)["y"].fillna(-1)) == [2, -1, 6]


def test_a_mean_row_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x"], [1, 2.0], [2, 4.0], [3, 9.0], [], ["Mean", 5.0], ["SD", 3.6055]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(fv.FormulaValidWarning, match="line 6 .*line 7"):
        assert list(fv.read_table(tmp_path / "t.xlsx")["x"]) == [2, 4, 9]
