"""Which of two labels is the event."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import parse_numerals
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


def _presence(levels: Sequence[object]) -> list[int]:
    words = (str(level).casefold() for level in levels)
    return [(word in _PRESENT) - (word in _ABSENT) for word in words]


def has_natural_event(labels: pd.Categorical) -> bool:
    """Whether one level plainly means "present", as 1 and "yes" do, and "male" does not."""
    is_text = labels.categories.inferred_type == "string"
    return (
        labels.ordered
        or not is_text
        or any(_presence(labels.categories))
        or not np.isnan(parse_numerals(labels.categories)).any()
    )


def positive_level(name: str, labels: pd.Categorical, chosen: object = None) -> int:
    """The event's position among the levels: the one chosen, a word like "yes", or the last.

    In an ordered factor it is the last, whatever the words.
    """
    levels = list(labels.categories)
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
    scores = _presence(levels)
    return 0 if scores and scores[0] > scores[-1] and not labels.ordered else len(levels) - 1
