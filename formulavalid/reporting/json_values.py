"""Blocks as values that strict JSON can hold."""

import math

import numpy as np
import pandas as pd

from formulavalid.reporting.blocks import Element, Figure, Table


def json_value(value: object) -> object:
    """Strict JSON has no NaN, which becomes null, and no infinity, which becomes a string."""
    if isinstance(value, dict):
        return {str(key): json_value(own) for key, own in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [json_value(own) for own in value]
    if value is None or pd.isna(value):
        return None
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return pd.Timestamp(value).isoformat()
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, bool | int | float) else str(value)


def json_block(block: Element) -> dict[str, object]:
    if isinstance(block, Table):
        columns = [{"key": c.key, "label": c.label, "values": c.values} for c in block.columns]
        return {
            "kind": block.kind,
            "caption": block.caption,
            "columns": columns,
            "notes": block.notes,
        }
    if isinstance(block, Figure):
        return {"kind": block.kind, "caption": block.caption, "alt": block.alt}
    return {"kind": block.kind, **vars(block)}
