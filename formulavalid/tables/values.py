"""Cells of text as numbers, dates, True/False or labels."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulavalid.errors import FormulaValidError
from formulavalid.tables.options import ReadOptions

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", ".")
_ALWAYS_MISSING = {mark.casefold() for mark in MISSING} | {
    "n.a.",
    "<na>",
    "nat",
    "?",
    "missing",
    "#nv",
    "#н/д",
    "\\n",
}
# Among labels these may be real values, as "-" is beside "+".
_MISSING_NUMBER = {
    "-",
    "--",
    "–",
    "—",
    "none",
    "nil",
    "..",
    "...",
    "#div/0!",
    "#value!",
    "#num!",
    "#null!",
    "#ref!",
}
_TRUTH = {
    "true": True,
    "false": False,
    "wahr": True,
    "falsch": False,
    "истина": True,
    "ложь": False,
}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"
    )
    for mark, other in (".,", ",.")
}
_PLAIN_SIGNS = str.maketrans("−–０１２３４５６７８９．，－＋", "--0123456789.,-+")
_NEGATIVE = re.compile(r"^(?:\(([\d., ]+)\)|([\d., ]+)-)$")
_TIME = r"(?:[ T]+\d{1,2}:\d\d\S*(?: ?[AaPp][Mm]| UTC)?)?"
_NUMERIC_DATE = re.compile(rf"(\d{{1,2}})([-/.]) ?(\d{{1,2}})\2 ?(?:\d{{4}}|\d\d){_TIME}")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d{{4}}-(?:0[1-9]|1[0-2])"
    rf"|\d\d?(?:st|nd|rd|th)?[-/ .]*{_MONTH}[-/ ,]*(?:\d{{4}}|\d\d)"
    rf"|(?:[A-Z][a-z]+,? )?{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}}){_TIME}"
)


def _tidy(text: str) -> str:
    """With plain digits, and a leading minus for the accountants' (1.5) and 1.5-."""
    text = " ".join(text.translate(_PLAIN_SIGNS).split())
    return _NEGATIVE.sub(r"-\1\2", text) if text[-1:] in ")-" else text


def decimal_evidence(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some text proves, by being a number under that mark alone."""
    proven = set()
    for text in map(_tidy, texts):
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        proven |= set(marks) if len(marks) == 1 else set()
    return proven


def _numbers(
    texts: list[str], name: str, options: ReadOptions, usual: str | None
) -> list[Any] | None:
    """`usual` is the decimal mark of the rest of the file."""
    texts = list(map(_tidy, texts))
    marks = [mark for mark in options.decimal or ".," if all(map(_NUMBER[mark].fullmatch, texts))]
    if not marks:
        if all(any(p.fullmatch(text) for p in _NUMBER.values()) for text in texts):
            odd = next(
                text
                for text in texts
                if not _NUMBER[options.decimal or usual or "."].fullmatch(text)
            )
            raise FormulaValidError(
                f"{name!r} has {odd!r}, whose decimal mark differs from that of the other values."
            )
        return None
    doubtful = next((text for text in texts if "," in text or "." in text), None)
    if len(marks) == 2 and doubtful:
        # With commas between fields, "1,234" could be either, whatever the other columns use.
        if usual is None or ("," in doubtful and usual == "." and options.sep == ","):
            raise FormulaValidError(
                f"{name!r} is ambiguous: in {doubtful!r}, the mark may separate decimals or "
                "thousands. Name the decimal mark with decimal='.' or ',' (--decimal)."
            )
        marks = [usual]
    table = str.maketrans(marks[0], ".", " '’" + ".,".replace(marks[0], ""))
    plain = [text.translate(table) for text in texts]
    return [int(text) if text.lstrip("+-").isdigit() else float(text) for text in plain]


def _dates(texts: list[str], name: str, options: ReadOptions) -> list[Any] | None:
    numeric = [_NUMERIC_DATE.fullmatch(text) for text in texts]
    if not all(
        match or _PLAIN_DATE.fullmatch(text) for match, text in zip(numeric, texts, strict=True)
    ):
        return None
    if all(
        re.fullmatch(r"\d{4}-\d\d", text) and int(text[2:4]) + 1 == int(text[5:]) for text in texts
    ):
        return None  # Seasons, such as 2003-04.
    found, dayfirst = [match for match in numeric if match], options.dayfirst
    days_first, months_first = (next((m[0] for m in found if int(m[i]) > 12), None) for i in (1, 3))
    if (days_first and (months_first or dayfirst is False)) or (months_first and dayfirst):
        raise FormulaValidError(
            f"The dates in {name!r} do not all have day and month in one order: see "
            f"{months_first if dayfirst else days_first!r}."
        )
    if dayfirst is None:
        dayfirst = bool(days_first) or (
            not months_first and all(match[2] == "." for match in found)
        )
        doubtful = next((match[0] for match in found if int(match[1]) != int(match[3])), None)
        if doubtful and not (dayfirst or months_first):
            raise FormulaValidError(
                f"{name!r} is ambiguous: in {doubtful!r}, the day may come first or second. Say "
                "which with dayfirst=True or False (--dayfirst or --monthfirst)."
            )
    dates = pd.Series(
        pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).as_unit("us")
    )
    for i in np.flatnonzero(dates.isna() | np.array([match is not None for match in numeric])):
        first = dayfirst and numeric[i] is not None
        dates[i] = pd.to_datetime(
            [texts[i]], format="mixed", dayfirst=first, errors="coerce", utc=True
        )[0]
    if dates.isna().any():
        raise FormulaValidError(
            f"{name!r} has {texts[int(dates.isna().argmax())]!r}, which is not a valid date."
        )
    ahead = [
        text
        for text, year in zip(texts, dates.dt.year, strict=True)
        if str(year) not in text and year > pd.Timestamp.now().year + 1
    ]
    if ahead:
        raise FormulaValidError(
            f"{name!r} is ambiguous: the century of {ahead[0]!r} is unclear. Save the years "
            "with four digits."
        )
    return list(dates.dt.tz_convert(None))


def convert(column: pd.Series, name: str, options: ReadOptions, usual: str | None) -> pd.Series:
    """A column of cells in its natural type. Numbers mixed with other text stay text."""
    codes, distinct = pd.factorize(column)
    cells = [
        cell.strip() if isinstance(cell, str) else cell for cell in np.asarray(distinct, object)
    ]
    texts = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str)]
    missing = {
        text for text in texts if text.casefold() in _ALWAYS_MISSING or text in options.na_values
    }
    labels = [text for text in texts if text not in missing]
    rest = [text for text in labels if text.casefold() not in _MISSING_NUMBER]
    values: list[Any] | None = None
    if rest or len(texts) < len(set(cells)):
        values = (
            [_TRUTH[text.casefold()] for text in rest]
            if all(text.casefold() in _TRUTH for text in rest)
            else None
        )
        values = _numbers(rest, name, options, usual) if values is None else values
        values = _dates(rest, name, options) if values is None else values
    if values is None:
        # Among labels, "Na" is sodium, and "null" beside one other label is a genotype.
        labels += [
            text
            for text in missing - set(options.na_values)
            if text in ("Na", "Nan", "Nat") or (text == "null" and len(labels) == 1)
        ]
        if len(labels) > 1 and all(len(text) == 2 and text.isupper() for text in labels):
            labels += ["NA"] * ("NA" not in options.na_values)  # Namibia, or North America.
        if "+" not in labels:
            labels = [text for text in labels if text not in ("-", "–", "—")]
        rest, values = labels, list(labels)
    meaning = dict(zip(rest, values, strict=True))
    levels = [meaning.get(cell) if isinstance(cell, str) else cell for cell in cells]
    known = pd.Series(levels + [None] * int((codes < 0).any()))
    known = known.dt.as_unit("us") if known.dtype.kind == "M" else known
    return known.take(codes).set_axis(column.index)
