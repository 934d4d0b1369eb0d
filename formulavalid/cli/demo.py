"""One report that shows all four methods on the built-in data."""

import formulavalid.datasets as datasets
from formulavalid.analyses.model import fit
from formulavalid.analyses.shapes import shapes
from formulavalid.reporting.document import Report, report
from formulavalid.screening.indicators import indicators


def demo_report(seed: int, title: str | None = None, template_dir: str | None = None) -> Report:
    threshold = fit("log(pth) ~ pwl(vitd)", datasets.vitamin_d())
    census = fit("population ~ poly(year, 8)", datasets.census())
    budgets = fit("log(foodexp) ~ ps(income)", datasets.engel())
    votes = indicators("vote ~ . + I(age > 65)", datasets.election())
    which = shapes("log(foodexp) ~ income", datasets.engel(), rng=seed)
    parts = [
        threshold.summary(rng=seed, title="Broken line: a vitamin D threshold (simulated data)"),
        census.summary(rng=seed, title="Polynomial degree: the US census"),
        budgets.summary(rng=seed, title="P-spline: food spending by income"),
        which.summary(title="Which shape? Food spending by income"),
        indicators("Y ~ Z + T", datasets.eight_objects()).summary(title="J scores: eight objects"),
        votes.summary(title="J scores: the 1996 election"),
    ]
    return report(
        parts,
        title or "formulavalid: four ways to ask whether the data support a shape",
        template_dir,
    )
