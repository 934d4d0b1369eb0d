"""Indicators in a survey: the population's 2 × 2 tables, with design-based tests and intervals."""

import numpy as np
from scipy import special

from formulavalid.data.formula.survey import Survey
from formulavalid.numerics.arrays import Array

# Each ratio's factors above and below the line, as sums of the cells a, b, c and d.
_RATIOS = {
    "relative_risk": (["a", "cd"], ["ab", "c"]),
    "likelihood_ratio": (["a", "bd"], ["ac", "b"]),
    "odds_ratio": (["a", "d"], ["b", "c"]),
}
_SHARES = {"sensitivity": "ac", "specificity": "db", "ppv": "ab", "npv": "dc"}


def design_measures(survey: Survey, totals: Array, rows: float, alpha: float) -> dict[str, float]:
    """From each PSU's weighted `totals` (PSUs, 4) of the cells a, b, c and d.

    Intervals are Student's t on the log or logit scale, and missing where a cell that they need is
    empty. The p-value is Rao and Scott's (1984): Pearson's χ² over its design effect.
    """
    shares = totals.sum(axis=0) / totals.sum()
    spread = survey.spread(totals - np.outer(totals.sum(axis=1), shares)) / totals.sum()
    critical = special.stdtrit(survey.dof, [alpha / 2, 1 - alpha / 2])

    def log_ratio(above: list[str], below: list[str]) -> Array:
        """With its limits."""
        masks = np.array([[cell in own for cell in "abcd"] for own in above + below], float)
        signs = np.repeat([1, -1], [len(above), len(below)])
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate, slope = signs @ np.log(masks @ shares), (signs / (masks @ shares)) @ masks
            return np.append(estimate, estimate + critical * np.linalg.norm(spread @ slope))

    limits = {name: np.exp(log_ratio(*sides)) for name, sides in _RATIOS.items()}
    limits |= {name: special.expit(log_ratio([own[0]], [own[1]])) for name, own in _SHARES.items()}
    a, b, c, d = shares
    phi = (a * d - b * c) / np.sqrt((a + b) * (c + d) * (a + c) * (b + d))
    slope = np.array([1, -1, -1, 1]) / np.where(shares > 0, shares, np.inf)
    effect = np.sum((spread @ slope) ** 2) / (np.abs(slope).sum() / rows)
    # An empty cell shows no variance, so the design is then given no credit.
    effect = max(effect, 1e-290 if shares.all() else 1.0)
    pvalue = max(float(special.fdtrc(1, survey.dof, rows * phi**2 / effect)), 1e-300)
    found = {"pvalue": pvalue, "log10_pvalue": np.log10(pvalue), "phi": phi}
    for name, values in limits.items():
        found |= dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))
    return found
