"""The test that a term has no effect at all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.inference.alternatives import free_columns, random_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import Departure, shape_test
from formulavalid.inference.wald import wald_test

_WORDS = "the term has no effect"


def either(first: TestResult, second: TestResult) -> TestResult:
    """Two tests of one null, joined by Bonferroni's rule."""
    best = min(first, second, key=lambda own: own.pvalue)
    return replace(best, pvalue=min(2 * best.pvalue, 1.0))


def any_effect(
    fitted: FittedTerm[Term], settings: Settings, searches: Sequence[Departure] = ()
) -> TestResult:
    """Free columns get a Wald test, and a penalised part is tested beside them. With `searches`,
    they are one of several departures from the model without the term."""
    fit, members = fitted.fit, fitted.members
    free = np.hstack([own.fixed_columns(fit.problem.points) for own in members])
    key = fitted.term.axes[0].key if fitted.term.axes else ""
    if searches:
        departures = [*searches]
        departures += [partial(free_columns, columns=free)] if free.shape[1] else []
        null = NullModel(fitted.errors, members, [], key)
        return shape_test(null, departures, _WORDS, settings, any_one=len(departures) > 1)
    rows, found = np.eye(len(fit.solution.coef)), []
    contrasts = np.vstack(
        [rows[fit.span(own)][own.roughness == 0 if own.penalties else ...] for own in members]
    )
    if len(contrasts):
        with suppress(Inapplicable):  # A few clusters may still show the penalised part.
            found.append(wald_test(fit, fitted.model.covariance, contrasts, _WORDS))
    if blocks := [own.standardised(fit.block(own)) for own in members if own.penalties]:
        null = NullModel(fitted.errors, members, [free], key)
        departures = [partial(random_columns, block=own) for own in blocks]
        found.append(shape_test(null, departures, _WORDS, settings))
    return reduce(either, found) if found else TestResult("not tested")
