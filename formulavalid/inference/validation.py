"""The collection of tests that `validate` returns."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from formulavalid.errors import FormulaValidError, listing, suggestion
from formulavalid.inference.result import Conclusion, TestResult
from formulavalid.inference.section import (
    disagreements,
    resampling_blocks,
    resampling_note,
    test_blocks,
    test_frame,
    test_methods,
)
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Verdict
from formulavalid.reporting.document import Report


def same_text(first: str, second: str) -> bool:
    """Whether two terms differ only in spacing and quotes."""
    blanks = str.maketrans("'", '"', " ")
    return first.translate(blanks) == second.translate(blanks)


@dataclass(frozen=True, eq=False)
class Validation:
    """The tests of a model's shape.

    Index it by test, ``validation["robust_line"]``, or by term and test,
    ``validation["vitd", "robust_line"]``.

    Attributes
    ----------
    seed : int
        Pass it as `rng` to get the same p-values again.
    alpha : float
        The level at which the verdict is drawn.
    """

    results: tuple[TestResult, ...]
    seed: int
    alpha: float
    title: str = ""
    variables: dict[str, list[str]] = field(default_factory=dict)
    rows: str = ""
    attrs: dict[str, str] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """A row per test."""
        return test_frame(self.results)

    @property
    def findings(self) -> list[str]:
        """The verdict's paragraphs, one per term, each led by its deciding test."""
        paragraphs: dict[str, list[str]] = {result.term: [] for result in self.results}
        for result in sorted(self.results, key=lambda result: not result.deciding):
            paragraphs[result.term].append(result.finding)
        if not paragraphs:
            return [
                "No pwl, step, poly or ps term stands on its own, so there is no shape to test. To "
                "test ordinary terms or an interaction, use compare."
            ]
        found = [" ".join(filter(None, sentences)) for sentences in paragraphs.values()]
        return list(filter(None, found)) or [
            " ".join(
                f"{result.name}: {result.p_text}." for result in self.results if result.pvalue >= 0
            )
            + " No deciding test was run, so there is no verdict."
        ]

    @property
    def verdict(self) -> str:
        """Whether the data support the shape, in plain sentences."""
        return "\n\n".join(self.findings)

    @property
    def pvalue(self) -> float:
        """The deciding test's p-value, where one term is tested."""
        return self._deciding("pvalue").pvalue

    @property
    def conclusion(self) -> Conclusion | None:
        """Where one term is tested: "supported", "inconclusive" or "not supported"."""
        return self._deciding("conclusion").conclusion

    def _deciding(self, wanted: str) -> TestResult:
        deciding = [result for result in self.results if result.deciding] or self.results
        if len(deciding) != 1:
            tested = listing(f"{result.term}: {result.name}" for result in deciding)
            raise FormulaValidError(
                f"There is no single deciding {wanted.replace('pvalue', 'p-value')} "
                f"({tested or 'no term was tested'}). "
                f"Use validation[term, test].{wanted}, or .table."
            )
        return deciding[0]

    def __getitem__(self, key: str | tuple[str, str]) -> TestResult:
        term, name = key if isinstance(key, tuple) else (None, key)
        found = [result for result in self.results if result.name == name]
        if not found:
            advice = suggestion(str(name), (result.name for result in self.results))
            raise FormulaValidError(f"No test {name!r} was run. {advice}")
        chosen = [
            result
            for result in found
            if term is None
            or same_text(term, result.term)
            or term in self.variables.get(result.term, [])
        ]
        if len(chosen) != 1:
            terms = listing(result.term for result in found)
            raise FormulaValidError(f"{name!r} was run for {terms}. Choose one: [term, {name!r}].")
        return chosen[0]

    def __contains__(self, name: object) -> bool:
        return any(result.name == name for result in self.results)

    def __iter__(self) -> Iterator[TestResult]:
        return iter(self.results)

    def summary(
        self, *, title: str | None = None, template_dir: str | os.PathLike[str] | None = None
    ) -> Report:
        """The verdict and the tests as a report. The arguments are `Results.summary`'s."""
        terms = dict.fromkeys(test.term for test in self)
        body: list[Element] = [Verdict(self.findings), *disagreements(self.results, self.alpha)]
        body += [block for term in terms for block in test_blocks(self.results, term, self.alpha)]
        body += resampling_blocks(self.results)
        methods, note = test_methods(self), resampling_note(self)
        found = analysis(self.title, self.attrs, body, methods, self.rows, note, self.seed)
        return found.to_report(title, template_dir)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
