"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import chardet
import pandas as pd

from formulavalid.errors import FormulaValidError
from formulavalid.tables.header import SEARCHED_ROWS, filled_cells, find_header, without_footer
from formulavalid.tables.options import ReadOptions
from formulavalid.tables.values import MISSING, decimal_evidence

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp1250"]
_SEPARATORS = "\t;,|"
_HEAD = 1 << 21


@dataclass(frozen=True)
class Sheet:
    """A table's header and cells. `decimal` is the mark that the file as a whole uses, if known."""

    header: list[str]
    cells: pd.DataFrame
    decimal: str | None = None
    sep: str | None = None


def decode(content: bytes, encoding: str | None) -> str:
    words = content.translate(None, b"0123456789,;.\t\r\n")  # Numbers would drown the evidence.
    name = (
        encoding
        or chardet.detect(words, max_bytes=len(words) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        text = content.decode(name or "no known encoding")
    except (LookupError, UnicodeError):
        text = "\0"
    if "\0" in text:
        raise FormulaValidError(
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or a Windows code page'}. "
            "Name its encoding with encoding= (--encoding), or give it its format's suffix."
        )
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _records(text: str, sep: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it ends."""
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True)
    try:
        for record in reader:
            yield reader.line_num, record
    except csv.Error:  # A field past the module's limit: a quote was left open.
        return


def _check_widths(text: str, sep: str, first: int, rows: int, width: int) -> None:
    """A row with a field too many or too few would shift its values into other columns."""
    records = (
        (line, record)
        for line, record in _records(text, sep)
        if line > first and "".join(record).strip()
    )
    for line, record in islice(records, rows):
        if len(record) < width or "".join(record[width:]).strip():
            advice = (
                "decimal commas or text with the separator in it need quotes"
                if len(record) > width
                else "a missing value needs an empty field"
            )
            raise FormulaValidError(
                f"Line {line:,} has {len(record)} fields, but the header has {width}: {advice}."
            )


def read_delimited(content: bytes, wanted: Sequence[str], options: ReadOptions) -> Sheet:
    text = decode(content, options.encoding)
    given = options.sep and {"\\t": "\t", "tab": "\t"}.get(options.sep, options.sep)
    if given and len(given) != 1:
        raise FormulaValidError(f"sep must be one character, not {options.sep!r}.")
    heads = {
        sep: list(islice(_records(text[:_HEAD], sep), SEARCHED_ROWS))
        for sep in given or _SEPARATORS
    }
    found = {
        sep: find_header([record for _, record in head], wanted) for sep, head in heads.items()
    }
    sep = max(found, key=lambda own: found[own][0])
    if not found[sep][0]:
        raise FormulaValidError("The file is empty.")
    (line, header) = heads[sep][found[sep][1]]
    sample = [record for _, record in heads[sep][found[sep][1] + 1 :]]
    marks = decimal_evidence(
        {cell for record in sample for cell in record if "," in cell or "." in cell}
    )
    decimal = options.decimal or (marks.pop() if len(marks) == 1 else None)
    decimal = decimal or (
        "."
        if sep == ","
        and not any(re.fullmatch(r"[\d,]+,\d+", cell) for row in sample for cell in row)
        else None
    )
    width = len(header)
    while not header[width - 1].strip() and not any(
        "".join(row[width - 1 :]).strip() for row in sample
    ):
        width -= 1
    body = text.split("\n", line)[-1] if text.count("\n", 0, _HEAD) >= line else ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                io.StringIO(body),
                sep=sep,
                header=None,
                names=range(max(map(len, [header, *sample]))),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[
                    *(mark for mark in MISSING if mark not in ("NA", "null")),
                    *options.na_values,
                ],
                # pandas may parse numbers itself only where the decimal mark is certain.
                dtype=None if decimal and decimal != sep else object,
                decimal=decimal if decimal and decimal != sep else ".",
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_widths(text, sep, line, len(text), width)
        raise FormulaValidError(
            f"The file cannot be read; look for a quote left open. {error}"
        ) from None
    cells = without_footer(cells)
    if cells.iloc[:, width - 1].isna().any() or filled_cells(cells.iloc[:, width:]).any(axis=None):
        regular = (
            '"' not in body
            and body.count(sep) == (width - 1) * len(cells)
            and cells.shape[1] == width
        )
        if not regular:
            _check_widths(text, sep, line, int(cells.notna().any(axis=1).sum()), width)
    return Sheet(header[:width], cells.iloc[:, :width], decimal, sep)
