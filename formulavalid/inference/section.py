"""The table of tests, and the figure of a null distribution."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulavalid.inference.result import TestResult
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Format, Table, each
from formulavalid.reporting.canvas import GREY, RED, label_axes, legend
from formulavalid.reporting.references import Method

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def test_frame(tests: Sequence[TestResult]) -> pd.DataFrame:
    names = ["term", "statistic", "pvalue", "n_resamples", "mc_error", "deciding", "null", "note"]
    rows = [[getattr(test, name) for name in names] for test in tests]
    return pd.DataFrame(rows, pd.Index([test.name for test in tests], name="test"), names)


def pvalue_cells(resamples: Iterable[int]) -> Format:
    """A format for p-values that knows each row's resampling floor."""
    return lambda values: [formats.pvalue(p, n) for p, n in zip(values, resamples, strict=True)]


def _disagreement(tests: Sequence[TestResult], alpha: float) -> str:
    deciding = next((test for test in tests if test.deciding and test.pvalue >= 0), None)
    others = [t for t in tests if t.classical and t.pvalue >= 0]
    differing = [
        t.name for t in others if deciding and (t.pvalue <= alpha) != (deciding.pvalue <= alpha)
    ]
    if not differing or deciding is None:
        return ""
    verb = "disagrees" if len(differing) == 1 else "disagree"
    names = f"{formats.series(differing)} {verb} with {deciding.name}"
    if deciding.about_last:
        return f"{names}, which asks only about the last break, where the others ask about any."
    if deciding.pvalue <= alpha:
        return f"{names}. The classical tests can be conservative, so the robust one decides."
    return (
        f"{names}. The classical tests assume independent errors of equal variance, and find false "
        "shapes where that fails, so the robust one decides."
    )


def test_blocks(results: Sequence[TestResult], term: str, alpha: float) -> list[Element]:
    """The null distribution of one term's deciding test, and the table of its tests."""
    tests = [test for test in results if test.term == term]
    if not tests:
        return []
    frame = test_frame(tests)
    notes: dict[str, list[str]] = {}
    for test in tests:
        notes.setdefault(test.note, []).append(test.name)
    deciding = [i for i, test in enumerate(tests) if test.deciding]
    remarks = [
        f"{tests[i].name} decides the verdict, at level {formats.percent(alpha)}." for i in deciding
    ]
    remarks += [f"{formats.series(names)}: {note}" for note, names in notes.items() if note]
    table = Table.of(
        f"Tests of {term}",
        frame,
        {
            "statistic": "statistic",
            "pvalue": "p",
            "n_resamples": "resamples",
            "null": "null hypothesis",
        },
        {
            "pvalue": pvalue_cells(frame["n_resamples"]),
            "statistic": each(formats.number),
            "n_resamples": each(lambda n: f"{n:,}" if n else formats.ABSENT),
        },
        [*remarks, _disagreement(tests, alpha)],
        deciding,
    )
    return [table, *(_null_figure(tests[i]) for i in deciding if len(tests[i].null_distribution))]


def _null_figure(test: TestResult) -> Figure:
    caption = f"The {test.name} statistic where {test.null}, and its observed value."
    alt = (
        f"Histogram of resampled statistics; the observed one is {formats.number(test.statistic)} "
        f"({test.p_text})."
    )
    return Figure(caption, alt, partial(draw_null, test=test), HALF)


def resampling_note(tests: Iterable[TestResult]) -> str:
    resampled = [test for test in tests if test.n_resamples]
    if not resampled:
        return ""
    counts = formats.series([f"{n:,}" for n in sorted({test.n_resamples for test in resampled})])
    shown = [test for test in resampled if test.deciding] or resampled
    error = formats.number(max(max(test.mc_error, 1 / (test.n_resamples + 1)) for test in shown), 2)
    which = "the deciding p-value" if shown[0].deciding else "a p-value"
    return f"Resamples: {counts}. Monte Carlo standard error of {which}: at most {error}."


def test_methods(tests: Iterable[TestResult]) -> list[Method]:
    return [Method(test.method, test.references) for test in tests]


def draw_null(ax: "Axes", test: TestResult) -> None:
    counts, edges = np.histogram(test.null_distribution, 40)
    bars = ax.stairs(counts, edges, fill=True, color=GREY, alpha=0.5)
    # A far-off value would squeeze the histogram to a sliver, so an arrow points to it.
    far = test.statistic > edges[-1] + 3 * (edges[-1] - edges[0]) or test.statistic < edges[
        0
    ] - 3 * (edges[-1] - edges[0])
    if far:
        right = test.statistic > edges[-1]
        (mark,) = ax.plot(
            edges[-1 if right else 0], counts.max() / 12, ">" if right else "<", color=RED, ms=9
        )
    else:
        mark = ax.axvline(test.statistic, color=RED, lw=1.8)
    legend(ax, [bars, mark], ["resamples", f"observed: {formats.number(test.statistic)}"])
    label_axes(ax, f"{test.name} statistic", "count")
