"""What a caller can say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """As for `read_table`; None leaves a choice to the file's own evidence."""

    sep: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    na_values: Sequence[str] = ()
