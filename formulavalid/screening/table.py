"""Every measure of a set of 2 × 2 tables, as one ranked frame."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.data.formula.survey import Survey
from formulavalid.inference.multiplicity import adjusted
from formulavalid.numerics.arrays import Array
from formulavalid.screening.j_scores import Tabulated, j_statistics
from formulavalid.screening.survey import design_measures


def _measures(cells: Array, alpha: float) -> dict[str, Array]:
    """The measures of tables with no empty margin, each with its interval."""
    from statsmodels.stats.proportion import proportion_confint

    from formulavalid.screening.fourfold import exact_inference, ratio_interval

    a, b, c, d = cells.T
    log_p, *odds_limits = exact_inference(cells, alpha).T
    z = -special.ndtri(alpha / 2)
    found = {"pvalue": np.exp(log_p), "log10_pvalue": log_p / np.log(10)}
    found["phi"] = (a * d - b * c) / np.sqrt((a + b) * (c + d) * (a + c) * (b + d))
    with np.errstate(divide="ignore"):
        estimates: dict[str, tuple[Array, Any]] = {
            "relative_risk": (a / (a + b) / (c / (c + d)), ratio_interval(a, a + b, c, c + d, z)),
            "likelihood_ratio": (
                a / (a + c) / (b / (b + d)),
                ratio_interval(a, a + c, b, b + d, z),
            ),
            "odds_ratio": (a * d / (b * c), odds_limits),
        }
    shares = {"sensitivity": (a, c), "specificity": (d, b), "ppv": (a, b), "npv": (d, c)}
    for name, (hits, misses) in shares.items():
        estimates[name] = (
            hits / (hits + misses),
            proportion_confint(hits, hits + misses, alpha, "beta"),
        )
    for name, (estimate, (lower, upper)) in estimates.items():
        found |= {name: estimate, f"{name}_lower": lower, f"{name}_upper": upper}
    return found


def indicator_table(
    tables: dict[str, Tabulated], rows: int, alpha: float, method: str, survey: Survey | None
) -> pd.DataFrame:
    """In a survey, the counts and J are the sample's, and all else is the population's."""
    cells = np.array([table.cells for table in tables.values()], float)
    a, b, c, d = cells.T
    n, scores = cells.sum(axis=1), j_statistics(cells)
    valid = ~np.isnan(scores["J"])
    measures, found = {}, _measures(cells[valid], alpha)
    if survey is not None:
        totals = np.array([table.totals for table in tables.values()])
        for i, (own, count) in enumerate(zip(totals[valid], n[valid], strict=True)):
            for name, value in design_measures(survey, own, count, alpha).items():
                found[name][i] = value
        a, b, c, d = totals.sum(axis=1).T * n / np.maximum(totals.sum(axis=(1, 2)), 1e-290)
    for name, values in found.items():
        measures[name] = np.full(len(n), np.nan)
        measures[name][valid] = values
    pvalues = {"pvalue": measures.pop("pvalue")}
    pvalues["pvalue_adjusted"] = adjusted(pvalues["pvalue"], method, alpha)
    points_up = np.where(a * d == b * c, b + c <= a + d, a * d > b * c)
    levels = [table.levels for table in tables.values()]
    notes = np.where(
        (a + b) * (c + d) == 0,
        "The indicator is constant.",
        "The outcome is constant where it is known.",
    )
    columns = {
        "nobs": n.astype(np.int64),
        "missing": rows - n.astype(np.int64),
        **scores,
        **pvalues,
        "supported": pvalues["pvalue_adjusted"] <= alpha,
        "predicts": pd.array(
            [
                own[int(up)] if ok else None
                for own, up, ok in zip(levels, points_up, valid, strict=True)
            ],
            object,
        ),
        "positive": pd.array(
            [own[-1] if ok else None for own, ok in zip(levels, valid, strict=True)], object
        ),
        **measures,
        "accuracy": np.where(valid, (a + d) / np.maximum(n, 1), np.nan),
        "baseline_accuracy": np.maximum(a + c, b + d) / np.where(n > 0, n, np.nan),
        "prevalence": (a + b) / np.where(valid, n, np.nan),
        "outcome_prevalence": (a + c) / np.where(n > 0, n, np.nan),
        "note": np.where(valid, "", np.where(n == 0, "Every value is missing.", notes)),
    }
    table = pd.DataFrame(columns, pd.Index(tables, name="indicator"))
    return table.sort_values(["log10_pvalue", "J_log10_pvalue"], kind="stable")
