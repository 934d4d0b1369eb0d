"""How kernels run: compiled once, cached on disk, and with the GIL released.

Loading numba takes half a second, and compiling takes several. So a process that makes one small
analysis may have Python run the same code instead, for as long as that is quicker.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from types import FunctionType
from typing import Any, cast

import numpy as np
lazy import numba
lazy from numba.core import event

# Python runs kernels on up to this many rows, for this many seconds in all.
_FEW_ROWS, _PATIENCE = 500, 0.6
_seconds_left = 0.0


@contextmanager
def one_analysis() -> Iterator[None]:
    """Within it, kernels are compiled only once that pays."""
    global _seconds_left
    _seconds_left = _PATIENCE
    try:
        yield
    finally:
        _seconds_left = 0.0


def is_interpreted(rows: float) -> bool:
    return _seconds_left > 0 and rows <= _FEW_ROWS


def side_by_side(count: int) -> Iterable[Any]:
    """In a kernel, `range` for a loop whose turns are independent. Python takes them at once."""
    return (slice(count),)


@cache
def _announce_compiling() -> None:
    """Explains the pause. numba sends this event only when its cache has nothing."""

    class Notice(event.Listener):  # type: ignore[misc]
        shown = False

        def on_start(self, started: event.Event) -> None:
            if not self.shown and started.data["dispatcher"].__module__.startswith("formulavalid."):
                self.shown = True
                message = "formulavalid: compiling kernels for first use (a few seconds)"
                print(message, file=sys.stderr)

        def on_end(self, ended: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())


class _Kernel:
    """If it `is_light`, its work is in proportion to the length of its first argument."""

    def __init__(self, function: Callable[..., Any], is_light: bool) -> None:
        self._function, self._is_light = function, is_light

    def _linked(self, form: str, **names: Any) -> Callable[..., Any]:
        """The function, with each kernel that it calls in that form."""
        code, scope = self._function.__code__, self._function.__globals__
        called = (name for name in code.co_names if isinstance(scope.get(name), _Kernel))
        names |= {name: getattr(scope[name], form) for name in called}
        return FunctionType(code, scope | names)

    @cached_property
    def interpreted(self) -> Callable[..., Any]:
        return self._linked("interpreted")

    @cached_property
    def compiled(self) -> Any:
        _announce_compiling()
        function = self._linked("compiled", side_by_side=range)
        options = {"nogil": True, "error_model": "numpy"}
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            return numba.njit(**options)(function)

    def __call__(self, *arguments: Any) -> Any:
        global _seconds_left
        if not (self._is_light and _seconds_left > 0 and is_interpreted(len(arguments[0]))):
            return self.compiled(*arguments)
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            found = self.interpreted(*arguments)
        _seconds_left -= time.perf_counter() - start
        return found


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A loop that is compiled at its first call."""
    return cast(Function, _Kernel(function, is_light=False))


def row_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """The same for one pass over the rows of its first argument, which Python may run too."""
    return cast(Function, _Kernel(function, is_light=True))
