"""Screening binary indicators against a binary outcome."""

import ast
import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.data.formula.columns import Column, clean
from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.scope import Expression, complete_rows
from formulavalid.data.formula.source import Data, RowValues, Source
from formulavalid.data.formula.subset import selected_rows
from formulavalid.data.formula.syntax import called_name, expression_tree
from formulavalid.data.formula.variables import Number
from formulavalid.dependence.description import lonely_warning
from formulavalid.errors import FormulaValidError, probability, suggestion, warn
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import on_axes
from formulavalid.reporting.document import Report
from formulavalid.screening.cutpoints import Search, best_cut, cut
from formulavalid.screening.figure import draw_forest
from formulavalid.screening.j_scores import (
    Sample,
    read_outcome,
    refuse_many_values,
    tabulate,
    tabulate_columns,
)
from formulavalid.screening.record import Screening
from formulavalid.screening.section import indicator_analysis, verdict
from formulavalid.screening.table import indicator_table

_DOT = re.compile(r"(?<=[~+])\s*\.\s*(?=[+-]|$)")


class IndicatorResults(Screening):
    """Binary indicators of one outcome, ranked by Fisher's exact test.

    Attributes
    ----------
    table : DataFrame
        A row per indicator. `supported` follows `pvalue_adjusted`, never J.
    positive : label
        The outcome's value that counts as positive.
    skipped : list of str
        The columns that ``~ .`` passed over because they are not two-valued.
    """

    @property
    def verdict(self) -> str:
        """Which indicators the data support, in plain sentences."""

        return "\n\n".join(verdict(self))

    def summary(
        self, *, title: str | None = None, template_dir: str | os.PathLike[str] | None = None
    ) -> Report:
        """The report, under `title`, with any templates in `template_dir` overriding ours."""

        return indicator_analysis(self).to_report(title, template_dir)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of the odds ratios, and return the matplotlib axes."""

        return on_axes(ax, lambda own: draw_forest(own, self.table, self.alpha))

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _evaluate(data: Dataset, code: str) -> Column:
    """A column or an expression on all rows, missing where its inputs are."""
    inputs = {name: data.columns[name] for name in data.scope.columns_in(code)}
    if (label := data.scope.label(code)) in inputs:
        return inputs[label]
    kept = complete_rows(inputs, data.index)[0]
    part = replace(data, columns=inputs).take(kept)
    labels, codes = part.scope.column(Expression(code)).labels(), np.full(len(kept), -1)
    codes[kept] = labels.codes
    return Column(pd.Categorical.from_codes(codes, labels.categories), "label")


def _measurement(code: str) -> str | None:
    """The code of x, if this is ``cut(x)``."""
    call = expression_tree(code)
    if not isinstance(call, ast.Call) or called_name(call) != "cut":
        return None
    return ast.unparse(call.args[0]) if len(call.args) == 1 and not call.keywords else cut()


def _sides(x: Array, cutpoint: float, shown: object) -> Column:
    place = f"{shown:.10g}" if isinstance(shown, float) else formats.number(shown)
    labels = [f"≤ {place}", f"> {place}"]
    return Column(
        pd.Categorical.from_codes(np.where(np.isnan(x), -1, x > cutpoint), labels), "label"
    )


def _rows_in_use(
    data: Dataset, outcome: Column, name: str, domain: Array | None
) -> tuple[Dataset, Array]:
    """The options' columns on the rows that have an outcome and some weight; and those rows."""
    reasons = {} if domain is None else {"outside the subset": ~domain}
    reasons[f"{name} missing"] = outcome.missing
    for option, label in data.options.items():
        reasons[f"{label} missing"] = data.columns[label].missing
        if option in ("sampling_weights", "freq_weights"):
            reasons[f"zero {option}"] = data.counts(option) == 0
    used = replace(data, columns={label: data.columns[label] for label in data.options.values()})
    kept = np.ones(len(data.index), bool)
    for reason, rows in reasons.items():
        used, kept = used.without(rows[kept], reason), kept & ~rows
    if used.survey is not None:
        used.survey.check()
    return used, kept


def indicators(
    formula: str,
    data: Data,
    positive: Hashable | Mapping[str, Hashable] = None,
    alpha: float = 0.05,
    method: str = "holm",
    *,
    sampling_weights: RowValues | None = None,
    strata: RowValues | None = None,
    cluster: RowValues | None = None,
    freq_weights: RowValues | None = None,
    subset: RowValues | None = None,
) -> IndicatorResults:
    """Rank binary indicators of a binary outcome, with J scores and exact tests.

    Parameters
    ----------
    formula : str
        Such as ``"ill ~ fever + I(age > 65) + cut(weight)"``, where ``cut`` seeks a number's best
        cut-point. A dot takes every other two-valued column.
    data : DataFrame or dict
        Columns may be 0/1, bool or two labels. Missing values are dropped per indicator.
    positive : label or dict, optional
        The outcome's positive value, or a dict of them by outcome and indicator. By default it is
        True, the larger number, or a word such as "yes". Failing that, it is the outcome's last
        label, and an indicator's label that goes with it.
    alpha : float
        The overall error rate of `supported`, and the level of the intervals.
    method : str
        Any method of statsmodels' `multipletests`.
    sampling_weights, strata, cluster, freq_weights, subset : optional
        As for `fit`. In a survey, tests and intervals are design-based in place of exact. Without
        `sampling_weights` or `cluster`, `strata` is a confounder, and `odds_ratio` and `pvalue` are
        Mantel and Haenszel's.

    Returns
    -------
    IndicatorResults
    """
    alpha, source = probability("alpha", alpha), Source(data)
    explicit, dots = _DOT.subn(" 1 ", formula) if isinstance(formula, str) else (formula, 0)
    if cluster is not None and sampling_weights is None:
        sampling_weights = np.ones(len(source.index))
    options = {
        "sampling_weights": sampling_weights,
        "strata": strata,
        "cluster": cluster,
        "freq_weights": freq_weights,
    }
    if sampling_weights is None:  # Outside a survey, strata are a confounder's.
        options["confounder"] = options.pop("strata")
    dataset = Dataset.read(explicit, source, options, {"cut": cut})
    syntax, label = dataset.syntax, dataset.scope.label
    if len(syntax.left) > 1 or any(len(term) > 1 for term in syntax.terms):
        raise FormulaValidError(
            "Name one outcome, and join indicators with '+'. For both at once, write I(a & b)."
        )
    name, codes = label(syntax.left[0]), [term[0] for term in syntax.terms if term]
    chosen = dict(positive) if isinstance(positive, Mapping) else {name: positive}
    response = _evaluate(dataset, syntax.left[0])
    domain = None if subset is None else selected_rows(source, subset)
    used, seen = _rows_in_use(dataset, response, name, domain)
    _, outcome, event = read_outcome(response.take(seen), name, chosen.pop(name, None))
    confounder = used.options.get("confounder")
    levels = np.asarray(used.columns[confounder].labels().codes, np.int64) if confounder else None
    sample = Sample(
        used.numbers("freq_weights"), used.survey, used.numbers("sampling_weights"), levels
    )
    # A column that is named outside every term was subtracted.
    in_terms = {
        column
        for code in codes
        if label(code) not in dataset.columns
        for column in dataset.scope.columns_in(code)
    }
    taken = (set(dataset.columns) - in_terms) | set(dataset.scope.columns_in(syntax.left[0]))
    others = (
        [column for column in dict.fromkeys(source.columns) if column not in taken] if dots else []
    )
    tables = tabulate_columns(source, others, seen, outcome, sample)
    skipped = [
        k
        for k, t in tables.items()
        if t.cells is None or (len(t.levels) < 2 and not set(t.levels) <= {0, 1})
    ]
    for key in skipped:
        del tables[key]
    columns, searches = dict[str, Column](), dict[str, Search]()
    for code in codes:
        if (inner := _measurement(code)) is None:
            columns[label(code)] = _evaluate(dataset, code)
            continue
        variable, x = Number.learn(inner, dataset.scope)
        search = best_cut(x[seen], outcome, sample, alpha)
        if search is None:
            columns[label(code)] = _sides(x, np.inf, np.inf)
            continue
        shown = variable.to_user(search.cutpoint)
        searches[label(code)] = search._replace(shown=shown)
        columns[label(code)] = _sides(x, search.cutpoint, shown)
    columns |= {k: clean(source.column(k), k) for k in chosen if k in tables}
    for key, column in columns.items():
        tables[key] = tabulate(column, key, seen, outcome, chosen.pop(key, None), sample)
        if tables[key].cells is None:
            refuse_many_values(column, key)
    for key in chosen:
        raise FormulaValidError(
            f"positive names {key!r}, which is no indicator. "
            f"{suggestion(str(key), [name, *tables])}"
        )
    if not tables:
        raise FormulaValidError(f"There is no two-valued indicator to test against {name!r}.")
    count = int(seen.sum() if sample.frequencies is None else sample.frequencies.sum())
    rows = used.describe_rows(None if sample.frequencies is None else count)
    table = indicator_table(tables, searches, sample, count, alpha, method)
    for message in lonely_warning(used.survey):
        warn(message)
    return IndicatorResults(
        " ".join(formula.split()),
        name,
        event,
        table,
        alpha,
        method,
        skipped,
        rows,
        dataset.attrs,
        used.survey,
        used.column_name("confounder") or "the given strata" if confounder else "",
    )
