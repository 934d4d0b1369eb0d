"""Each group's deciding test, in one table adjusted for their number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from formulavalid.analyses.results import Results
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Validation
from formulavalid.inference.running import TESTS


def validate_group(
    tests: Sequence[str] | None, job: tuple[Results, Settings]
) -> tuple[Validation, list[dict[str, Any]]]:
    results, settings = job
    terms = results.fit.problem.terms
    deciding = [
        t.name for t in TESTS if t.deciding and any(isinstance(term, t.kind) for term in terms)
    ]
    validation = results.validation([*deciding, *(tests or [])], settings)
    rows = [
        {"term": test.term, "nobs": results.nobs}
        | results.term(test.term).headline(settings.alpha)
        | {"pvalue": test.pvalue, "n_resamples": test.n_resamples}
        | {
            "note": " ".join(
                [*results.warnings, test.note if math.isnan(test.pvalue) else ""]
            ).strip()
        }
        for test in validation
        if test.deciding
    ]
    return validation, rows or [{"nobs": results.nobs}]


@dataclass(frozen=True, eq=False)
class GroupValidation:
    """Each group's deciding test, adjusted for the number of groups.

    Index it by group for that group's own `Validation`, whose p-values are not adjusted.

    Attributes
    ----------
    table : DataFrame
        A row per group and tested term: its main estimates, `pvalue`, `pvalue_adjusted`,
        `supported`, and in `note` the reason why a group failed.
    seed : int
        Pass it as `rng` to get the same p-values again.
    """

    table: pd.DataFrame
    validations: dict[Any, Validation]
    seed: int
    alpha: float
    method: str

    def __getitem__(self, key: Any) -> Validation:
        return self.validations[key]

    @property
    def verdict(self) -> str:
        """In which groups the data support the shape."""
        from formulavalid.analyses.group_report import verdict

        return "\n\n".join(verdict(self))

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table}"
