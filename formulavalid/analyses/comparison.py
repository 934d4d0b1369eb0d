"""Senko's method for any nested pair of models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from formulavalid.analyses.model import solve_and_warn
from formulavalid.analyses.pair import PAIR_TESTS, Pair
from formulavalid.analyses.request import FitOptions, read_request, specify
from formulavalid.data.formula.source import Data, Source
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.errors import FormulaValidError
from formulavalid.fitting.influence import suspect_rows
from formulavalid.fitting.nuisance import population_columns
from formulavalid.inference.conclusions import Without, concluded
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.running import Test, selected
from formulavalid.inference.validation import Validation
from formulavalid.numerics.progress import waiting
from formulavalid.numerics.scheduling import Seed, single_threaded_blas
from formulavalid.terms.nesting import NotNested


def _nested_pair(simple: FittedModel, complex_: FittedModel) -> Pair:
    first, second = simple.specification.formula, complex_.specification.formula
    try:
        pair = Pair(simple, complex_)
    except NotNested as reason:
        try:
            Pair(complex_, simple)
            advice = " The reverse holds: give the simple model first."
        except NotNested:
            advice = ""
        raise FormulaValidError(
            f"{first!r} is not nested in {second!r}: {reason}.{advice}"
        ) from None
    if not pair.adds_anything:
        raise FormulaValidError(
            f"{second!r} adds nothing to {first!r}, so the pair is not strictly nested."
        )
    return pair


def _outcome(test: Test[Pair], pair: Pair, settings: Settings) -> TestResult:
    label, model = pair.names[1], pair.models[1]
    result = test.outcome(pair, label, settings)
    if not test.deciding:
        return result

    def rerun(rows: list[int]) -> Without | None:
        simple, complex_ = (own.without(rows) for own in pair.models)
        try:
            return (
                Without(test.outcome(Pair(simple, complex_), label, settings))
                if simple and complex_
                else None
            )
        except NotNested:
            return None

    suspects = suspect_rows(model.fit, np.hstack(population_columns(pair.simple)))
    return concluded(result, model.errors, model.data.index, suspects, rerun, settings.alpha)


def compare(
    simple_formula: str,
    complex_formula: str,
    data: Data,
    tests: Sequence[str] | None = None,
    n_resamples: int | None = None,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
    **options: Unpack[FitOptions],
) -> Validation:
    """Test a simple model against a complex one that contains it.

    Parameters
    ----------
    simple_formula, complex_formula : str
        A nested pair with one response. Both are fitted to the rows that both can use.
    data : DataFrame or dict
        The table.
    tests, n_resamples, alpha, rng, n_jobs
        As for `Results.validate`.
    **options
        As for `fit`.

    Returns
    -------
    Validation
        The paper's permutation tests, `independence`, `least_squares_line` and `closest_line`,
        and the deciding `robust_line`. In these names, "line" stands for the simple model.
    """
    settings, source = Settings.checked(n_resamples, alpha, rng, n_jobs), Source(data)
    requests = [
        read_request(formula, source, options) for formula in (simple_formula, complex_formula)
    ]
    columns = requests[0][0].columns | requests[1][0].columns
    simple, complex_ = (specify(replace(own, columns=columns), chosen) for own, chosen in requests)
    if not np.array_equal(simple.response.y, complex_.response.y):
        raise FormulaValidError(
            f"The models are not nested: their responses differ ({simple.response.label} and "
            f"{complex_.response.label})."
        )
    if not simple.problem.family.shares_likelihood(complex_.problem.family):
        raise FormulaValidError(
            "The models are not nested: give both the same Surv() and strata()."
        )
    first, second = (
        {term.label for term in own.problem.terms if term.is_constrained}
        for own in (simple, complex_)
    )
    if first != second:
        raise FormulaValidError(
            f"compare cannot test {min(first ^ second)}, which is held to a shape. Leave shape "
            "out, or use validate()."
        )
    fitted = [solve_and_warn(own)._fitted for own in (simple, complex_)]
    with single_threaded_blas(), waiting("testing"):
        pair = _nested_pair(*fitted)
        chosen = selected(tests, [test.name for test in PAIR_TESTS])
        results = tuple(
            _outcome(test, pair, settings.named(test.name))
            for test in PAIR_TESTS
            if test.name in chosen
        )
    return Validation(
        results,
        settings.seed,
        settings.alpha,
        " against ".join(pair.names),
        {},
        complex_.data.describe_rows(),
        complex_.data.attrs,
    )
