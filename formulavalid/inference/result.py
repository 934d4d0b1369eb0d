"""What a test gives."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.references import Reference

type Detail = float | int | bool | str
type Conclusion = Literal["supported", "inconclusive", "not supported"]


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
    conclusion : {"supported", "inconclusive", "not supported"} or None
        A deciding test's. "inconclusive" means that these data cannot tell the shape from serial
        correlation, a few rows or a few subjects, or that the test could not be run.
    influential : tuple
        The labels of the few rows on which a deciding test's finding hangs, if it does.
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
    details: dict[str, Detail] = field(default_factory=dict)
    name: str = ""
    title: str = ""
    term: str = ""
    # A report shows it only where it has a finding.
    incidental: bool = False
    deciding: bool = False
    references: tuple[Reference, ...] = ()
    # It asks the deciding test's question, under the textbook's assumptions.
    classical: bool = False
    # Its null already has some of the shape, such as all breaks but the last.
    about_last: bool = False
    conclusion: Conclusion | None = None
    # Where this test did not reject: the p-value for independent normal errors of equal variance,
    # and the share of the simpler model's residual sum of squares that the shape explains.
    textbook_pvalue: float = math.nan
    explained: float = math.nan
    # What the test would support, such as "a break in age".
    claim: str = ""
    # What the fit shows, for a verdict that is inconclusive.
    description: str = ""
    influential: tuple[Hashable, ...] = ()

    @classmethod
    def exact_fit(cls, null: str) -> TestResult:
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
