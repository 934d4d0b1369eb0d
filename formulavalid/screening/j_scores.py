"""Dronov and Fomenko's cluster distance and J score."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.data.formula.columns import Column, clean
from formulavalid.data.formula.outcomes import has_natural_event, positive_level
from formulavalid.data.formula.source import Source, as_series
from formulavalid.data.formula.survey import Survey
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks
from formulavalid.screening.partitions import j_scores
from formulavalid.screening.strata import common_odds
lazy from formulavalid.screening.fourfold import count_tables


@dataclass(frozen=True)
class Tabulated:
    """An indicator against the outcome.

    `cells` is (present and positive, present and negative, absent and positive, absent and
    negative), and `levels` is (absent, present). With more than two values, `cells` is None.
    `totals` holds each PSU's weighted cells in a survey, or each stratum's.
    """

    cells: tuple[float, float, float, float] | None
    levels: tuple[Hashable, ...]
    totals: Array | None = None


@dataclass(frozen=True)
class Sample:
    """The rows with an outcome: how often each occurs, or in a `survey` its sampling weight.
    `strata` are the codes of a confounder."""

    frequencies: Array | None = None
    survey: Survey | None = None
    weights: Array | None = None
    strata: Array | None = None

    @property
    def is_simple(self) -> bool:
        return self.frequencies is None and self.survey is None and self.strata is None

    def odds(self, cells: ArrayLike, totals: Array | None) -> tuple[float, float]:
        """The numerator and denominator of an indicator's odds ratio."""
        if totals is None:
            return common_odds(np.array([cells]))
        return common_odds(totals if self.survey is None else totals.sum(axis=0, keepdims=True))


def read_outcome(
    column: Column, name: str, positive: Hashable = None
) -> tuple[Array, Array, Hashable]:
    """Which rows have an outcome, which of those are positive, and the positive level."""
    labels = column.labels()
    levels = list(labels.categories)
    if len(levels) < 2:
        raise FormulaValidError(
            f"The outcome {name!r} must have two values, but has {len(levels)}."
        )
    event, seen = positive_level(name, labels, positive), labels.codes >= 0
    return seen, labels.codes[seen] == event, levels[event]


def _from_counts(counts: Array, levels: tuple[Hashable, ...]) -> Tabulated:
    _, _, seen, positive, present, both, others = counts
    cells = (both, present - both, positive - both, seen - positive - present + both)
    return Tabulated(None if others else cells, levels)


def tabulate(
    column: Column, name: str, seen: Array, outcome: Array, positive: Hashable, sample: Sample
) -> Tabulated:
    """One column of any type. Where neither value means "present", as with male and female, the
    one that goes with the positive outcome is taken."""
    labels = column.take(seen).labels()
    levels = list(labels.categories)
    if len(levels) > 2:
        return Tabulated(None, tuple(levels))
    present = positive_level(name, labels, positive)
    # Rows with no value go to a fifth cell.
    places = np.where(labels.codes < 0, 4, 2 * (labels.codes != present) + ~outcome)
    cells, totals = np.bincount(places, sample.frequencies, 5)[:4].astype(float), None
    if (units := sample.strata if sample.survey is None else sample.survey.units) is not None:
        weights = sample.frequencies if sample.weights is None else sample.weights
        totals = np.bincount(5 * units + places, weights, 5 * (units.max() + 1)).reshape(-1, 5)[
            :, :4
        ]
    agree, differ = sample.odds(cells, totals)
    swapped = agree < differ and positive is None and not has_natural_event(labels)
    order = [2, 3, 0, 1] if swapped else [0, 1, 2, 3]
    levels = levels[:: -1 if bool(present) == swapped else 1]
    return Tabulated(
        tuple(cells[order]), tuple(levels), None if totals is None else totals[:, order]
    )


def tabulate_columns(
    source: Source, names: list[str], seen: Array, outcome: Array, sample: Sample
) -> dict[str, Tabulated]:
    """Many columns; those with a plain numeric dtype are counted together."""
    frame, found = source.to_pandas(), {}
    dtypes, places = list(frame.dtypes), {name: i for i, name in enumerate(source.columns)}
    plain = [
        name
        for name in names
        if sample.is_simple
        and name in places
        and name not in source.repeated
        and isinstance(dtypes[places[name]], np.dtype)
        and dtypes[places[name]].kind in "biuf"
    ]
    for span in chunks(len(plain), 1, max(2**20 // max(len(frame), 1), 1)):
        block = frame.take([places[name] for name in plain[span]], axis=1).to_numpy(float).T
        values = np.require(block if seen.all() else block[:, seen], float, ["C", "W"])
        for name, counts in zip(plain[span], count_tables(values, outcome), strict=True):
            kind = {"b": bool, "f": float}.get(dtypes[places[name]].kind, int)
            levels = tuple(map(kind, sorted({counts[0], counts[1]}))) if counts[2] else ()
            found[name] = _from_counts(counts, levels)
    return {
        name: found.get(name)
        or tabulate(clean(source.column(name), name), name, seen, outcome, None, sample)
        for name in names
    }


def refuse_many_values(column: Column, name: str) -> None:
    """Raise the error that lists a column's values."""
    positive_level(name, column.labels())


def j_statistics(cells: Array) -> dict[str, Array]:
    """J and its companions for (m, 4) tables; NaN where a margin is empty."""
    a, b, c, d = cells.T
    n = cells.sum(axis=1)
    mismatches, valid = np.minimum(b + c, a + d), (a + b) * (c + d) * (a + c) * (b + d) > 0
    scores = np.full((3, len(n)), np.nan)
    scores[:, valid] = j_scores(n[valid], mismatches[valid], np.minimum(a + c, b + d)[valid])
    return {
        "mismatches": mismatches.astype(np.int64),
        "distance": (2 * mismatches * (n - mismatches)).astype(np.int64),
        "J": scores[0],
        "J_pvalue": scores[1],
        "J_log10_pvalue": scores[2] / np.log(10),
    }


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[pd.Series, Source]:
    aligned = isinstance(first, pd.Series)
    frame: pd.DataFrame = second
    if not isinstance(second, pd.DataFrame):
        if np.ndim(second) == 2:
            frame = pd.DataFrame(np.asarray(second))
        else:
            frame = as_series(second, "indicator").to_frame("indicator")
        aligned = aligned and not frame.index.equals(pd.RangeIndex(len(frame)))
    source = Source(frame)
    series = as_series(first, "outcome")
    return source.resolve("outcome", series if aligned else series.array)[1], source


def j_score(outcome: ArrayLike, indicator: ArrayLike) -> float | Array:
    """The share of all two-class partitions that lie at least as far from the outcome.

    J is near 1 whenever both variables are rare, related or not. For a test, use `indicators`.

    Parameters
    ----------
    outcome : array_like
        Two values of any type.
    indicator : array_like
        Two values of any type, or a matrix with an indicator per column. Rows with a missing
        value are left out, for each indicator apart.

    Returns
    -------
    float or ndarray
        In a matrix, a constant column gives NaN.

    Examples
    --------
    >>> j_score([1, 1, 1, 0, 1, 1, 1, 0], [0, 1, 1, 0, 0, 1, 1, 0]) == 118 / 127
    True
    """
    series, source = _paired(outcome, indicator)
    source = Source(
        source.data.set_axis(
            source.columns if not source.repeated else range(len(source.columns)), axis=1
        )
    )
    seen, positive, _ = read_outcome(clean(series, "outcome"), "outcome")
    tables = tabulate_columns(source, source.columns, seen, positive, Sample())
    for name, table in tables.items():
        if table.cells is None:
            refuse_many_values(clean(source.column(name), name), name)
    scores = j_statistics(np.array([table.cells for table in tables.values()]).reshape(-1, 4))["J"]
    if np.ndim(indicator) == 2:
        return scores
    if np.isnan(scores[0]):
        raise FormulaValidError("The indicator or the outcome is constant, so there is no J score.")
    return float(scores[0])


def cluster_distance(a: ArrayLike, b: ArrayLike) -> int:
    """The sum, over objects, of how many others one labelling groups it with and the other not.

    Parameters
    ----------
    a, b : array_like
        Two labellings of the same objects, with any number of classes. Objects that lack either
        label are left out.

    Returns
    -------
    int

    Examples
    --------
    >>> cluster_distance([1, 1, 1, 0, 1, 1, 1, 0], [0, 1, 1, 0, 0, 1, 1, 0])
    24
    """
    series, source = _paired(a, as_series(b, "b"))
    first, second = (
        clean(own, "labels").labels().codes.astype(np.int64)
        for own in (series, source.column("indicator"))
    )
    first, second = (codes[(first >= 0) & (second >= 0)] for codes in (first, second))

    def pairs(codes: Array) -> int:
        return int(np.sum(np.unique(codes, return_counts=True)[1] ** 2))

    return pairs(first) + pairs(second) - 2 * pairs(first * (second.max(initial=0) + 1) + second)
