"""Does a term's hazard ratio change with time? Grambsch and Therneau's (1994) score test."""

import numpy as np
import pandas as pd
from scipy import special

from formulavalid.dependence.clusters import cluster_sums
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import effective_columns
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.risk_sets import RiskSets


def _share_failed(sets: RiskSets) -> Array:
    """At each event, 1 − Kaplan and Meier's curve just before it, over all strata."""
    times, events = np.unique(sets.stop[sets.is_event], return_counts=True)
    entered, left = (np.searchsorted(np.sort(own), times) for own in (sets.start, sets.stop))
    surviving = np.cumprod(np.append(1.0, 1 - events / (entered - left)))
    return np.asarray(1 - surviving[np.searchsorted(times, sets.stop[sets.events])])


def _columns(fit: Fit) -> dict[str, Array]:
    """Each term's. A curve has as many as its degrees of freedom, and a break is held."""
    ordinary, *terms = fit.problem.terms
    matrix = fit.block(ordinary).to_array()
    owners = np.array([ordinary.owner(j) for j in range(matrix.shape[1])])
    found = {str(name): matrix[:, owners == name] for name in dict.fromkeys(owners[1:])}
    for term in terms:
        size = round(float(fit.solution.column_edf[fit.span(term)].sum()))
        found[term.label] = effective_columns(fit, term)[:, :size]
    return {name: own for name, own in found.items() if own.size}


def proportional_hazards(errors: ErrorModel) -> pd.DataFrame:
    """The test that adds each term times a function of time, and then all of them at once."""
    baseline, parts = errors.fit.baseline, _columns(errors.fit)
    assert baseline is not None
    owners = np.repeat(list(parts), [own.shape[1] for own in parts.values()])
    columns = np.hstack([np.empty((len(baseline.predictor), 0)), *parts.values()])
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    course = _share_failed(baseline.sets)
    course -= course.mean()
    own, cross, added = (baseline.information(columns, course**power) for power in range(3))
    loadings = np.linalg.lstsq(own, cross)[0]
    scores = baseline.scores(columns, course) - baseline.scores(columns) @ loadings
    total, variance, dof = scores.sum(axis=0), added - cross.T @ loadings, np.inf
    if (units := errors.sandwich_units) is not None:
        totals = cluster_sums(units, scores, np.ones(len(units)))
        spread = errors.spread(totals - totals.mean(axis=0) * (errors.fit.problem.survey is None))
        variance, dof = spread.T @ spread, errors.sandwich_dof

    def test(chosen: Array) -> tuple[float, int, float]:
        values, vectors = spectral.directions(
            variance[np.ix_(chosen, chosen)], 1e3 * own.max(initial=0)
        )
        statistic, count = float(np.sum((total[chosen] @ vectors) ** 2 / values)), len(values)
        if not 0 < count < dof:
            return np.nan, count, np.nan
        if np.isinf(dof):
            return statistic, count, float(special.chdtrc(count, statistic))
        left = dof - count + 1  # Hotelling's T².
        return statistic, count, float(special.fdtrc(count, left, statistic * left / (dof * count)))

    rows = {name: test(owners == name) for name in parts}
    if len(parts) > 1:
        rows["all terms"] = test(np.ones(len(owners), bool))
    return pd.DataFrame(rows.values(), pd.Index(rows, name="term"), ["statistic", "df", "pvalue"])
