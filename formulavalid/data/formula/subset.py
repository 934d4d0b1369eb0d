"""The rows that a query or a mask selects."""

import re

import pandas as pd

from formulavalid.data.formula.columns import clean
from formulavalid.data.formula.names import mentioned
from formulavalid.data.formula.namespace import caller_variables
from formulavalid.data.formula.source import RowValues, Source
from formulavalid.data.formula.syntax import compared_with_text
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.numerics.arrays import Array


def _plain_name(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name.strip("`"))


def _for_query(source: Source, query: str) -> pd.DataFrame:
    """With numbers that were kept as text made numbers, unless the query compares them to text."""
    code = re.sub(r"`[^`]*`", lambda match: _plain_name(match[0]), query).replace("@", "")
    texts, data, numbers = compared_with_text(code), source.to_pandas(), {}
    for name in mentioned(query):
        if name in data and _plain_name(name) not in texts:
            column = clean(data[name], name)
            if column.is_numerals:
                numbers[name] = column.numbers(name, data.index)
    return data.assign(**numbers)


def _evaluate(source: Source, query: str, option: str) -> object:
    try:
        return _for_query(source, query).eval(
            query, engine="python", local_dict=dict(caller_variables()), global_dict={}
        )
    except Exception as error:
        unknown = [name for name in mentioned(query) if name not in source.names]
        advice = f" {suggestion(unknown[0], source.names)}" if unknown else ""
        raise FormulaValidError(f"{option} cannot be computed: {error}.{advice}") from None


def selected_rows(source: Source, subset: RowValues, option: str = "subset") -> Array:
    """A mask. A row for which the condition is missing is not selected."""
    if isinstance(subset, str) and subset not in source.names:
        found = _evaluate(source, subset, option)
    else:
        found = source.resolve(option, subset)[1]
    if not isinstance(found, pd.Series) or (column := clean(found, option)).kind != "bool":
        raise FormulaValidError(
            f"{option} must be a condition that is True or False in each row, such as "
            "\"sex == 'F'\"."
        )
    kept: Array = column.values == 1
    if not kept.any():
        raise FormulaValidError(f"{option} keeps no rows.")
    return kept
