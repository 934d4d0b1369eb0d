"""The pieces of a report. They hold values and plain text; templates add all markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from formulavalid.reporting import formats
from formulavalid.reporting.canvas import Drawable, export

PRESENTED = "formulavalid"  # The key in a frame's `attrs`.
Format = Callable[[Sequence[Any]], list[str]]


def each(format_one: Callable[[Any], str]) -> Format:
    return lambda values: [format_one(value) for value in values]


@dataclass(frozen=True)
class Converted:
    """A format that shows values in other units, to which it can also `convert` each."""

    texts: Format
    convert: Callable[[Any], Any]

    def __call__(self, values: Sequence[Any]) -> list[str]:
        return self.texts(values)


def _is_numeric(values: pd.Series | pd.Index) -> bool:
    """Also for numbers with a date among them."""
    if values.dtype != object:
        return bool(values.dtype.kind in "iuf")
    return any(isinstance(own, float) and own == own for own in values)


@dataclass(frozen=True)
class Heading:
    kind: ClassVar[str] = "heading"
    text: str


@dataclass(frozen=True)
class Verdict:
    kind: ClassVar[str] = "verdict"
    paragraphs: list[str]


@dataclass(frozen=True)
class Note:
    """A paragraph. Its `role` is "text", "warning", "small" or "code"."""

    kind: ClassVar[str] = "note"
    text: str
    role: str = "text"


@dataclass(frozen=True)
class TableColumn:
    """`key` and `values` go to JSON, and `label` and `cells` to the page."""

    key: str
    label: str
    values: list[Any]
    cells: list[str]
    numeric: bool

    @property
    def role(self) -> str:
        """Either "number", "name", or "prose" for text long enough to wrap."""
        if self.numeric:
            return "number"
        return "prose" if max(map(len, self.cells), default=0) > 28 else "name"


@dataclass(frozen=True)
class Table:
    """The first column names the rows, and the `marked` rows stand out."""

    kind: ClassVar[str] = "table"
    caption: str
    columns: list[TableColumn]
    notes: list[str] = field(default_factory=list)
    marked: list[int] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        caption: str,
        frame: pd.DataFrame,
        labels: Mapping[Any, str] | None = None,
        cells: Mapping[Any, Format] | None = None,
        notes: Sequence[str] = (),
        marked: Iterable[int] = (),
    ) -> Table:
        """A frame's index and the columns in `labels`, or all; `cells` overrides their formats."""
        labels = {key: str(key) for key in frame} if labels is None else labels
        parts = [
            (name, str(name or ""), frame.index.get_level_values(i))
            for i, name in enumerate(frame.index.names)
        ]
        parts += [(key, label, frame[key]) for key, label in labels.items() if key in frame]
        columns = []
        for position, (key, label, series) in enumerate(parts):
            values = list(series)
            standard = (
                each(formats.pvalue)
                if "pvalue" in str(key) and _is_numeric(series)
                else formats.column
            )
            standard = standard if position >= frame.index.nlevels else each(formats.label)
            numeric = _is_numeric(series) and position >= frame.index.nlevels
            own = (cells or {}).get(key, standard)
            stored = [*map(own.convert, values)] if isinstance(own, Converted) else values
            name = "name" if key is None else str(key)
            columns.append(TableColumn(name, label, stored, own(values), numeric))
        return cls(caption, columns, list(filter(None, notes)), list(marked))

    def to_frame(self) -> pd.DataFrame:
        """Its unrounded values, indexed by its first column."""
        first, *others = self.columns
        frame = pd.DataFrame(
            {own.key: own.values for own in others}, pd.Index(first.values, name=first.key)
        )
        notes = {"notes": list(self.notes)}
        frame.attrs = {"caption": self.caption, **notes, PRESENTED: notes}
        return frame

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def presented(
    frame: pd.DataFrame, labels: dict[str, str], *notes: str, span: float = 0.0
) -> pd.DataFrame:
    """With the headings and notes that it gets if a user adds it to a report. Its other columns
    are then left out, unless the user has made a choice. Dates are rounded to suit their `span`."""
    hidden = [name for name in frame if name not in labels]
    text = " ".join(filter(None, notes))
    frame.attrs = {PRESENTED: {"labels": labels, "hidden": hidden, "notes": [text], "span": span}}
    return frame


@dataclass(frozen=True)
class Figure:
    """It is drawn only for a format that shows it. `alt` is for those who cannot see it."""

    kind: ClassVar[str] = "figure"
    caption: str
    alt: str
    draw: Drawable
    size: tuple[float, float] = (5.8, 3.5)
    _images: dict[tuple[str, int], bytes] = field(default_factory=dict)

    @property
    def small(self) -> bool:
        """Whether it shares a row with its neighbours."""
        return self.size[0] < 5

    def image(self, kind: str, dpi: int) -> bytes:
        # A user's own figure may have been changed since.
        if (kind, dpi) not in self._images or not callable(self.draw):
            self._images[kind, dpi] = export(self.draw, self.size, kind, dpi)
        return self._images[kind, dpi]


HALF = (3.9, 2.9)
type Element = Heading | Verdict | Note | Table | Figure
