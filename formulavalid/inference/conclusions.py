"""From a deciding test's p-value to its conclusion."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import name_rows
from formulavalid.dependence.description import correlation_words, plain_words
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.inference.result import Conclusion, TestResult
from formulavalid.reporting import formats

# Two p-values tell different stories if they lie this factor apart.
MARKED = 4
# A shape that no more rows than this carry cannot be told from outliers.
_TOO_FEW = 2
SEES_MORE = "The test makes use of the errors' model, and so can see more than the fit's intervals."
# Cohen's (1988) large effect, as a share of the variance.
LARGE = 0.26


def _is_independent(errors: ErrorModel) -> bool:
    return errors.rows.units is None and not errors.estimates.correlated


def is_doubtful(result: TestResult, errors: ErrorModel, alpha: float) -> bool:
    """Whether the fit shows a large effect that the test does not accept."""
    # Unequal variance alone misleads the textbook, and hides nothing but a very large effect.
    # So do a survey's weights.
    is_grouped = not _is_independent(errors) and errors.fit.problem.survey is None
    large = result.explained >= LARGE or errors.is_plain or is_grouped
    return result.pvalue > alpha and result.textbook_pvalue <= alpha / MARKED and large


def obstacle(errors: ErrorModel) -> str:
    """Why a large effect is not enough here, and what would settle it."""
    estimates, rows = errors.estimates, errors.rows
    if errors.fit.problem.survey is not None:
        return "It could come from the survey's clusters or weights; more PSUs would settle it."
    if rows.units is not None and errors.request.cov_type != "nonrobust":
        return (
            f"It could come from chance differences among the {rows.count:,} groups; more "
            "groups would settle it."
        )
    if estimates.correlated and estimates.axis is not None:
        x = estimates.axis.label
        if not estimates.likely_correlation.reach:
            return (
                f"Noise that the rows at one {x} share could produce it; more values of {x} "
                "would settle it."
            )
        return (
            f"Serial correlation along {x} could produce it. A longer series may settle it, or "
            "time=False if the rows are known to be independent."
        )
    if estimates.variance is not None or errors.sandwich_units is not None:
        return "It rests on the noisiest rows; more data there would settle it."
    return "It rests on a few large residuals; more data near them would settle it."


@dataclass(frozen=True)
class Without:
    """A test run again without some rows, and whether the fit's shape is then plainly `changed`."""

    result: TestResult
    changed: bool = False


def _hanging(
    result: TestResult,
    errors: ErrorModel,
    suspects: list[int],
    rerun: Callable[[list[int]], Without | None],
    alpha: float,
) -> tuple[list[int], TestResult] | None:
    """The fewest of the suspects without which the finding is another.

    A large effect that is in doubt, with nothing else to blame, hangs on all of them.
    """
    effect = result.textbook_pvalue if is_doubtful(result, errors, alpha) else result.pvalue
    blamed = is_doubtful(result, errors, alpha) and _is_independent(errors)
    for count in range(1, len(suspects) + 1):
        if (found := rerun(suspects[:count])) is None or not found.result.pvalue >= 0:
            return None
        other = found.result
        # The textbook still sees an effect if one of the rows that carry it is left.
        lost = effect <= min(alpha, other.pvalue / MARKED) and other.pvalue > alpha
        lost = lost and not other.textbook_pvalue <= alpha / MARKED
        clear = max(alpha / MARKED**2, 1.5 / (1 + (other.n_resamples or np.inf)))
        gained = other.pvalue <= min(clear, alpha) and result.pvalue > alpha
        changed = found.changed and other.pvalue <= alpha
        if lost or gained or changed or (blamed and count == len(suspects)):
            return suspects[:count], other
    return None


def concluded(
    result: TestResult,
    errors: ErrorModel,
    index: pd.Index,
    suspects: list[int],
    rerun: Callable[[list[int]], Without | None],
    alpha: float,
) -> TestResult:
    """With its `conclusion`, and a finding to match. `rerun` leaves out some of the `suspects`."""
    if not result.pvalue >= 0 or 0 < result.n_resamples < 1 / alpha - 1:
        return replace(result, conclusion="inconclusive")
    rejected, finding = result.pvalue <= alpha, result.finding
    conclusion: Conclusion = "supported" if rejected else "not supported"
    undecided = f"The evidence for {result.claim} is inconclusive"
    if is_doubtful(result, errors, alpha):
        conclusion = "inconclusive"
        textbook = formats.p_equals(result.textbook_pvalue, 999 * bool(result.n_resamples))
        finding = (
            f"{undecided} ({result.p_text}). The data show a departure that would be clear if the "
            f"errors were {plain_words(errors)} ({textbook}). "
            f"{obstacle(errors)}{result.description}"
        )
    elif errors.has_few_groups:
        finding += f" With only {errors.rows.count} groups, the test is model-based."
    if errors.estimates.correlated and errors.rows.units is None and conclusion != "inconclusive":
        finding += f" This allows for errors that are {correlation_words(errors)}."
        along_x = (
            any(x.key == axis.key for term in errors.fit.problem.terms for x in term.axes)
            if (axis := errors.estimates.axis)
            else False
        )
        if rejected and result.n_resamples and errors.fit.problem.noise.is_plain and not along_x:
            finding += f" {SEES_MORE}"
    if (hanging := _hanging(result, errors, suspects, rerun, alpha)) is None:
        return replace(result, conclusion=conclusion, finding=finding)
    rows, other = hanging
    named, them = (
        name_rows(index, np.isin(np.arange(len(index)), rows)),
        "it" if len(rows) == 1 else "them",
    )
    follows = f"Without {them}, {other.finding[:1].lower()}{other.finding[1:]}"
    if rejected and (other.pvalue <= alpha or len(rows) > _TOO_FEW):
        finding += f" This finding hangs on {named}. {follows}"
    else:
        evidence = result.p_text
        if is_doubtful(result, errors, alpha):
            evidence = (
                f"the textbook's test rejects ({textbook}) and the robust one does not ({evidence})"
            )
        conclusion = "inconclusive"
        finding = (
            f"{undecided}: it hangs on {named}. With {them}, {evidence}. {follows} Checking "
            f"{'that row' if len(rows) == 1 else 'those rows'} would settle it."
        )
    return replace(
        result, conclusion=conclusion, finding=finding, influential=tuple(index[sorted(rows)])
    )
