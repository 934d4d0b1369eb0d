"""Fit a shape from a formula, and test whether the data support it.

Names load on first use, so that importing the package, and ``--help``, are instant.
"""

from formulavalid.errors import FormulaValidError, FormulaValidWarning
from formulavalid.version import __version__ as __version__
lazy import formulavalid.datasets as datasets
lazy from formulavalid.analyses.comparison import compare
lazy from formulavalid.analyses.groups import GroupResults, fit_groups
lazy from formulavalid.analyses.model import Model, fit
lazy from formulavalid.analyses.results import Results
lazy from formulavalid.analyses.shapes import ShapeResults, shapes
lazy from formulavalid.data.readers.table import read_table
lazy from formulavalid.inference.validation import Validation
lazy from formulavalid.reporting.document import Report, report
lazy from formulavalid.screening.indicators import IndicatorResults, indicators
lazy from formulavalid.screening.j_scores import cluster_distance, j_score
lazy from formulavalid.terms.poly.transform import poly
lazy from formulavalid.terms.ps.transform import ps
lazy from formulavalid.terms.pwl.transform import pwl
lazy from formulavalid.terms.step.transform import step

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
