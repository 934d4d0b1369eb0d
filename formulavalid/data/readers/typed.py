"""Formats whose values carry their own types: Parquet, Feather, ORC and JSON."""

import importlib
import json

import pandas as pd
lazy import pyarrow

from formulavalid.data.readers.header import column_names
from formulavalid.data.readers.sheet import ReadOptions, Sheet
from formulavalid.errors import FormulaValidError


def read_arrow(module: str, content: bytes, options: ReadOptions) -> pd.DataFrame:
    """`module` names pyarrow's reader."""
    table = importlib.import_module(f"pyarrow.{module}").read_table(pyarrow.BufferReader(content))
    frame = table.to_pandas()
    for field in table.schema:
        # Beside a missing value, whole numbers become floats, which would merge long identifiers.
        is_whole = pyarrow.types.is_integer(field.type) and field.name in frame
        if (
            is_whole
            and frame[field.name].dtype.kind == "f"
            and frame[field.name].abs().max() >= 2**53
        ):
            frame[field.name] = table[field.name].cast("string").to_pylist()
    return frame


def read_json(content: bytes, options: ReadOptions, lines: bool = False) -> Sheet:
    """A list of records, one record to a line, or an object of columns."""
    text = content.decode(options.encoding) if options.encoding else content
    data = [json.loads(line) for line in text.splitlines() if line] if lines else json.loads(text)
    if isinstance(data, dict) and "data" in data and ("columns" in data or "schema" in data):
        cells = pd.DataFrame(data["data"], columns=data.get("columns"), dtype=object)
    else:
        cells = pd.DataFrame(data, dtype=object)
    nested = cells.map(lambda cell: isinstance(cell, dict | list)).any()
    names = column_names(cells, options.wanted)
    if nested.all() or isinstance(cells.columns, pd.RangeIndex):
        raise FormulaValidError(
            'The JSON is not a table. It must be a list of records, as in [{"x": 1, "y": 2}].'
        )
    cells.loc[:, nested] = cells.loc[:, nested].astype(str)
    return Sheet(names, names, cells, ".")
