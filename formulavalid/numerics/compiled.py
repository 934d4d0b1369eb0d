"""How kernels are compiled: once, cached on disk, and with the GIL released."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause. numba sends this event only when its cache has nothing."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        if not self.shown and started.data["dispatcher"].__module__.startswith("formulavalid."):
            self.shown = True
            print("formulavalid: compiling kernels for first use (a few seconds)", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Function) -> Function:
    """Compile `function` at its first call."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**options)(function))
