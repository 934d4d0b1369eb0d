"""Every measure of a set of 2 × 2 tables, as one ranked frame."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from statsmodels.stats.proportion import proportion_confint

from formulavalid.inference.multiplicity import adjusted
from formulavalid.numerics.arrays import Array
from formulavalid.screening.cutpoints import Search
from formulavalid.screening.j_scores import Sample, Tabulated, j_statistics
from formulavalid.screening.strata import stratified_measures
from formulavalid.screening.survey import design_measures
lazy from formulavalid.screening.fourfold import exact_inference, ratio_interval


def _measures(cells: Array, alpha: float) -> dict[str, Array]:
    """The measures of tables with no empty margin, each with its interval."""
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


def _row_measures(
    table: Tabulated, search: Search | None, sample: Sample, alpha: float
) -> dict[str, float]:
    """Those that a survey, strata or the search for a cut-point change."""
    found, alpha = dict[str, float](), search.level if search else alpha
    if search:
        found |= {
            name: own[0] for name, own in _measures(np.array([table.cells], float), alpha).items()
        }
    if table.totals is not None and table.cells is not None:
        found |= (
            stratified_measures(table.totals, alpha)
            if sample.survey is None
            else design_measures(sample.survey, table.totals, sum(table.cells), alpha)
        )
    if search:
        # Below the resamples' reach, Bonferroni's bound takes over.
        bound = found["log10_pvalue"] + np.log10(search.candidates) if search.is_floor else 0.0
        found["log10_pvalue"] = min(np.log10(search.pvalue), bound)
        found["pvalue"] = 10 ** found["log10_pvalue"]
    return found


def indicator_table(
    tables: dict[str, Tabulated],
    searches: dict[str, Search],
    sample: Sample,
    rows: int,
    alpha: float,
    method: str,
) -> pd.DataFrame:
    """In a survey, the counts and J are the sample's, and all else is the population's."""
    cells = np.array([table.cells for table in tables.values()], float)
    a, b, c, d = cells.T
    n, scores = cells.sum(axis=1), j_statistics(cells)
    valid = ~np.isnan(scores["J"])
    measures = {}
    for name, values in _measures(cells[valid], alpha).items():
        measures[name] = np.full(len(n), np.nan)
        measures[name][valid] = values
    for i, (key, table) in enumerate(tables.items()):
        if valid[i] and (table.totals is not None or key in searches):
            for name, value in _row_measures(table, searches.get(key), sample, alpha).items():
                measures[name][i] = value
    if sample.survey is not None:
        totals = np.array([table.totals for table in tables.values()])
        a, b, c, d = totals.sum(axis=1).T * n / np.maximum(totals.sum(axis=(1, 2)), 1e-290)
    ratios = measures["odds_ratio"]
    pvalues = {"pvalue": measures.pop("pvalue")}
    pvalues["pvalue_adjusted"] = adjusted(pvalues["pvalue"], method, alpha)
    points_up = np.where(ratios == 1, b + c <= a + d, ratios > 1)
    levels = [table.levels for table in tables.values()]
    notes = np.where(
        (a + b) * (c + d) == 0,
        "The indicator is constant.",
        "The outcome is constant where it is known.",
    )
    columns = {
        "nobs": n.astype(np.int64),
        "missing": rows - n.astype(np.int64),
        **(
            {"cutpoint": [searches[key].shown if key in searches else np.nan for key in tables]}
            if searches
            else {}
        ),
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
    table.loc[valid & np.isnan(ratios), "note"] = (
        "No stratum has both values of it and of the outcome."
    )
    return table.sort_values(["log10_pvalue", "J_log10_pvalue"], kind="stable")
