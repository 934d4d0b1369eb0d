"""Forecasts checked against periods that were held out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulavalid import limits
from formulavalid.errors import FormulaValidError, listing, whole_number
from formulavalid.terms.ps.smooth import Spline

if TYPE_CHECKING:
    from formulavalid.analyses.results import Results


def backtest(
    results: "Results", periods: int | None, time: str | None, orders: Sequence[int], alpha: float
) -> pd.DataFrame:
    model, problem = results.model, results.model.problem
    choices = [
        (term, i)
        for term in problem.each(Spline)
        for i, margin in enumerate(term.margins)
        if margin.basis == "bspline"
    ]
    named = [(term, i) for term, i in choices if time in (None, term.variables[i].label)]
    if not named:
        offered = listing(term.variables[i].label for term, i in choices) or "none"
        raise FormulaValidError(
            f"A backtest needs a variable of a B-spline ps term; this model has {offered}."
        )
    term, direction = named[-1]
    x = problem.points[term.variables[direction].key]
    distinct = np.unique(x)
    periods = max(len(distinct) // 5, 1) if periods is None else periods
    future = x >= distinct[-whole_number("periods", periods, 1, max(len(distinct) - 5, 1))]
    past, held = model.on_rows(~future), model.data.take(future)
    options = {name: held.numbers(name) for name in ("exposure", "offset")}
    y, weights = problem.y[future], problem.weights[future]
    exposure = 1.0 if options["exposure"] is None else options["exposure"]
    rows = []
    for order in orders:
        own = past.problem.named(term)
        margins = list(own.margins)
        order = whole_number("order", order, 1, min(limits.PENALTY_ORDER, margins[direction].k - 1))
        margins[direction] = replace(margins[direction], order=order)
        fitted = past.solve(past.problem.replacing(own.with_margins(margins)))
        frame = fitted.forecast(held.to_frame(), alpha, weights=weights, trials=1, **options)
        mean = frame["mean"].to_numpy()
        errors = (mean - y) / exposure
        rows.append(
            {
                "order": order,
                "nobs": len(y),
                "rmse": np.sqrt(np.mean(errors**2)),
                "mae": np.mean(np.abs(errors)),
                "bias": np.mean(errors),
                "deviance": problem.family.deviance(y, mean, weights) / len(y),
                "coverage": np.mean((frame["obs_ci_lower"] <= y) & (y <= frame["obs_ci_upper"])),
                "converged": fitted.converged,
            }
        )
    return pd.DataFrame(rows).set_index("order")
