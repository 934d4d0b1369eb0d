"""Which of two labels is the event."""

from collections.abc import Sequence
from typing import Any

from formulavalid.errors import FormulaValidError, listing

_PRESENT = {"yes", "y", "true", "t", "1", "positive", "pos", "+", "present", "case", "event"}
_PRESENT |= {
    "dead",
    "died",
    "ill",
    "sick",
    "diseased",
    "exposed",
    "success",
    "да",
    "ja",
    "oui",
    "sí",
}
_ABSENT = {"no", "n", "false", "0", "negative", "neg", "-", "absent", "control", "none", "alive"}
_ABSENT |= {"healthy", "well", "normal", "unexposed", "failure", "нет", "не", "nein", "non"}


def positive_level(name: str, levels: Sequence[Any], chosen: Any = None) -> int:
    """The position of the event among `levels`: the one chosen, a word like 'yes', or the last."""
    if len(levels) > 2:
        raise FormulaValidError(
            f"{name!r} must have two values, but has {len(levels):,}: {listing(levels, 8)}. "
            f"Recode it, or write a comparison such as I({name} == ...) or I({name} > ...)."
        )
    if chosen is not None:
        for position, level in enumerate(levels):
            if str(level) == str(chosen) or level == chosen:
                return position
        raise FormulaValidError(
            f"{name!r} has no value {chosen!r} to take as positive. It has {listing(levels)}."
        )
    words = [str(level).casefold() for level in levels]
    scores = [(word in _PRESENT) - (word in _ABSENT) for word in words]
    return 0 if scores and scores[0] > scores[-1] else len(levels) - 1
