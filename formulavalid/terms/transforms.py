"""`poly`, `pwl` and `ps` as patsy stateful transforms, for `patsy.dmatrix` and `smf.ols`."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import Column, clean
from formulavalid.data.formula.scope import Expression
from formulavalid.data.formula.source import as_series
from formulavalid.data.formula.variables import Number
from formulavalid.design.margin import Margin
from formulavalid.errors import FormulaValidError, one_of
from formulavalid.numerics.arrays import Array
from formulavalid.terms.poly.term import learn_polynomials
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.pwl.term import check_positions, segment_columns

Function = TypeVar("Function", bound=Callable[..., Any])


def _read(x: Any) -> tuple[Column, Array]:
    series = as_series(x, "x")
    column = clean(series, "x")
    return column, column.numbers("x", series.index)


class _Transform:
    """Learns from the values that are present; a missing value gives a row of NaN."""

    def __init__(self) -> None:
        self._chunks: list[Array] = []

    def memorize_chunk(self, x: Any, *args: Any, **options: Any) -> None:
        column, values = _read(x)
        kind = column.kind if column.kind in ("date", "duration") else "number"
        self.x, self._arguments = Number(Expression("x"), "x", kind), (args, options)
        self._chunks.append(values[~np.isnan(values)])

    def memorize_finish(self) -> None:
        args, options = self._arguments
        self.learn(np.concatenate(self._chunks), *args, **options)
        self._chunks = []

    def transform(self, x: Any, *args: Any, **options: Any) -> Any:
        values = _read(x)[1]
        present = ~np.isnan(values)
        columns = self.columns(values[present])
        basis = np.full((len(values), columns.shape[1]), np.nan)
        basis[present] = columns
        return pd.DataFrame(basis, index=x.index) if isinstance(x, pd.Series) else basis

    learn: Callable[..., None]
    columns: Callable[..., Array]


class _Poly(_Transform):
    def learn(self, x: Array, degree: int) -> None:
        self.polynomials = learn_polynomials("poly()", x, np.ones(len(x)), degree)[0]
        self.norm = np.sqrt(len(x))

    def columns(self, x: Array) -> Array:
        return np.asarray(self.polynomials.values(x)[:, 1:] / self.norm)


class _Pwl(_Transform):
    def learn(self, x: Array, *others: Any, at: Any = None, flat: Any = None, **_: Any) -> None:
        if at is None or others:
            raise FormulaValidError(
                "pwl() can search for breaks only as a term of its own in formulavalid.fit. "
                "Elsewhere, and in interactions, give their positions: pwl(x, at=[24]). "
                "For a break per group, use fit_groups."
            )
        self.flat = one_of("flat", flat, (None, "left", "right"))
        self.breaks = check_positions("pwl()", self.x.from_user(at), x)

    def columns(self, x: Array) -> Array:
        columns = segment_columns(x, self.breaks, self.flat)
        if self.flat != "left":  # Then the intercept is the first segment's own.
            columns[:, 0] += self.breaks[0]
        return columns


class _Ps(_Transform):
    def learn(self, x: Array, *args: Any, **options: Any) -> None:
        if {"by", "subject", "z"} & set(options) or any(np.ndim(arg) for arg in args):
            raise FormulaValidError("Surfaces, by= and subject= need formulavalid.fit.")
        self.smooth = Smooth("ps", (self.x,), (Margin.learn("ps()", x, *args, **options),))

    def columns(self, x: Array) -> Array:
        return self.smooth.continued({"x": x}, [np.inf])[0].to_array()


def _stateful(transform: type[_Transform]) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        vars(function)["__patsy_stateful_transform__"] = transform
        return function

    return mark


def _apply(transform: _Transform, x: Any, **options: Any) -> Any:
    """A direct call. From patsy, only a dotted name gets here, and it would relearn new data."""
    caller = sys._getframe(1)
    if type(sys._getframe(2).f_locals).__module__.startswith("patsy"):
        name = caller.f_code.co_name
        raise FormulaValidError(
            f"In a patsy formula, write {name}(...) after 'from formulavalid import {name}'. "
            "Under a dotted name, patsy would learn the basis again from new data."
        )
    transform.memorize_chunk(x, **options)
    transform.memorize_finish()
    return transform.transform(x)


@_stateful(_Poly)
def poly(x: Any, degree: int) -> Any:
    """Polynomials of degree 1 to `degree`, orthonormal on the data.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    degree : int
        The highest degree.

    Returns
    -------
    ndarray or DataFrame
        A column per degree.
    """
    return _apply(_Poly(), x, degree=degree)


@_stateful(_Pwl)
def pwl(x: Any, *, at: Any = None, flat: str | None = None) -> Any:
    """The columns of a broken line with known breaks.

    Inside `fit`, the term also searches for its breaks.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    at : array_like
        The positions of the breaks.
    flat : {None, "left", "right"}
        An outer segment to hold level.

    Returns
    -------
    ndarray or DataFrame
        A column per sloped segment, whose coefficient is that segment's slope.
    """
    return _apply(_Pwl(), x, at=at, flat=flat)


@_stateful(_Ps)
def ps(x: Any, k: int | None = None, **options: Any) -> Any:
    """The basis of a P-spline, without its constant.

    Outside `fit`, nothing is penalised.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    k : int, optional
        The number of basis functions, the constant included.
    **options
        `degree`, `order`, `basis` and `period`, as in the formula term.

    Returns
    -------
    ndarray or DataFrame
        k − 1 columns.
    """
    return _apply(_Ps(), x, k=k, **options)


def ranef(*args: Any, **options: Any) -> Any:
    """Stands for the term wherever it is not a term of its own."""
    raise FormulaValidError(
        "ranef() must be a term of its own. For a slope, use ranef(g, slope=x)."
    )
