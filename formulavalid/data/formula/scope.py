"""The complete rows of a table, and the evaluation of formula code on them."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy

from formulavalid.data.formula.columns import Column, clean, name_rows
from formulavalid.data.formula.names import AliasedFormula
from formulavalid.data.formula.namespace import Namespace
from formulavalid.data.formula.pickling import portable
from formulavalid.data.formula.syntax import called_name, compared_with_text, expression_tree
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


def complete_rows(
    columns: Mapping[str, Column], index: pd.Index, missing: str = "drop"
) -> tuple[Array, dict[str, int]]:
    """The mask of rows with nothing missing, and how many each column lacks."""
    kept, counts = np.ones(len(index), bool), {}
    for name, column in columns.items():
        if (absent := column.missing).any():
            if missing == "raise":
                raise FormulaValidError(
                    f"{name!r} is missing in {name_rows(index, absent)}. "
                    "Use missing='drop' to leave such rows out."
                )
            kept &= ~absent
            counts[name] = int(absent.sum())
    return kept, counts


@dataclass
class Expression:
    """Formula code, with whatever its stateful transforms learnt from the training rows."""

    code: str
    learnt: tuple[str, dict[str, Any]] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        code, transforms = self.learnt or (self.code, {})
        return Expression, (self.code, (code, {k: portable(v) for k, v in transforms.items()}))


@dataclass
class Scope:
    """Clean columns under their names, on the rows that `index` labels."""

    formula: AliasedFormula
    namespace: Namespace
    columns: dict[str, Column]
    index: pd.Index
    _series: dict[str, pd.Series] = field(default_factory=dict)

    def label(self, code: str) -> str:
        """A column's plain name, or an expression as it was written."""
        return self._column_name(code) or self.formula.restore(code)

    def _column_name(self, code: str) -> str | None:
        # A caller's array has no alias. A column's own name may also be a function's.
        is_array = code in self.columns and code not in self.namespace
        return self.formula.column(code) or (code if is_array else None)

    def columns_in(self, code: str) -> list[str]:
        names = (node.id for node in ast.walk(expression_tree(code)) if isinstance(node, ast.Name))
        return list(dict.fromkeys(filter(None, map(self._column_name, names))))

    def _variables(self, code: str) -> dict[str, pd.Series]:
        """The columns in `code`. Numbers written as text are numbers, unless it wants labels."""
        found = {}
        for node in ast.walk(expression_tree(code)):
            if isinstance(node, ast.Name) and (name := self._column_name(node.id)) is not None:
                column = self.columns[name]
                if node.id not in compared_with_text(code) and column.is_numerals:
                    found[node.id] = pd.Series(column.numbers(name, self.index), self.index)
                    continue
                if name not in self._series:
                    self._series[name] = column.to_series(self.index)
                found[node.id] = self._series[name]
        return found

    def _learn(self, code: str, environment: patsy.EvalEnvironment) -> tuple[str, dict[str, Any]]:
        called = (called_name(node) for node in ast.walk(expression_tree(code)))
        functions = (self.namespace.get(name) for name in called if name)
        if not any(hasattr(function, "__patsy_stateful_transform__") for function in functions):
            return code, {}
        factor, state = patsy.EvalFactor(code), dict[str, Any]()
        for number in range(factor.memorize_passes_needed(state, environment)):
            factor.memorize_chunk(state, number, self._variables(code))
            factor.memorize_finish(state, number)
        return state["eval_code"], state["transforms"]

    def evaluate(self, expression: Expression) -> Any:
        """The value of an expression; its first evaluation trains its transforms."""
        environment = patsy.EvalEnvironment([self.namespace])
        try:
            with np.errstate(all="ignore"):
                if expression.learnt is None:
                    expression.learnt = self._learn(expression.code, environment)
                code, transforms = expression.learnt
                inner = environment.with_outer_namespace(transforms)
                return inner.eval(code, inner_namespace=self._variables(expression.code))
        except FormulaValidError:
            raise
        except Exception as error:
            self._check_texts(self.columns_in(expression.code))
            cause = error.__cause__ if isinstance(error, patsy.PatsyError) else None
            raise FormulaValidError(
                f"{self.label(expression.code)} cannot be computed: "
                f"{self.formula.restore(str(getattr(error, 'message', None) or cause or error))}"
                f"{self._constants(expression)}"
            ) from None

    def _constants(self, expression: Expression) -> str:
        """A sentence on the inputs that never vary, which defeat any scaling or basis."""
        found = []
        for name in self.columns_in(expression.code):
            if len(self.index) > 1 and len(levels := self.columns[name].labels().categories) == 1:
                found.append(f" {name!r} is constant: it is {levels[0]} in every row used.")
        return "".join(found)

    def refuse_undefined(self, expression: Expression, rows: Array, fault: str) -> None:
        """Name the `rows` at which an expression has no usable value, and its inputs there."""
        if not rows.any():
            return
        first = int(np.argmax(rows))
        inputs = [
            f"{name} = {self.columns[name].labels()[first]}"
            for name in self.columns_in(expression.code)
        ]
        cause = self._constants(expression) if rows.all() else ""
        example = f" In row {self.index[first]}, {' and '.join(inputs)}." if inputs else ""
        raise FormulaValidError(
            f"{self.label(expression.code)!r} is {fault} in {name_rows(self.index, rows)}."
            f"{cause or example + ' Correct those rows or leave them out.'}"
        )

    def _check_texts(self, names: Iterable[str]) -> None:
        """Stray text in a number column is the usual cause of a failed expression."""
        for name in names:
            if self.columns[name].written_numbers:
                self.columns[name].numbers(name, self.index)

    def column(self, expression: Expression) -> Column:
        """An expression with one value per row, none of them missing."""
        name = self._column_name(expression.code)
        if name is not None:
            return self.columns[name]
        return self.checked(self.evaluate(expression), expression)

    def checked(self, value: Any, expression: Expression) -> Column:
        label = self.label(expression.code)
        if type(value).__name__ == "_CategoricalBox":
            (name, *_), boxed = self.columns_in(expression.code) or [""], value.data
            direct = name and boxed is self._series.get(name)
            column = self.columns[name] if direct else self.checked(boxed, expression)
            return Column(column.labels(), "label")
        if isinstance(value, pd.Series) and not value.index.equals(self.index):
            # A caller's own Series has joined in, and pandas has aligned the result to both.
            alignable = value.index.is_unique and self.index.isin(value.index).all()
            value = value.reindex(self.index) if alignable else value
        if np.shape(value) not in ((len(self.index),), (len(self.index), 1)):
            raise FormulaValidError(
                f"{label} must give one value for each of the {len(self.index):,} rows."
            )
        series = pd.Series(value) if np.ndim(value) == 1 else pd.Series(np.ravel(value))
        column = clean(series, label)
        self.refuse_undefined(expression, column.missing, "undefined")
        if column.kind == "number":
            self.refuse_undefined(expression, np.isinf(column.values), "infinite")
        return column
