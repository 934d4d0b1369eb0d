"""Text tables, as spreadsheets and R save them."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import chardet
import pandas as pd

from formulavalid.data.readers.header import (
    SEARCHED_ROWS,
    Header,
    check_header,
    column_names,
    commonest,
    find_header,
)
from formulavalid.data.readers.numbers import proven_decimal
from formulavalid.data.readers.sheet import ReadOptions, Sheet, without_blank_rows
from formulavalid.data.readers.summaries import observations
from formulavalid.errors import FormulaValidError

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp1250"]
_SEPARATORS = "\t;,| "
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "\\s+": " "}
_HEAD = 1 << 21
_LONG, _NEGATIVE = re.compile(r"-?\d+\.\d{6,}"), re.compile(r"-\d+\.\d*[1-9]\d*")
_MOST_CODES = 10


def _likely_encodings(content: bytes) -> list[str]:
    """chardet's best guess, and any other with half its confidence."""
    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    )
    likely = (own for own in guesses if 2 * own["confidence"] >= guesses[0]["confidence"])
    return [own["encoding"] or "utf-8" for own in likely]


def decode(content: bytes, encoding: str | None) -> str:
    names = [encoding] if encoding else _likely_encodings(content)
    try:
        texts = {content.decode(name) for name in names}
    except LookupError, UnicodeError:
        texts = {"\0"}
    if len(texts) > 1:
        raise FormulaValidError(
            f"The file's letters are ambiguous: it may be in {' or '.join(sorted(names))}. Name "
            "it with encoding= (--encoding); Western European files are in Windows-1252."
        )
    if "\0" in (text := texts.pop()):
        raise FormulaValidError(
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or a Windows code page'}. If it "
            "is in another format, or compressed, give it that suffix; else name its encoding "
            "with encoding= (--encoding)."
        )
    lines = io.IncrementalNewlineDecoder(None, translate=True)
    return lines.decode(text.lstrip("\ufeff").rstrip("\x1a"), final=True)


def _records(text: str, sep: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it ends."""
    lines = io.StringIO(text)
    reader = csv.reader(
        map(str.strip, lines) if sep == " " else lines, delimiter=sep, skipinitialspace=True
    )
    try:
        for record in reader:
            yield reader.line_num, record
    except csv.Error:  # A field past the module's limit: a quote was left open.
        return


def _check_widths(text: str, sep: str, lines: pd.Index, width: int) -> None:
    """A row with a field too many or too few would shift its values into other columns."""
    for number, (line, record) in enumerate(_records(text, sep), 1):
        wrong = len(record) < width or "".join(record[width:]).strip()
        if wrong and "".join(record).strip() and number in lines:
            advice = (
                "decimal commas or text with the separator in it need quotes"
                if len(record) > width
                else "a missing value needs an empty field, or NA"
            )
            raise FormulaValidError(
                f"Line {line:,} has {len(record)} fields, but the header has {width}: {advice}."
            )


def _has_row_names(header: list[str], sample: list[list[str]], sep: str, body: str) -> bool:
    """R's write.table gives the row names no header. Unquoted decimal commas would look alike."""
    if commonest(map(len, sample)) != len(header) + 1 or not any(row[-1] for row in sample):
        return False
    distinct = len({row[0] for row in sample}) == len(sample)
    return distinct and (body.startswith('"') or (sep != "," and len(header) > 1))


def _merit(
    sep: str, header: Header, head: list[tuple[int, list[str]]], text: str
) -> tuple[int, ...]:
    """How well `sep` explains the file. Any title has spaces, and a lone column decimal commas."""
    lone = bool(head) and len(head[header.row][1]) == 1 and not text.startswith('"')
    widths = [len(row) for _, row in head[header.row + 1 :] if row]
    ragged = not header.regular or widths.count(commonest(widths)) < 0.9 * len(widths)
    return (-1,) if (sep == " " and ragged) or (sep in " ," and lone) else header[:3]


def _decimal(sample: list[list[str]], sep: str) -> str | None:
    cells = [cell for row in sample for cell in row]
    plain = sep == "," and not any(re.fullmatch(r"[\d,]+,\d+", cell) for cell in cells)
    return proven_decimal(cells) or ("." if plain else None)


def _is_measured(cells: Sequence[str]) -> bool:
    """No identifier has so many decimals, and no set of codes so many negative fractions. So pandas
    may parse the column without keeping its text."""
    negatives = set(filter(_NEGATIVE.fullmatch, cells))
    return len(negatives) > _MOST_CODES or any(map(_LONG.fullmatch, cells))


def read_delimited(content: bytes, options: ReadOptions) -> Sheet:
    text = decode(content, options.encoding)
    given = options.sep and _SEPARATOR_NAMES.get(options.sep, options.sep)
    if given and len(given) != 1:
        raise FormulaValidError(f"sep must be one character, not {options.sep!r}.")
    heads = {
        sep: list(islice(_records(text[:_HEAD], sep), SEARCHED_ROWS))
        for sep in given or _SEPARATORS
    }
    found = {
        sep: find_header([record for _, record in head], options.wanted)
        for sep, head in heads.items()
    }
    sep = max(found, key=lambda own: _merit(own, found[own], heads[own], text))
    line, header = heads[sep][found[sep].row] if heads[sep] else (0, [])
    check_header(found[sep], header)
    sample = [row for _, row in heads[sep][found[sep].row + 1 :] if "".join(row).strip()]
    body = text.split("\n", line)[-1] if text.count("\n", 0, _HEAD) >= line else ""
    if _has_row_names(header, sample, sep, body):
        header = ["", *header]
    widest = max(map(len, [header, *sample]))
    while not header[-1].strip() and not any("".join(r[len(header) - 1 :]).strip() for r in sample):
        header = header[:-1]
    names, decimal = column_names(header, options.wanted), options.decimal or _decimal(sample, sep)
    measured = {
        j
        for j, own in enumerate(zip_longest(*sample, fillvalue=""))
        if not options.labels and _is_measured(own)
    }
    textual = [
        j
        for j, name in enumerate(names)
        if decimal != "." or (options.needs(name) and j not in measured)
    ]
    first = found[sep].row + 2
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=r"\s+" if sep == " " else sep,
                header=None,
                names=range(widest),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                dtype=dict.fromkeys(textual, object),
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_widths(text, sep, pd.RangeIndex(first, len(text)), len(names))
        raise FormulaValidError(
            f"The file cannot be read; look for a quote left open. {error}"
        ) from None
    count = len(cells)
    cells.index += first
    cells = observations(Sheet(header, names, without_blank_rows(cells), decimal, sep), options)
    if widest > len(names) or cells[len(names) - 1].isna().any():
        unquoted = '"' not in body and sep != " " and widest == len(names)
        if not (unquoted and body.count(sep) == (widest - 1) * count):
            _check_widths(text, sep, cells.index, len(names))
    return Sheet(header, names, cells.iloc[:, : len(names)], decimal, sep)
