"""Does each term matter at all, and is it more than a straight line?"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import wald_test
from formulavalid.numerics.progress import waiting
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.registry import kind_of
from formulavalid.terms.testing import run_tests

Row = tuple[str, float, float, float, float]


def _tried(test: Callable[[], TestResult]) -> TestResult:
    try:
        return test()
    except Inapplicable, Unidentified:
        return TestResult("not tested")


def _ordinary(model: FittedModel) -> Iterator[Row]:
    """A term is tested together with the interactions that contain it, or the answer would depend
    on their coding."""
    covariates = model.fit.problem.ordinary.covariates
    owners = np.array(covariates.owners)
    factors = {name: frozenset(own) for name, own in covariates.factor_names.items()}
    for name, own in factors.items():
        chosen = np.flatnonzero([own <= factors.get(owner, frozenset()) for owner in owners])
        contrasts = np.eye(len(owners), len(model.fit.solution.coef))[chosen]
        if not own or not len(chosen):
            continue
        if (
            "Intercept" not in owners
            and (constant := model.fit.problem.ordinary.constant) is not None
            and constant[chosen].any()
        ):
            # These levels stand in for the intercept, so only their differences are an effect.
            contrasts = np.linalg.svd(constant[None, chosen])[2][1:] @ contrasts
        found = _tried(partial(wald_test, model.fit, model.covariance, contrasts, ""))
        yield name, len(contrasts), found.statistic, found.pvalue, np.nan


def _shaped(fitted: FittedTerm[Term], settings: Settings) -> Row:
    kind = kind_of(fitted.term)
    found = _tried(partial(kind.any_effect, fitted, settings.named(fitted.term.label)))
    if kind.nonlinear is not None:
        beyond = [_tried(partial(kind.nonlinear, fitted, settings))]
    else:
        beyond = [
            *run_tests([fitted], [test.name for test in kind.tests if test.deciding], settings)
        ]
    return (
        fitted.term.label,
        fitted.edf,
        found.statistic,
        found.pvalue,
        beyond[0].pvalue if beyond else np.nan,
    )


def anova(
    model: FittedModel, terms: Sequence[FittedTerm[Term]], settings: Settings
) -> pd.DataFrame:
    with single_threaded_blas(), waiting("testing"):
        rows = [*_ordinary(model), *(_shaped(own, settings) for own in terms)]
    names = ["term", "edf", "statistic", "pvalue", "pvalue_nonlinear"]
    return pd.DataFrame(rows, columns=names).set_index("term").astype(float)
