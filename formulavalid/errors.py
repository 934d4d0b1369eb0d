"""The package's one error and one warning, and helpers that word them."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from numbers import Real
from types import FrameType

PACKAGE_FOLDER = os.path.dirname(__file__)


class FormulaValidError(ValueError):
    """A fault in the formula, the data or an option. The message names the cause."""


class Unavailable(FormulaValidError, AttributeError):
    """An attribute that this model lacks. `hasattr` is False for it."""


class FormulaValidWarning(UserWarning):
    """A result was computed, but needs care: extrapolation, or a fit that did not converge."""


def warn(message: str) -> None:
    """Warn, pointing at the caller's line rather than at this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FormulaValidWarning, stacklevel=level)


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    shown = [
        repr(str(item)) if isinstance(item, str) else str(item) for item in islice(items, limit + 1)
    ]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def suggestion(name: str, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them."""
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {listing(by_folded.values(), 15)}."


def one_of[Choice: str | None](name: str, value: object, choices: Iterable[Choice]) -> Choice:
    """`value`, if it is one of `choices`."""
    allowed = list(choices)
    if not isinstance(value, str | None) or value not in allowed:
        raise FormulaValidError(f"{name} must be one of {listing(allowed, 20)}, not {value!r}.")
    return next(choice for choice in allowed if choice == value)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """`value` as an int, if it is a whole number within its limits."""
    number = value if isinstance(value, Real) and not isinstance(value, bool) else None
    if number is not None and not number < low and number <= high and number % 1 == 0:
        return int(float(number))
    shown = number if number is not None else listing([value])[:40]
    raise FormulaValidError(
        f"{name} must be a whole number from {low:,} to {high:,} (the limit), not {shown}."
    )


def probability(name: str, value: object) -> float:
    """`value`, if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise FormulaValidError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    """`value`, if it is True or False."""
    if not isinstance(value, bool):
        raise FormulaValidError(f"{name} must be True or False, not {value!r}.")
    return value
