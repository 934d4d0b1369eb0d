"""Tables within a fixed width, for text and for LaTeX."""

import textwrap
from dataclasses import replace

from formulavalid.reporting.blocks import Table, TableColumn

WIDTH = 80
_GAP, _NARROWEST_PROSE, _WIDEST_NAME = 2, 24, 32


def wrap(text: str, indent: str = "", width: int = WIDTH) -> str:
    """A paragraph, with no line break inside "p = 0.03" or a negative number."""
    kept = " ".join(text.split()).replace("p = ", "p\xa0=\xa0").replace("p ≤ ", "p\xa0≤\xa0")
    lines = textwrap.wrap(
        kept,
        width,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\xa0", " ")


def _widest(column: TableColumn) -> int:
    return max(map(len, [*column.cells, *column.label.split(), " "]))


def _narrowest(column: TableColumn, first: bool) -> int:
    return min(
        _widest(column), 40 if column.numeric else _WIDEST_NAME if first else _NARROWEST_PROSE
    )


def panels(table: Table, width: int = WIDTH) -> list[tuple[Table, list[int]]]:
    """The table cut into parts that each fit and repeat the first column; and their widths."""
    first, groups = table.columns[0], [[table.columns[0]]]

    def least(columns: list[TableColumn]) -> list[int]:
        return [_narrowest(column, column is first) for column in columns]

    for column in table.columns[1:]:
        if (
            sum(least([*groups[-1], column])) + _GAP * len(groups[-1]) > width
            and len(groups[-1]) > 1
        ):
            groups.append([first])
        groups[-1].append(column)
    parts = []
    for columns in groups:
        widths = least(columns)
        for wanted in (_widest, lambda column: len(column.label)):
            for i, column in enumerate(columns):
                spare = width - sum(widths) - _GAP * (len(columns) - 1)
                widths[i] += min(max(wanted(column) - widths[i], 0), max(spare, 0))
        parts.append((replace(table, columns=columns), widths))
    return parts


def _lines(cells: tuple[str, ...], table: Table, widths: list[int]) -> list[str]:
    wrapped = [
        wrap(cell, width=width).splitlines() for cell, width in zip(cells, widths, strict=True)
    ]
    lines = []
    for row in range(max(map(len, wrapped))):
        texts = (own[row] if row < len(own) else "" for own in wrapped)
        padded = (
            text.rjust(width) if column.numeric else text.ljust(width)
            for text, width, column in zip(texts, widths, table.columns, strict=True)
        )
        lines.append((" " * _GAP).join(padded).rstrip())
    return lines


def text_table(table: Table) -> str:
    lines = []
    for part, widths in panels(table):
        rule = "-" * (sum(widths) + _GAP * (len(widths) - 1))
        lines += [rule, *_lines(tuple(column.label for column in part.columns), part, widths), rule]
        lines += [line for row in part.rows for line in _lines(row, part, widths)]
    return "\n".join([*lines, rule])
