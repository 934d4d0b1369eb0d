"""The left side of a formula as numbers, and errors that name its rows."""

from typing import NamedTuple

from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.outcomes import positive_level
from formulavalid.data.formula.scope import Expression
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


class Outcome(NamedTuple):
    """`y` is per trial. `event` is the level that counts as 1, where the response has labels."""

    y: Array
    event: str | None = None
    trials: Array | float = 1.0


def numbers_of(data: Dataset, code: str) -> Array:
    return data.scope.column(Expression(code)).numbers(data.scope.label(code), data.index)


def read_outcome(data: Dataset, code: str, positive: object, two_valued: bool = False) -> Outcome:
    """Labels become 0 and 1. More than two are stray text, unless it must be `two_valued`."""
    column, label = data.scope.column(Expression(code)), data.scope.label(code)
    if column.kind in ("date", "duration"):
        raise FormulaValidError(
            f"The response {label!r} holds {column.kind}s. Turn it into numbers."
        )
    if column.kind == "bool" and positive is None:
        return Outcome(column.numbers(label, data.index), "True")
    if (column.kind == "label" and not column.written_numbers) or positive is not None:
        labels = column.labels()
        if len(labels.categories) <= 2 or two_valued:
            event = positive_level(label, labels, positive)
            return Outcome((labels.codes == event).astype(float), str(labels.categories[event]))
    return Outcome(column.numbers(label, data.index))
