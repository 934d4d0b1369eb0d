"""Rows of a table that are not observations: totals, means and the notes below it.

A word alone proves little, since Max is a name, SD a state and Average a rating. So a row counts
as a summary by where it stands, or because its numbers are that summary of the rows above it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import SupportsFloat

import numpy as np
import pandas as pd

from formulavalid.data.readers.header import NUMERIC, SEARCHED_ROWS, fold
from formulavalid.data.readers.numbers import readings
from formulavalid.data.readers.sheet import ReadOptions, Sheet
from formulavalid.data.readers.values import is_missing
from formulavalid.errors import FormulaValidError, warn
from formulavalid.numerics.arrays import Array

Statistic = Callable[[Array], SupportsFloat]


def _standard_error(values: Array) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def _by_word(*groups: tuple[str, list[Statistic]]) -> dict[str, list[Statistic]]:
    return {word: statistics for words, statistics in groups for word in words.split(",")}


_SPREADS: list[Statistic] = [np.std, partial(np.std, ddof=1)]
# Words that hardly ever name a single observation, and words that may.
_PLAIN_WORDS = _by_word(
    ("total,totals,grand total,subtotal,sum,gesamt,summe,итого,всего", [np.sum, np.mean]),
    ("mean,average,avg,mittelwert,среднее", [np.mean]),
    ("median", [np.median]),
    ("std,stdev,std dev,std deviation,standard deviation", _SPREADS),
    ("std error,standard error", [_standard_error]),
)
_WORDS = _PLAIN_WORDS | _by_word(
    ("all,overall", [np.sum, np.mean]),
    ("sd", _SPREADS),
    ("se,sem", [_standard_error]),
    ("var,variance", [np.var, partial(np.var, ddof=1)]),
    ("min,minimum", [np.min]),
    ("max,maximum", [np.max]),
    ("n,count", [len]),
)
_LONG_WORD = "|".join(word for word in _WORDS if len(word) > 2)
# The word alone, or first or last in a phrase such as "East Total".
_LABEL = re.compile(rf"({'|'.join(_WORDS)})|({_LONG_WORD}) .*|.* ({_LONG_WORD})")
_FOOT = 30


@dataclass(frozen=True)
class _Label:
    """A text that holds a summary's `word`, with the positions of the rows that it stands in."""

    text: str
    word: str
    column: int
    rows: Array

    @property
    def is_plain(self) -> bool:
        """Whether it stands once, and is a plain word or words such as "Mean (SD)"."""
        words = _words(self.text)
        only_such = self.word in _PLAIN_WORDS and set(words.split()) <= set(_WORDS)
        return len(self.rows) == 1 and (words in _PLAIN_WORDS or only_such)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[\w%]+", fold(text).replace("s.d.", "sd").replace("s.e.", "se")))


def _is_filled(cell: object) -> bool:
    return not (pd.isna(cell) or (isinstance(cell, str) and is_missing(cell)))


class _Table:
    def __init__(self, sheet: Sheet) -> None:
        self.cells, self.decimal = sheet.cells, sheet.decimal or "."

    def number(self, cell: object) -> str:
        """A cell as Python writes its number, or "nan"."""
        found = readings(str(cell))
        return found.get(self.decimal) or next(iter(found.values()), "nan")

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that mostly hold numbers."""
        heads = (self.cells.iloc[:SEARCHED_ROWS, j].dropna() for j in range(self.cells.shape[1]))
        kinds = [
            [self.number(cell) != "nan" for cell in head if not _LABEL.fullmatch(_words(str(cell)))]
            for head in heads
        ]
        return [j for j, own in enumerate(kinds) if 2 * sum(own) > len(own)]

    @cached_property
    def numbers(self) -> Array:
        numbers = np.full(self.cells.shape, np.nan)
        for j in self.numeric:
            column = self.cells.iloc[:, j]
            if column.dtype.kind == "O":
                codes, distinct = pd.factorize(column)
                column = np.array([*map(self.number, distinct), "nan"], float)[codes]
            numbers[:, j] = column
        return numbers

    def labels(self) -> Iterator[_Label]:
        for j in np.flatnonzero([dtype.kind == "O" for dtype in self.cells.dtypes]):
            codes, distinct = pd.factorize(self.cells.iloc[:, j])
            for code, text in enumerate(distinct.tolist()):
                has_letters = isinstance(text, str) and text.upper() != text.lower()
                if has_letters and (match := _LABEL.fullmatch(_words(text))):
                    word = next(filter(None, match.groups()))
                    yield _Label(text.strip(), word, int(j), np.flatnonzero(codes == code))

    def agreements(self, row: int, above: Array, statistics: list[Statistic]) -> list[bool]:
        """For each number in `row`, whether it is a statistic of the rows `above`, as rounded."""
        found = []
        for j in np.flatnonzero(np.isfinite(self.numbers[row])):
            values = self.numbers[above, j]
            values, shown = values[np.isfinite(values)], self.numbers[row, j]
            decimals = np.format_float_positional(shown, trim="-").partition(".")[2]
            slack = 0.5001 * 10.0 ** -len(decimals) + 1e-9 * abs(shown)
            found.append(
                len(values) > 1 and any(abs(float(f(values)) - shown) <= slack for f in statistics)
            )
        return found

    def adds_up(self, label: _Label, is_data: Array) -> bool:
        """Whether each of a label's rows sums up the data above it, or its own run of them."""
        for row in label.rows:
            above = np.flatnonzero(is_data[:row])
            run = above[np.flatnonzero(np.diff(above, prepend=-2) > 1).max(initial=0) :]
            found = (self.agreements(row, own, _WORDS[label.word]) for own in (run, above))
            needed = 0.6 if label.word in _PLAIN_WORDS else 1.0
            if not any(own and np.mean(own) >= needed for own in found):
                return False
        return True

    def is_note(self, row: int) -> bool:
        """A lone text that its column has not held before."""
        filled = [(j, cell) for j, cell in enumerate(self.cells.iloc[row]) if _is_filled(cell)]
        if len(filled) != 1 or self.cells.shape[1] == 1:
            return False
        ((j, text),) = filled
        is_text = isinstance(text, str) and not NUMERIC.fullmatch(text)
        return is_text and not (self.cells.iloc[:row, j] == text).any()

    def is_bare_total(self, row: int, is_data: Array) -> bool:
        """Sums with no label at all, as a spreadsheet's AutoSum leaves them."""
        if row < 3 or _is_filled(self.cells.iloc[row, 0]):
            return False
        found = self.agreements(row, np.flatnonzero(is_data[:row]), [np.sum])
        return bool(found) and all(found) and bool(np.nansum(np.abs(self.numbers[row])) > 1)

    def describe(self, row: int) -> str:
        text = " ".join(str(cell).strip() for cell in self.cells.iloc[row] if _is_filled(cell))
        return f"line {self.cells.index[row]:,} ({text[:40]!r})"


def _sort_out(table: _Table) -> tuple[set[int], set[int], set[int]]:
    """The positions of the notes, of the summaries, and of the rows that may be either."""
    labels, count = list(table.labels()), len(table.cells)
    is_data = np.ones(count, bool)
    in_row: dict[int, list[_Label]] = defaultdict(list)
    for label in labels:
        # A summary needs two rows above it, so a commoner label is a level.
        if 3 * len(label.rows) <= count or len(label.rows) == 1:
            is_data[label.rows] = False
            for row in label.rows:
                in_row[int(row)].append(label)
    notes, foot = set(), count
    while foot > max(count - _FOOT, 1):
        if table.is_note(foot - 1) or (
            is_data[foot - 1] and table.is_bare_total(foot - 1, is_data)
        ):
            notes.add(foot - 1)
        elif is_data[foot - 1]:
            break
        foot -= 1
    summaries: set[int] = set()
    doubtful: set[int] = set()
    for label in {id(own): own for found in in_row.values() for own in found}.values():
        rows, at_foot = set(map(int, label.rows)), label.rows[-1] >= foot
        among_numbers = label.column in table.numeric and (at_foot or label.word in _PLAIN_WORDS)
        if among_numbers or (label.is_plain and at_foot):
            summaries |= rows
        elif table.adds_up(label, is_data):
            sure = at_foot or label.word in _PLAIN_WORDS or len(rows) > 1
            (summaries if sure else doubtful).update(rows)
        elif label.is_plain:
            doubtful |= rows
    # Whatever has a summary's word and stands in one block with a summary is one too.
    for row in [*sorted(in_row), *sorted(in_row, reverse=True)]:
        if {row - 1, row + 1} & summaries and any(len(own.rows) == 1 for own in in_row[row]):
            summaries.add(row)
    return notes - summaries, summaries, doubtful - summaries - notes


def observations(sheet: Sheet, options: ReadOptions) -> pd.DataFrame:
    """The sheet's cells without its summaries and notes, which a warning names."""
    if options.summary_rows == "keep":
        return sheet.cells
    table = _Table(sheet)
    notes, summaries, doubtful = _sort_out(table)
    if doubtful and options.summary_rows is None:
        raise FormulaValidError(
            f"The table is ambiguous: {table.describe(min(doubtful))} may be a summary or an "
            "observation. Say which with summary_rows='drop' or 'keep' (--summary-rows)."
        )
    left_out = sorted(notes | summaries | doubtful)
    if not left_out:
        return sheet.cells
    named = ", ".join(map(table.describe, left_out[:8]))
    more = f" and {len(left_out) - 8:,} more" if len(left_out) > 8 else ""
    warn(
        f"Left out as totals, summaries or notes: {named}{more}. To read them as data, pass "
        "summary_rows='keep' (--summary-rows keep)."
    )
    return sheet.cells.drop(sheet.cells.index[left_out])
