"""The columns that a formula and its options name: where data enter the package."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid import limits
from formulavalid.data.formula.columns import Column, clean, name_rows
from formulavalid.data.formula.names import AliasedFormula, alias_columns
from formulavalid.data.formula.namespace import Namespace, caller_variables, resolve
from formulavalid.data.formula.scope import Scope, complete_rows
from formulavalid.data.formula.source import RowValues, Source
from formulavalid.data.formula.survey import Survey
from formulavalid.data.formula.syntax import Syntax, parse
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array

# The options that give one value per row.
COLUMN_OPTIONS = (
    "weights",
    "cluster",
    "exposure",
    "offset",
    "trials",
    "time",
    "sampling_weights",
    "strata",
    "freq_weights",
)


def _given(option: str) -> str:
    """What the values of an option are called where they come from no column."""
    return f"{option}="


@dataclass(frozen=True)
class Dataset:
    """`options` maps an option such as "weights" to its column's name, and `dropped` a reason
    for leaving rows out to their number. `attrs` is the frame's own: its source and file.

    Once rows are `repeated` by their frequencies, `origins` numbers the row that each is a copy of.
    """

    formula: AliasedFormula
    namespace: Namespace
    columns: dict[str, Column]
    options: dict[str, str]
    index: pd.Index
    total: int
    dropped: dict[str, int] = field(default_factory=dict)
    attrs: dict[str, str] = field(default_factory=dict)
    survey: Survey | None = None
    origins: Array | None = None

    @classmethod
    def read(
        cls,
        formula: str,
        source: Source,
        options: Mapping[str, RowValues | None],
        terms: Mapping[str, object],
    ) -> Dataset:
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
        rows, survey = len(source.index), None
        if named.keys() & {"sampling_weights", "strata"}:
            if "freq_weights" in named:
                raise FormulaValidError(
                    "freq_weights cannot go with a survey's design. If rows stand for several in "
                    "one PSU, multiply their sampling_weights instead."
                )
            strata, clusters = (columns.get(named.get(own, "=")) for own in ("strata", "cluster"))
            survey = Survey.read(strata, clusters, rows)
        return cls(aliased, namespace, columns, named, source.index, rows, {}, attrs, survey)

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

    def take(self, rows: Array | None) -> Dataset:
        """A copy of some rows, or of all."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        if rows is None:
            return replace(self, columns=columns)
        return replace(
            self,
            columns=columns,
            index=self.index[rows],
            survey=self.survey and self.survey.take(rows),
            origins=None if self.origins is None else self.origins[rows],
        )

    def counts(self, option: str) -> Array:
        """An option whose values are weights, exposures or the like."""
        values = self.numbers(option)
        assert values is not None
        self.refuse(
            values < 0, self.options[option], "negative", f"The {option} must be zero or more."
        )
        if option == "freq_weights":
            remedy = "freq_weights count rows. For a survey's weights, use sampling_weights."
            self.refuse(values % 1 > 0, self.options[option], "not a whole number", remedy)
        return values

    def refuse(self, rows: Array, name: str, fault: str, remedy: str = "") -> None:
        if rows.any():
            raise FormulaValidError(
                f"{name!r} is {fault} in {name_rows(self.index, rows)}. {remedy}".strip()
            )

    def repeated(self) -> Dataset:
        """With each row as many times as `freq_weights` says."""
        if "freq_weights" not in self.options or self.origins is not None:
            return self
        counts = self.counts("freq_weights")
        if counts.sum() > limits.REPEATED_ROWS:
            raise FormulaValidError(
                f"The freq_weights add up to {counts.sum():,.0f}, past the limit of "
                f"{limits.REPEATED_ROWS:,}. For counts of events, use trials= or exposure=."
            )
        origins = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
        return replace(self.take(origins), origins=origins)

    @property
    def originals(self) -> Array | slice:
        """The first copy of each row."""
        return slice(None) if self.origins is None else np.diff(self.origins, prepend=-1) > 0

    def without(self, rows: Array, reason: str) -> Dataset:
        if not rows.any():
            return self
        dropped = self.dropped | {reason: self.dropped.get(reason, 0) + int(rows.sum())}
        return replace(self.take(~rows), dropped=dropped)._checked()

    def complete(self, missing: str) -> Dataset:
        """A copy of the rows in which no column is missing."""
        kept, counts = complete_rows(self.columns, self.index, missing)
        dropped = self.dropped | {f"{name} missing": count for name, count in counts.items()}
        return replace(self.take(kept if counts else None), dropped=dropped)._checked()

    def _checked(self) -> Dataset:
        if not len(self.index):
            raise FormulaValidError(f"No rows can be used. {self.describe_rows()}")
        return self

    def describe_rows(self, observations: int | None = None) -> str:
        """`observations` is what the rows stand for, if they have not been repeated."""
        used = len(self.index[self.originals])
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())
        left = f"{self.total - used:,} dropped ({reasons})" if reasons else "none dropped"
        observations = observations if self.origins is None else len(self.index)
        copies = f" They stand for {observations:,} observations." if observations else ""
        return f"{used:,} of {self.total:,} rows used, {left}.{copies}"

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
