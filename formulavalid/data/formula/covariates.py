"""The design of the ordinary terms, built by patsy from factors that are already clean."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import patsy

from formulavalid import limits
from formulavalid.data.formula.pickling import portable
from formulavalid.data.formula.scope import Expression, Scope
from formulavalid.data.formula.variables import Factor, Number
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class _Input:
    """One factor of the formula: numbers, labels, or a matrix of `width` columns."""

    expression: Expression
    variable: Number | Factor | None
    width: int = 1
    contrast: object = None

    def __reduce__(self) -> tuple[object, ...]:
        return _Input, (self.expression, self.variable, self.width, portable(self.contrast))

    def wrap(self, values: Array) -> Array | pd.Categorical:
        """The form that patsy takes without a loop over the rows."""
        if not isinstance(self.variable, Factor):
            return values
        labels = pd.Categorical.from_codes(values, self.variable.levels, validate=False)
        labels.contrast = self.contrast
        return labels

    def read(self, scope: Scope) -> Array | pd.Categorical:
        if self.variable is not None:
            return self.wrap(self.variable.read(scope))
        return _matrix(scope.evaluate(self.expression), self.expression, scope)


def _matrix(value: object, expression: Expression, scope: Scope) -> Array:
    label, matrix = scope.label(expression.code), np.asarray(value)
    if matrix.dtype.kind not in "biuf" or len(matrix) != len(scope.index):
        raise FormulaValidError(f"{label} must give numbers, in one row for each row of the data.")
    scope.refuse_undefined(expression, ~np.isfinite(matrix).all(axis=1), "not finite")
    return matrix.astype(float)


def _learn_input(code: str, scope: Scope) -> tuple[_Input, Array | pd.Categorical]:
    expression, label = Expression(code), scope.label(code)
    value = None
    if label in scope.columns:
        column = scope.columns[label]
    elif np.ndim(value := scope.evaluate(expression)) == 2 and np.shape(value)[1] > 1:
        matrix = _matrix(value, expression, scope)
        return _Input(expression, None, matrix.shape[1]), matrix
    else:
        column = scope.checked(value, expression)
    if column.kind not in ("label", "bool") or column.written_numbers:
        kind = "number" if column.kind == "label" else column.kind
        return _Input(expression, Number(expression, label, kind)), column.numbers(
            label, scope.index
        )
    labels = column.labels()
    chosen = getattr(value, "levels", None)
    levels = labels.categories if chosen is None else pd.Index(list(chosen))
    if len(levels) < 2:
        raise FormulaValidError(
            f"{label} has only one level ({listing(levels)}) in the rows used. Remove the "
            "term, or the column whose missing values dropped the other levels."
        )
    factor = Factor(expression, label, levels)
    learnt = _Input(expression, factor, len(levels), getattr(value, "contrast", None))
    return learnt, learnt.wrap(labels.codes if chosen is None else factor.convert(column))


class Covariates:
    """The ordinary `terms`, each a tuple of factor codes."""

    key = "ordinary terms"

    def __init__(self, terms: list[tuple[str, ...]], scope: Scope) -> None:
        self._terms = terms
        codes = dict.fromkeys(code for term in self._terms for code in term)
        self._names = {code: scope.formula.restore(code) for code in codes}
        learnt = {code: _learn_input(code, scope) for code in codes}
        self._inputs = {code: entry for code, (entry, _) in learnt.items()}
        self._check_size(len(scope.index))
        self.names, self.owners = ["Intercept"] * len(terms), ["Intercept"] * len(terms)
        if codes:
            spans = self._design_info.term_name_slices.items()
            self.names = self._design_info.column_names
            self.owners = [name for name, span in spans for _ in range(span.start, span.stop)]
        self.matrix = self._build({code: value for code, (_, value) in learnt.items()}, scope)

    def _check_size(self, rows: int) -> None:
        widths = {
            term: math.prod(self._inputs[code].width for code in term) for term in self._terms
        }
        total = sum(widths.values())
        if total > limits.COEFFICIENTS or total * rows > limits.DENSE_CELLS:
            widest = max(widths, key=lambda term: widths[term])
            raise FormulaValidError(
                f"The ordinary terms need about {total:,} columns of {rows:,} rows, most for "
                f"{':'.join(self._names[code] for code in widest)}. The limits are "
                f"{limits.COEFFICIENTS:,} columns and {limits.DENSE_CELLS:,} cells. "
                "For a factor with many levels, use ranef()."
            )

    @property
    def codes(self) -> list[str]:
        return list(self._inputs)

    @property
    def factor_names(self) -> dict[str, list[str]]:
        """Each term's, under the name that `owners` gives it."""
        names = ([self._names[code] for code in term] for term in self._terms)
        return {":".join(own): own for own in names}

    @property
    def variables(self) -> list[Number | Factor]:
        return [entry.variable for entry in self._inputs.values() if entry.variable is not None]

    @property
    def reference_levels(self) -> dict[str, Hashable]:
        """Of each factor that is coded against one."""
        found, columns = dict[str, Hashable](), "\n".join(self.names)
        for code, entry in self._inputs.items():
            name, factor = self._names[code], entry.variable
            if isinstance(factor, Factor):
                absent = [own for own in factor.levels if f"{name}[T.{own}]" not in columns]
                found |= {name: absent[0]} if len(absent) == 1 else {}
        return found

    def has_means_of(self, factor: Factor, scope: Scope) -> bool:
        """Whether a term here gives each level of `factor` its own mean."""
        columns = scope.columns_in(factor.expression.code)
        mains = (self._inputs[term[0]].variable for term in self._terms if len(term) == 1)
        return any(
            isinstance(other, Factor)
            and len(other.levels) == len(factor.levels)
            and scope.columns_in(other.expression.code) == columns
            for other in mains
        )

    @cached_property
    def _design_info(self) -> patsy.DesignInfo:
        """Rebuilt from the levels alone, since patsy's own cannot be pickled."""
        samples = {
            self._names[code]: entry.wrap(
                np.zeros(1, int) if entry.variable is not None else np.zeros((1, entry.width))
            )
            for code, entry in self._inputs.items()
        }
        terms = [patsy.Term([patsy.LookupFactor(self._names[c]) for c in t]) for t in self._terms]
        try:
            return patsy.design_matrix_builders([terms], lambda: iter([samples]), 0)[0]
        except Exception as error:
            cause = getattr(error, "message", error)
            raise FormulaValidError(f"A factor's coding cannot be applied: {cause}.") from None

    def _build(self, values: dict[str, object], scope: Scope) -> Array:
        if not self._inputs:
            return np.ones((len(scope.index), len(self.names)))
        data = {self._names[code]: value for code, value in values.items()}
        keep_all = patsy.NAAction(NA_types=[])
        (matrix,) = patsy.build_design_matrices([self._design_info], data, NA_action=keep_all)
        return np.asarray(matrix)

    def read(self, scope: Scope) -> Array:
        return self._build({code: entry.read(scope) for code, entry in self._inputs.items()}, scope)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_design_info"}
