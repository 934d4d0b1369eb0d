"""What a test gives, and the collection of them that `validate` returns."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.errors import FormulaValidError, listing, suggestion
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats

if TYPE_CHECKING:
    from formulavalid.reporting.document import Report


class Inapplicable(Exception):
    """A test cannot be computed here. The message says why, and goes in the table."""


@dataclass(frozen=True)
class TestResult:
    """One test of one term.

    Attributes
    ----------
    null : str
        The null hypothesis, in words.
    statistic, pvalue : float
        NaN if the test does not apply; `note` then says why.
    n_resamples : int
        0 for a test that needs none.
    null_distribution : ndarray
        The statistic in the first 10,000 resamples.
    finding : str
        What the result means, in plain sentences.
    method : str
        How the test was done, for a methods paragraph.
    details : dict
        Further numbers particular to the test.
    """

    __test__ = False  # Not for pytest to collect.

    null: str
    statistic: float = math.nan
    pvalue: float = math.nan
    n_resamples: int = 0
    null_distribution: Array = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    note: str = ""
    finding: str = ""
    method: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    term: str = ""
    deciding: bool = False

    @classmethod
    def exact_fit(cls, null: str) -> "TestResult":
        """The result where the null model leaves only rounding error."""
        return cls(null, 0.0, 1.0, note="The simpler model fits exactly.")

    @property
    def mc_error(self) -> float:
        """The Monte Carlo standard error of `pvalue`."""
        if not self.n_resamples:
            return math.nan
        return math.sqrt(self.pvalue * (1 - self.pvalue) / self.n_resamples)

    @property
    def p_text(self) -> str:
        """The p-value as it is written in a sentence."""
        return formats.p_equals(self.pvalue, self.n_resamples)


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
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """A row per test."""
        names = [
            "term",
            "statistic",
            "pvalue",
            "n_resamples",
            "mc_error",
            "deciding",
            "null",
            "note",
        ]
        rows = [[getattr(result, name) for name in names] for result in self.results]
        index = pd.Index([result.name for result in self.results], name="test")
        return pd.DataFrame(rows, index, names)

    @property
    def findings(self) -> list[str]:
        """The verdict's paragraphs, one per term, each led by its deciding test."""
        paragraphs: dict[str, list[str]] = {result.term: [] for result in self.results}
        for result in sorted(self.results, key=lambda result: not result.deciding):
            paragraphs[result.term].append(result.finding)
        if not paragraphs:
            return [
                "No pwl, poly or ps term stands on its own, so there is no shape to test. To "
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
        deciding = [result for result in self.results if result.deciding] or self.results
        if len(deciding) != 1:
            tested = listing(f"{result.term}: {result.name}" for result in deciding)
            raise FormulaValidError(
                f"There is no single deciding p-value ({tested or 'no term was tested'}). "
                "Use validation[term, test].pvalue, or .table."
            )
        return deciding[0].pvalue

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
    ) -> "Report":
        """The verdict and the tests as a report. The arguments are `Results.summary`'s."""
        from formulavalid.inference.section import validation_analysis

        return validation_analysis(self).to_report(title, template_dir)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
