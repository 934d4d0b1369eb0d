"""The test that a term has no effect at all."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.inference.alternatives import free_columns, random_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.shape_test import Departure, shape_test
from formulavalid.inference.wald import wald_test

_WORDS = "the term has no effect"


def any_effect(
    fitted: FittedTerm[Term], settings: Settings, searches: Sequence[Departure] = ()
) -> TestResult:
    """Free columns get a Wald test. Beside a penalised part or `searches`, each is one of several
    departures from the model without the term."""
    fit, members = fitted.fit, fitted.members
    departures = [*searches]
    departures += [
        partial(random_columns, block=own.standardised(fit.block(own)))
        for own in members
        if own.penalties
    ]
    if not departures:
        contrasts = np.vstack([np.eye(len(fit.solution.coef))[fit.span(own)] for own in members])
        if not len(contrasts):
            return TestResult("not tested")
        return wald_test(fit, fitted.model.covariance, contrasts, _WORDS)
    free = np.hstack([own.fixed_columns(fit.problem.points) for own in members])
    departures += [partial(free_columns, columns=free)] if free.shape[1] else []
    null = NullModel(
        fitted.errors, members, [], fitted.term.axes[0].key if fitted.term.axes else ""
    )
    return shape_test(null, departures, _WORDS, settings, any_one=len(departures) > 1)
