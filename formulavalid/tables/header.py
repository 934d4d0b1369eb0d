"""Finding the table within a sheet: its header, and the notes below it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from formulavalid.errors import warn

SEARCHED_ROWS = 200
_NUMERIC = re.compile(r"[-+−]?[\d.,\s]+")
_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|mean|average|count|gesamt|summe|итого|всего)\b", re.IGNORECASE
)


def fold(name: Any) -> str:
    """A name without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_header(
    rows: Sequence[Sequence[str]], wanted: Sequence[str]
) -> tuple[tuple[int, ...], int]:
    """A score for how much `rows` look like a table, and the position of its header.

    The header is the row that names most of `wanted`; failing that, the first full row of words.
    """
    folded = set(map(fold, wanted))
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    usual = max(
        Counter(len(row) for row in filled if row).items(),
        key=lambda pair: pair[::-1],
        default=(0, 0),
    )[0]
    lengths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)

    def score(index: int) -> tuple[int, ...]:
        cells = filled[index]
        words = sum(not _NUMERIC.fullmatch(cell) for cell in cells)
        full = (
            len(cells) >= usual - (not rows[index][0].strip())
            and 2 * words >= len(cells)
            and len(cells) > 1
        )
        regular = 2 * lengths[len(rows[index])] > lengths.total()
        return (
            len(folded & set(map(fold, cells))),
            full,
            full and regular,
            regular and len(rows[index]) > 1,
        )

    best = max((i for i, cells in enumerate(filled) if cells), key=score, default=None)
    return ((), 0) if best is None else (score(best), best)


def column_names(header: Sequence[Any], wanted: Sequence[str]) -> list[str]:
    """The header's names, spelled as in `wanted` where they differ only in case or spacing."""
    names = [" ".join(str(cell).split()) or f"column {i}" for i, cell in enumerate(header, 1)]
    spelled = {fold(name): name for name in wanted if name not in names}
    return [name if name in wanted else spelled.get(fold(name), name) for name in names]


def filled_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Which cells hold more than white space."""
    return frame.notna() & frame.apply(
        lambda c: c.astype(str).str.strip() != "" if c.dtype.kind == "O" else c.notna()
    )


def _is_footer(row: list[Any], after_gap: bool, above: pd.DataFrame) -> bool:
    cells = [(i, cell) for i, cell in enumerate(row) if not pd.isna(cell) and str(cell).strip()]
    place, first = cells[0]
    if not isinstance(first, str) or _NUMERIC.fullmatch(first):
        return False
    column = above.iloc[:, place].astype(str)
    if first in set(column):
        return False
    is_note = (
        after_gap or len(first.split()) > 1 or column.str.fullmatch(_NUMERIC.pattern).mean() > 0.5
    )
    return bool(_SUMMARY.match(first.strip()) or (len(cells) == 1 < len(row) and is_note))


def without_footer(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the totals and notes under the table, each of which is warned of."""
    tail = frame.tail(12)
    blank = list(~filled_cells(tail).any(axis=1))
    end = len(frame)
    for i in range(len(tail) - 1, 0, -1):
        row, position = list(tail.iloc[i]), len(frame) - len(tail) + i
        if not blank[i]:
            if not _is_footer(row, any(blank[:i]), frame.iloc[max(position - 500, 0) : position]):
                break
            text = " ".join(str(cell) for cell in row if not pd.isna(cell))
            warn(
                f"The line {text.strip()[:60]!r} below the table is a total or a note, and "
                "was left out."
            )
        end = position
    return frame.iloc[:end]
