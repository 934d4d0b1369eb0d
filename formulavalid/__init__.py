"""Fit a shape from a formula, and test whether the data support it.

Names load on first use, so that importing the package, and ``--help``, are instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from formulavalid.errors import FormulaValidError, FormulaValidWarning
from formulavalid.version import __version__ as __version__

if TYPE_CHECKING:
    from formulavalid import datasets
    from formulavalid.analyses.comparison import compare
    from formulavalid.analyses.groups import GroupResults, fit_groups
    from formulavalid.analyses.model import Model, fit
    from formulavalid.analyses.shapes import ShapeResults, shapes
    from formulavalid.data.readers.table import read_table
    from formulavalid.inference.validation import Validation
    from formulavalid.reporting.document import Report, report
    from formulavalid.screening.indicators import IndicatorResults, indicators
    from formulavalid.screening.j_scores import cluster_distance, j_score
    from formulavalid.terms.poly.transform import poly
    from formulavalid.terms.ps.transform import ps
    from formulavalid.terms.pwl.transform import pwl
    from formulavalid.terms.step.transform import step

__all__ = [
    "FormulaValidError",
    "FormulaValidWarning",
    "GroupResults",
    "IndicatorResults",
    "Model",
    "Report",
    "Results",
    "ShapeResults",
    "Validation",
    "cluster_distance",
    "compare",
    "datasets",
    "fit",
    "fit_groups",
    "indicators",
    "j_score",
    "poly",
    "ps",
    "pwl",
    "read_table",
    "report",
    "shapes",
    "step",
]
_HOMES = {
    "analyses.comparison": ["compare"],
    "analyses.groups": ["GroupResults", "fit_groups"],
    "analyses.model": ["Model", "fit"],
    "analyses.results": ["Results"],
    "analyses.shapes": ["ShapeResults", "shapes"],
    "data.readers.table": ["read_table"],
    "inference.validation": ["Validation"],
    "reporting.document": ["Report", "report"],
    "screening.indicators": ["IndicatorResults", "indicators"],
    "screening.j_scores": ["cluster_distance", "j_score"],
    "terms.poly.transform": ["poly"],
    "terms.ps.transform": ["ps"],
    "terms.pwl.transform": ["pwl"],
    "terms.step.transform": ["step"],
}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return importlib.import_module(f"{__name__}.datasets")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
