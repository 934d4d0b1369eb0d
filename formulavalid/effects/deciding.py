"""A term's deciding test, run again without the rows on which it might hang."""

from collections.abc import Callable

import numpy as np

from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.influence import suspect_rows
from formulavalid.fitting.nuisance import population_columns
from formulavalid.inference.conclusions import Without, concluded
from formulavalid.inference.result import TestResult


def with_conclusion[Fitted: FittedTerm[Term]](
    fitted: Fitted, run: Callable[[Fitted], TestResult], alpha: float
) -> TestResult:
    model, term = fitted.model, fitted.term

    def rerun(rows: list[int]) -> Without | None:
        if (smaller := model.without(rows)) is None:
            return None
        other = type(fitted)(smaller, smaller.fit.problem.named(term))
        return Without(run(other), fitted.differs_from(other, alpha))

    result, points = run(fitted), model.fit.problem.points
    straight = (points[x.key][:, None] - points[x.key].mean() for x in term.axes)
    found = suspect_rows(model.fit, np.hstack([*population_columns(model.fit, [term]), *straight]))
    return concluded(result, model.errors, model.data.index, found, rerun, alpha)
