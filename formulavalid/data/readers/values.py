"""A column of cells as numbers, dates, True/False or labels."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from unicodedata import normalize

import numpy as np
import pandas as pd

from formulavalid.data.readers.dates import as_dates
from formulavalid.data.readers.header import fold
from formulavalid.data.readers.numbers import as_numerals
from formulavalid.data.readers.sheet import ReadOptions, Sheet
from formulavalid.errors import warn

# Among labels only these spellings are missing: "Na" is sodium, and "None" a dose.
_MISSING_LABEL = {"", ".", "?", "-", "–", "—", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"}
_MISSING_LABEL |= {"na", "n.a.", "NULL", "null", "missing", "Missing", "MISSING", "\\N"}
_MISSING_VALUE = {mark.casefold() for mark in _MISSING_LABEL}
_MISSING_VALUE |= {"none", "nil", "nat", "--", "..", "...", "#nv", "#н/д"}
_MISSING_VALUE |= {"#div/0!", "#value!", "#num!", "#null!", "#ref!"}
_TRUTH = {"true": True, "wahr": True, "истина": True}
_TRUTH |= {"false": False, "falsch": False, "ложь": False}
_PADDED = re.compile(r"^0\d+$", re.MULTILINE)
# The numerals that could name a member of a family. 5 and 5.0 are one thing in any case.
_DOTTED = re.compile(r"\d+\.0*[1-9]\d*")


def is_missing(text: str) -> bool:
    """Whether `text` would be a missing value among numbers."""
    return text.strip().casefold() in _MISSING_VALUE


def _labels(texts: list[str], options: ReadOptions) -> dict[str, object]:
    labels = [text for text in texts if text not in _MISSING_LABEL]
    if len(labels) > 1 and all(len(text) == 2 and text.isupper() for text in labels):
        labels.append("NA")  # Namibia, or North America.
    if len(labels) == 1:
        labels.append("null")  # A genotype, beside "present".
    if "+" in labels:
        labels += ["-", "–", "—"]
    # An accent may be stored with its letter or after it.
    return {text: normalize("NFC", text) for text in labels if text not in options.na_values}


def _warn_of_near_twins(labels: Iterable[object], name: str) -> None:
    """Short labels are spared, since AA and Aa are meant to differ."""
    spellings: dict[str, str] = {}
    for label in (own for own in labels if isinstance(own, str) and len(own) > 2):
        if (first := spellings.setdefault(fold(label).rstrip("."), label)) != label:
            warn(f"{name!r} has both {first!r} and {label!r}, which count as two labels.")
            return


def _numbers(numerals: list[str], is_label: bool) -> Sequence[object]:
    """The numbers, or the numerals themselves where they look like identifiers.

    Identifiers have leading zeros, or would merge as numbers, as 1.1 and 1.10 would.
    """
    floats = np.array(numerals, float)
    if _PADDED.search("\n".join(numerals)):
        return numerals
    if np.abs(floats).max(initial=0) >= 2**53 and all(t.lstrip("+-").isdigit() for t in numerals):
        return list(map(int, numerals))
    if is_label and any("." in text and text != repr(float(text)) for text in numerals):
        return numerals
    if len(pd.unique(floats)) < len(floats):
        dotted = set(filter(_DOTTED.fullmatch, numerals))
        if len(set(map(float, dotted))) < len(dotted):
            return numerals
    return list(floats.tolist())


def _meanings(
    texts: list[str], name: str, sheet: Sheet, options: ReadOptions
) -> dict[str, object] | None:
    """What each text stands for, if they are all of one type other than labels."""
    marks = _MISSING_VALUE | {mark.casefold() for mark in options.na_values}
    given = [text for text in texts if text.casefold() not in marks]
    values: Sequence[object] | None
    if all(text.casefold() in _TRUTH for text in given):
        values = [_TRUTH[text.casefold()] for text in given]
    elif (numerals := as_numerals(given, name, sheet, options)) is not None:
        values = _numbers(numerals, name in options.labels)
    else:
        values = as_dates(given, name, options.dayfirst)
    return None if values is None else dict(zip(given, values, strict=True))


def convert(column: pd.Series, name: str, sheet: Sheet, options: ReadOptions) -> pd.Series:
    """A column of cells in its natural type. Numbers mixed with other text stay text."""
    codes, distinct = pd.factorize(column)
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in distinct.tolist()]
    texts = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str)]
    meanings = _meanings(texts, name, sheet, options)
    if meanings is None or not (meanings or len(texts) < len(set(cells))):
        meanings = _labels(texts, options)
        _warn_of_near_twins(meanings.values(), name)
    levels = [meanings.get(cell) if isinstance(cell, str) else cell for cell in cells]
    if (codes < 0).any():
        levels.append(None)
    if None in levels and any(isinstance(level, int) and abs(level) >= 2**53 for level in levels):
        levels = [level if level is None else str(level) for level in levels]  # Floats would round.
    dated = any(levels) and all(level is None or isinstance(level, datetime) for level in levels)
    known = pd.Series(np.array(levels, "datetime64[us]" if dated else object))
    if not any(isinstance(level, str) for level in levels):
        known = known.infer_objects()
    return known.take(codes).set_axis(column.index)
