"""What a screening found, as plain values."""

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from formulavalid.data.formula.survey import Survey


@dataclass(frozen=True, eq=False)
class Screening:
    formula: str
    outcome: str
    positive: Hashable
    table: pd.DataFrame
    alpha: float
    method: str
    skipped: list[str]
    rows: str
    attrs: dict[str, str]
    survey: Survey | None = None
    confounder: str = ""
