"""What a term needs to be a stateful transform, for `patsy.dmatrix` and `smf.ols`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.data.formula.columns import Column, clean
from formulavalid.data.formula.scope import Expression
from formulavalid.data.formula.source import as_series
from formulavalid.data.formula.variables import Number
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


def _read(x: ArrayLike) -> tuple[Column, Array]:
    series = as_series(x, "x")
    column = clean(series, "x")
    return column, column.numbers("x", series.index)


class Transform:
    """Learns from the values that are present; a missing value gives a row of NaN."""

    def __init__(self) -> None:
        self._chunks: list[Array] = []

    def memorize_chunk(self, x: ArrayLike, *args: Any, **options: Any) -> None:
        column, values = _read(x)
        kind = column.kind if column.kind in ("date", "duration") else "number"
        self.x, self._arguments = Number(Expression("x"), "x", kind), (args, options)
        self._chunks.append(values[~np.isnan(values)])

    def memorize_finish(self) -> None:
        args, options = self._arguments
        self.learn(np.concatenate(self._chunks), *args, **options)
        self._chunks = []

    def transform(self, x: ArrayLike, *args: Any, **options: Any) -> Array | pd.DataFrame:
        values = _read(x)[1]
        present = ~np.isnan(values)
        columns = self.columns(values[present])
        basis = np.full((len(values), columns.shape[1]), np.nan)
        basis[present] = columns
        return pd.DataFrame(basis, index=x.index) if isinstance(x, pd.Series) else basis

    learn: Callable[..., None]
    columns: Callable[..., Array]


def stateful[Function: Callable[..., Any]](
    transform: type[Transform],
) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        vars(function)["__patsy_stateful_transform__"] = transform
        return function

    return mark


def apply_directly(transform: Transform, x: ArrayLike, **options: Any) -> Array | pd.DataFrame:
    """A direct call. From patsy, only a dotted name gets here, and it would relearn new data."""
    name, engine = sys._getframe(1).f_code.co_name, type(sys._getframe(2).f_locals).__module__
    if engine.startswith("formulaic"):
        raise FormulaValidError(
            f"{name}() is a patsy transform, and formulaic would learn it again from new data. "
            "Choose patsy with statsmodels.formula.options.formula_engine = 'patsy', or use "
            "formulavalid.fit."
        )
    if engine.startswith("patsy"):
        raise FormulaValidError(
            f"In a patsy formula, write {name}(...) after 'from formulavalid import {name}'. "
            "Under a dotted name, patsy would learn the basis again from new data."
        )
    transform.memorize_chunk(x, **options)
    transform.memorize_finish()
    return transform.transform(x)
