"""Senko's method for any nested pair of models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from formulavalid.analyses.model import Model, read_request
from formulavalid.analyses.nesting import Extension, NotNested, extension
from formulavalid.analyses.pair import Pair
from formulavalid.data.formula.source import Source
from formulavalid.errors import FormulaValidError
from formulavalid.fitting.problem import Fit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult, Validation
from formulavalid.inference.running import outcome, selected
from formulavalid.numerics.scheduling import single_threaded_blas


def _extension(simple: Fit, complex_: Fit, names: tuple[str, str]) -> Extension:
    try:
        added = extension(simple, complex_)
    except NotNested as reason:
        try:
            extension(complex_, simple)
            advice = " The reverse holds: give the simple model first."
        except NotNested:
            advice = ""
        raise FormulaValidError(
            f"{names[0]!r} is not nested in {names[1]!r}: {reason}.{advice}"
        ) from None
    if not (added.changes_mean or added.subjects):
        raise FormulaValidError(
            f"{names[1]!r} adds nothing to {names[0]!r}, so the pair is not strictly nested."
        )
    return added


def compare(
    simple_formula: str,
    complex_formula: str,
    data: Any,
    tests: Sequence[str] | None = None,
    n_resamples: int | None = None,
    alpha: float = 0.05,
    rng: Any = None,
    n_jobs: int | None = None,
    **options: Any,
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
    simple, complex_ = (Model(replace(own, columns=columns), chosen) for own, chosen in requests)
    if not np.array_equal(simple.response.y, complex_.response.y):
        raise FormulaValidError(
            f"The models are not nested: their responses differ ({simple.endog_names} and "
            f"{complex_.endog_names})."
        )
    names = (simple.formula, complex_.formula)
    fitted = [model.fit().fit for model in (simple, complex_)]
    with single_threaded_blas():
        pair = Pair(fitted[0], fitted[1], _extension(fitted[0], fitted[1], names), names)
        runs: list[Callable[[Settings], TestResult]] = [
            pair.independence,
            pair.least_squares_line,
            pair.closest_line,
            pair.robust_line,
        ]
        chosen = selected(tests, [run.__name__ for run in runs])
        results = tuple(
            outcome(
                run, settings.named(run.__name__), run.__name__, names[1], run == pair.robust_line
            )
            for run in runs
            if run.__name__ in chosen
        )
    return Validation(
        results,
        settings.seed,
        settings.alpha,
        " against ".join(names),
        {},
        complex_.data.describe_rows(),
        complex_.data.attrs,
    )
