"""Forecasts checked against periods that were held out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.prediction import predict
from formulavalid.errors import FormulaValidError, listing, whole_number


def backtest(
    model: FittedModel, periods: int | None, time: str | None, orders: Sequence[int], alpha: float
) -> pd.DataFrame:
    problem = model.specification.problem
    choices = [(term, x) for term in problem.terms for x in term.forecast_axes]
    named = [(term, x) for term, x in choices if time in (None, x.label)]
    if not named:
        offered = listing(x.label for _, x in choices) or "none"
        raise FormulaValidError(
            f"A backtest needs a variable of a B-spline ps term; this model has {offered}."
        )
    term, axis = named[-1]
    x = problem.points[axis.key]
    distinct = np.unique(x)
    periods = max(len(distinct) // 5, 1) if periods is None else periods
    future = x >= distinct[-whole_number("periods", periods, 1, max(len(distinct) - 5, 1))]
    past, held = model.specification.on_rows(~future), model.data.take(future)
    options = {name: held.numbers(name) for name in ("exposure", "offset")}
    y, weights = problem.y[future], problem.own_weights[future]
    exposure = 1.0 if options["exposure"] is None else options["exposure"]
    rows = []
    for order in orders:
        own = past.problem.named(term).with_order(axis.key, order)
        fitted = model.solve(replace(past, problem=past.problem.replacing(own)))
        given = {"weights": weights, "trials": 1, **options}
        frame = predict(fitted, held.to_frame(), given, forecasting=True).summary_frame(alpha)
        mean = frame["mean"].to_numpy()
        errors = (mean - y) / exposure
        rows.append(
            {
                "order": int(order),
                "nobs": len(y),
                "rmse": np.sqrt(np.mean(errors**2)),
                "mae": np.mean(np.abs(errors)),
                "bias": np.mean(errors),
                "deviance": problem.family.deviance(y, mean, weights) / len(y),
                "coverage": np.mean((frame["obs_ci_lower"] <= y) & (y <= frame["obs_ci_upper"])),
                "converged": fitted.fit.converged,
            }
        )
    return pd.DataFrame(rows).set_index("order")
