"""What a caller can say about a file, and the cells that a reader finds in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class ReadOptions:
    """As for `read_table`; None leaves a choice to the file's own evidence.

    The `wanted` names find the header, and need not all be there. Other columns are left as they
    were read, unless `every_column` is set.
    """

    wanted: Sequence[str] = ()
    every_column: bool = True
    sep: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    na_values: Sequence[str] = ()
    labels: Sequence[str] = ()
    summary_rows: str | None = None

    def needs(self, name: str) -> bool:
        return self.every_column or name in self.wanted

    @property
    def missing_codes(self) -> list[str | float]:
        """`na_values` as text, and as numbers where they are such."""
        numbers = pd.to_numeric(pd.Series(self.na_values, dtype=object), errors="coerce")
        return [*self.na_values, *numbers.dropna()]


@dataclass(frozen=True)
class Sheet:
    """Cells that are still to be given their types, indexed by their line in the file.

    `header` holds the `names` as they were written. `decimal` is the mark that the file as a whole
    uses, if known, and `sep` its separator.
    """

    header: list[str]
    names: list[str]
    cells: pd.DataFrame
    decimal: str | None = None
    sep: str | None = None


def without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """One full column shows that there are none, which spares a look at every cell."""
    is_full = cells.shape[1] and cells.iloc[:, -1].notna().all()
    return cells if is_full else cells.dropna(how="all")
