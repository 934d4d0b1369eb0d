"""The table of tests, and the report of a validation on its own."""

from collections.abc import Iterable, Sequence
from functools import partial

from formulavalid.analyses.residual_figures import draw_null
from formulavalid.inference.result import TestResult, Validation
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import HALF, Element, Figure, Format, Table, Verdict, each
from formulavalid.reporting.document import Analysis

_CLASSICAL = ("least_squares_line", "closest_line", "rlrt")


def pvalue_cells(resamples: Iterable[int]) -> Format:
    """A format for p-values that knows each row's resampling floor."""
    return lambda values: [formats.pvalue(p, n) for p, n in zip(values, resamples, strict=True)]


def _disagreement(tests: Sequence[TestResult], alpha: float) -> str:
    deciding = next((test for test in tests if test.deciding and test.pvalue >= 0), None)
    others = [t for t in tests if t.name in _CLASSICAL and t.pvalue >= 0]
    differing = [
        t.name for t in others if deciding and (t.pvalue <= alpha) != (deciding.pvalue <= alpha)
    ]
    if not differing or deciding is None:
        return ""
    names = (
        f"{formats.series(differing)} disagree{'s' * (len(differing) == 1)} with {deciding.name}"
    )
    if "break" in deciding.null:
        return f"{names}, which asks only about the last break, where the others ask about any."
    if deciding.pvalue <= alpha:
        return f"{names}. The classical tests can be conservative, so the robust one decides."
    return (
        f"{names}. The classical tests assume independent errors of equal variance, and find false "
        "shapes where that fails, so the robust one decides."
    )


def test_blocks(validation: Validation, term: str) -> list[Element]:
    """The null distribution of one term's deciding test, and the table of its tests."""
    tests = [test for test in validation if test.term == term]
    if not tests:
        return []
    frame = validation.table[validation.table["term"] == term]
    notes: dict[str, list[str]] = {}
    for test in tests:
        notes.setdefault(test.note, []).append(test.name)
    deciding = [i for i, test in enumerate(tests) if test.deciding]
    remarks = [
        f"{tests[i].name} decides the verdict, at level {formats.percent(validation.alpha)}."
        for i in deciding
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
        [*remarks, _disagreement(tests, validation.alpha)],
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


def test_methods(validation: Validation) -> list[str]:
    return [test.method for test in validation]


def validation_analysis(validation: Validation) -> Analysis:
    terms = dict.fromkeys(test.term for test in validation)
    body = [
        Verdict(validation.findings),
        *(block for term in terms for block in test_blocks(validation, term)),
    ]
    note = resampling_note(validation)
    return analysis(
        validation.title,
        validation.attrs,
        body,
        test_methods(validation),
        validation.rows,
        note,
        validation.seed,
    )
