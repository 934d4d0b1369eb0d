"""The columns that a formula and its options name: where data enter the package."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import Column, clean, name_rows
from formulavalid.data.formula.names import AliasedFormula, alias_columns
from formulavalid.data.formula.namespace import Namespace, caller_variables, resolve
from formulavalid.data.formula.scope import Scope, complete_rows
from formulavalid.data.formula.source import RowValues, Source
from formulavalid.data.formula.syntax import Syntax, parse
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array

# The options that give one value per row.
COLUMN_OPTIONS = ("weights", "cluster", "exposure", "offset", "trials", "time")


def _given(option: str) -> str:
    """What the values of an option are called where they come from no column."""
    return f"{option}="


@dataclass(frozen=True)
class Dataset:
    """`options` maps an option such as "weights" to its column's name, and `dropped` a reason
    for leaving rows out to their number. `attrs` is the frame's own: its source and file."""

    formula: AliasedFormula
    namespace: Namespace
    columns: dict[str, Column]
    options: dict[str, str]
    index: pd.Index
    total: int
    dropped: dict[str, int] = field(default_factory=dict)
    attrs: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        formula: str,
        source: Source,
        options: Mapping[str, RowValues | None],
        terms: Mapping[str, object],
    ) -> "Dataset":
        """All rows, still sharing memory with the caller's table."""
        aliased = alias_columns(formula, source.names)
        series = {name: source.column(name) for name in aliased.columns}
        namespace = resolve(
            parse(aliased).factors, aliased, source.names, terms, caller_variables()
        )
        for name, value in list(namespace.items()):
            # As in statsmodels, a caller's array may stand in for a column.
            if (
                isinstance(value, np.ndarray | pd.Series | list)
                and np.shape(value) == source.index.shape
            ):
                series[name] = source.resolve(name, value)[1]
                del namespace[name]
        named = {}
        for option, value in options.items():
            if value is not None:
                label, values = source.resolve(option, value)
                named[option] = label if isinstance(value, str) else _given(label)
                series[named[option]] = values
        columns = {name: clean(values, name) for name, values in series.items()}
        given = getattr(source.data, "attrs", {})
        attrs = {key: str(given[key]) for key in ("source", "path") if key in given}
        return cls(aliased, namespace, columns, named, source.index, len(source.index), attrs=attrs)

    @property
    def syntax(self) -> Syntax:
        return parse(self.formula)

    @property
    def text(self) -> str:
        return " ".join(self.formula.restore(self.formula.code).split())

    @property
    def response_label(self) -> str:
        return self.scope.label(self.syntax.left[0])

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.formula, self.namespace, self.columns, self.index)

    def take(self, rows: Array | None) -> "Dataset":
        """A copy of some rows, or of all."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(
            self, columns=columns, index=self.index if rows is None else self.index[rows]
        )

    def without(self, rows: Array, reason: str) -> "Dataset":
        if not rows.any():
            return self
        dropped = self.dropped | {reason: self.dropped.get(reason, 0) + int(rows.sum())}
        return replace(self.take(~rows), dropped=dropped)._checked()

    def complete(self, missing: str) -> "Dataset":
        """A copy of the rows in which no column is missing."""
        kept, counts = complete_rows(self.columns, self.index, missing)
        dropped = self.dropped | {f"{name} missing": count for name, count in counts.items()}
        return replace(self.take(kept if counts else None), dropped=dropped)._checked()

    def _checked(self) -> "Dataset":
        if not len(self.index):
            raise FormulaValidError(f"No rows can be used. {self.describe_rows()}")
        return self

    def describe_rows(self) -> str:
        used = len(self.index)
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())
        left = f"{self.total - used:,} dropped ({reasons})" if reasons else "none dropped"
        return f"{used:,} of {self.total:,} rows used, {left}."

    def describe_mask(self, rows: Array) -> str:
        """'where g = 'a'' if some levels make up these rows, and otherwise 'in 3 rows (...)'."""
        for name in self.scope.columns_in(
            f"({', '.join(c for t in self.syntax.terms for c in t)})"
        ):
            labels = self.columns[name].labels()
            inside = np.unique(labels.codes[rows])
            if (
                0 < len(inside) <= 5
                and not rows.all()
                and np.isin(labels.codes, inside).sum() == rows.sum()
            ):
                return f"where {name} = {listing(labels.categories[inside])}"
        return f"in {name_rows(self.index, rows)}" if rows.any() else "of some rows"

    def column_name(self, option: str) -> str | None:
        """The column that an option names; None if it was given as an array."""
        return None if self.options[option] == _given(option) else self.options[option]

    def numbers(self, option: str) -> Array | None:
        name = self.options.get(option)
        return None if name is None else self.columns[name].numbers(name, self.index)

    def to_frame(self) -> pd.DataFrame:
        values = {name: column.to_series(self.index).array for name, column in self.columns.items()}
        return pd.DataFrame(values, self.index)
