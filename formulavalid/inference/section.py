"""The table of tests, and the figure of a null distribution."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.inference.covariance import Covariance
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Format, Heading, Note, Table, each
from formulavalid.reporting.canvas import GREY, RED, label_axes, legend
from formulavalid.reporting.references import Method

# Degrees of freedom past which t is as good as normal.
_MANY = 100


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


def _reported(tests: Iterable[TestResult]) -> list[TestResult]:
    """Without those that do not apply, or that nothing calls for."""
    tests = list(tests)
    shown = [
        test
        for test in tests
        if test.deciding or (test.pvalue >= 0 and (test.finding or not test.incidental))
    ]
    return shown or tests


def _titled(tests: Sequence[TestResult]) -> pd.DataFrame:
    titles = pd.Index([test.title for test in tests], name="test of")
    return test_frame(tests).reset_index().set_axis(titles)


def test_blocks(results: Sequence[TestResult], term: str, alpha: float) -> list[Element]:
    """The table of one term's tests."""
    if not (tests := _reported(test for test in results if test.term == term)):
        return []
    notes: dict[str, list[str]] = {}
    for test in tests:
        notes.setdefault(test.note, []).append(test.name)
    deciding = [i for i, test in enumerate(tests) if test.deciding]
    remarks = [
        f"{tests[i].name} decides the verdict, at level {formats.percent(alpha)}." for i in deciding
    ]
    remarks += [f"{formats.series(names)}: {note}" for note, names in notes.items() if note]
    labels = {"test": "name", "statistic": "statistic", "pvalue": "p", "null": "null hypothesis"}
    cells = {
        "pvalue": pvalue_cells([test.n_resamples for test in tests]),
        "statistic": each(formats.number),
    }
    return [Table.of(f"Tests of {term}", _titled(tests), labels, cells, remarks, deciding)]


def disagreements(results: Sequence[TestResult], alpha: float) -> list[Element]:
    """Where the papers' own tests say otherwise than the verdict."""
    terms = dict.fromkeys(test.term for test in results)
    found = {term: _disagreement([t for t in results if t.term == term], alpha) for term in terms}
    return [Note(f"For {term}, {text}") for term, text in found.items() if text]


def resampling_blocks(results: Sequence[TestResult]) -> list[Element]:
    """Each test's resamples, the deciding ones' null distributions, and what was not run."""
    resampled = [test for test in _reported(results) if test.n_resamples]
    reasons: dict[str, list[str]] = {}
    for test in (own for own in results if not (own.pvalue >= 0 or own.deciding)):
        reasons.setdefault(test.note, []).append(test.name)
    blocks: list[Element] = []
    if resampled:
        labels = {"term": "term"} if len({test.term for test in resampled}) > 1 else {}
        labels |= {"test": "name", "n_resamples": "resamples", "mc_error": "Monte Carlo s.e. of p"}
        cells = {
            "n_resamples": each("{:,}".format),
            "mc_error": each(partial(formats.number, digits=2)),
        }
        blocks.append(Table.of("Resamples", _titled(resampled), labels, cells))
    blocks += [
        Note(f"Not run: {formats.series([*dict.fromkeys(names)])}. {reason}", "small")
        for reason, names in reasons.items()
    ]
    blocks += [
        _null_figure(own) for own in resampled if own.deciding and own.null_distribution.size
    ]
    return [Heading("Details of the tests"), *blocks] if blocks else []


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
    return [Method(test.method, test.references) for test in _reported(tests)]


def draw_null(ax: Axes, test: TestResult) -> None:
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


def dof_note(covariance: Covariance, contrasts: Array, in_order: bool = True) -> str:
    """Without it, a p-value would seem not to follow from its estimate and standard error. The
    contrasts may be `in_order` with a table's rows."""
    if not covariance.doubts or not len(contrasts):
        return ""
    dof = np.asarray(covariance.dof(contrasts))
    if not dof.min() < _MANY:
        return ""
    each = [formats.number(own, 2) if own < _MANY else f"over {_MANY}" for own in dof]
    if len(dof) > 3 or not (in_order or len(dof) == 1):
        return (
            f"Intervals and p use each row's own degrees of freedom, down to {each[dof.argmin()]}."
        )
    return f"Intervals and p use {formats.series(each)} degrees of freedom."
