"""Running a test under its name, and turning a refusal into a row of the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult


@dataclass(frozen=True)
class Test[Subject]:
    """A test of a fitted term, or of a pair of models. It is named after its function, and
    reports give it the `title`.
    """

    __test__ = False  # Not for pytest to collect.

    run: Callable[[Subject, Settings], TestResult]
    title: str
    deciding: bool = False
    # It asks the deciding test's question, under the textbook's assumptions.
    classical: bool = False
    # Its finding describes the shape, and so is left unsaid unless the shape is supported.
    descriptive: bool = False
    # Its finding is moot, and so left unsaid, if the earlier test of this name plainly rejects.
    unless: str = ""
    # A report shows it only where it has a finding.
    incidental: bool = False
    applies: Callable[[Subject], bool] = lambda subject: True

    @property
    def name(self) -> str:
        return self.run.__name__

    def outcome(self, subject: Subject, label: str, settings: Settings) -> TestResult:
        """The result for the term called `label`, or the reason why there is none."""
        try:
            result = self.run(subject, settings)
        except (Inapplicable, FormulaValidError) as reason:
            finding = f"The shape of {label} cannot be tested. {reason}" if self.deciding else ""
            result = TestResult("not tested", note=str(reason), finding=finding)
        if result.finding and 0 < result.n_resamples < 1 / settings.alpha - 1:
            finding = (
                f"{self.name} needs more than {result.n_resamples} resamples to reach a verdict at "
                "this level."
            )
            result = replace(result, finding=finding)
        return replace(
            result,
            name=self.name,
            title=self.title,
            incidental=self.incidental,
            term=label,
            deciding=self.deciding,
            classical=self.classical,
        )


def selected(names: Sequence[str] | None, available: list[str]) -> list[str]:
    """The tests that were asked for; all of them by default."""
    chosen = available if names is None else [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in available:
            raise FormulaValidError(
                f"There is no test {name!r} here. {suggestion(str(name), available)}"
            )
    return chosen
