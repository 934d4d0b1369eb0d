"""Finding a table's header among the rows above it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from formulavalid.errors import FormulaValidError, listing

SEARCHED_ROWS = 200
NUMERIC = re.compile(r"[-+−]?[\d.,\s]+(?:[eE][-+]?\d+)?")


class Header(NamedTuple):
    """The evidence that `row` is a header, strongest first, so that candidates compare.

    It names `matches` of the wanted columns; it is a `full` row of words; and it is `regular`, as
    long as most rows, or one field short as R writes it.
    """

    matches: int = -1
    full: bool = False
    regular: bool = False
    row: int = 0


def fold(name: object) -> str:
    """A name without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def commonest(counts: Iterable[int]) -> int:
    """The larger one in a tie."""
    return max(Counter(counts).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Header:
    """The row that names most of `wanted`; failing that, the first full row of words."""
    folded = set(map(fold, wanted))
    filled = {i: [cell for cell in row if cell.strip()] for i, row in enumerate(rows)}
    filled = {i: cells for i, cells in filled.items() if cells}
    usual, width = commonest(map(len, filled.values())), commonest(len(rows[i]) for i in filled)
    table_like = width > 1 and 2 * sum(len(rows[i]) == width for i in filled) >= len(filled)

    def words(i: int) -> int:
        return sum(not NUMERIC.fullmatch(cell) for cell in filled[i])

    def evidence(i: int) -> Header:
        cells = filled[i]
        above_numbers = i + 1 in filled and words(i + 1) < len(filled[i + 1])
        short = above_numbers and words(i) == len(rows[i]) == width - 1
        enough = len(cells) >= max(usual - (not rows[i][0].strip()), 2)
        return Header(
            matches=len(folded & set(map(fold, cells))),
            full=short or (enough and 2 * words(i) >= len(cells)),
            regular=table_like and (short or len(rows[i]) == width),
            row=i,
        )

    return max(map(evidence, filled), key=lambda header: header[:3], default=Header())


def check_header(header: Header, cells: Sequence[str]) -> None:
    """A row of numbers taken for a header would be a row lost."""
    if header.matches < 0:
        raise FormulaValidError("The file is empty.")
    filled = [cell for cell in cells if cell.strip()]
    if not header.matches and all(map(NUMERIC.fullmatch, filled)):
        raise FormulaValidError(
            f"The table has no header: it starts with the numbers {listing(filled)}. Add a row of "
            "names above it."
        )


def column_names(header: Iterable[object], wanted: Sequence[str]) -> list[str]:
    """The header's names, spelled as in `wanted` where they differ only in case or spacing."""
    names = [" ".join(str(cell).split()) or f"column {i}" for i, cell in enumerate(header, 1)]
    spelled = {fold(name): name for name in wanted if name not in names}
    return [name if name in wanted else spelled.get(fold(name), name) for name in names]
