"""Polynomial degree, nested comparisons and indicators."""

from functools import partial

import numpy as np

import formulavalid as fv

from .study import (
    AT_MOST,
    COVERAGE,
    LEVEL,
    RESAMPLES,
    add,
    covers,
    errors,
    hinge,
    positions,
    rejections,
)


def degree(rng, noise, n, design="uniform", bend=0.0):
    x = positions(rng, design, n)
    noise = (
        rng.normal(size=n) * (0.5 + x / 10)
        if noise == "mildly unequal"
        else rng.normal(size=n) * x / 3
        if noise == "rising"
        else errors(rng, noise, x)
    )
    term = fv.fit("y ~ poly(x, 8)", {"x": x, "y": x + bend * (x - 5) ** 2 + noise}).term()
    return {"degree": term.degree > 1, "degree_unadjusted": term.degree_unadjusted > 1}


def lack_of_fit(rng):
    x = np.repeat(np.arange(8.0), 4)
    return rejections(
        fv.fit("y ~ poly(x, 2)", {"x": x, "y": x**2 + rng.normal(size=32)}), ["lack_of_fit"], rng
    )


for noise in ("normal", "skewed", "mildly unequal", "rising", "unequal"):
    for n in (30, 50, 200):
        add(
            "poly: degree above 1 on a true line",
            f"{noise}, n = {n}",
            partial(degree, noise=noise, n=n),
            degree=AT_MOST,
        )
add(
    "poly: degree above 1 on a true line",
    "rising, log-normal x",
    partial(degree, noise="rising", n=200, design="log-normal"),
    degree=AT_MOST,
)
add("poly: power", "a parabola", partial(degree, noise="normal", n=100, bend=0.05))
add("poly: power", "a parabola, rising variance", partial(degree, noise="rising", n=100, bend=0.1))
add("other tests", "a true parabola", lack_of_fit, lack_of_fit=LEVEL)


def nested(rng, simple, complex_, effect=0.0):
    x, z, g = rng.uniform(0, 10, 150), rng.normal(size=150), rng.integers(30, size=150)
    kink = 2 * hinge(x, 5) * ("pwl" in simple)
    noise = rng.normal(size=150) if "ranef" in complex_ else errors(rng, "unequal", x)
    y = x - kink + effect * (x - 5) ** 3 + noise + ("ranef" in simple) * rng.normal(size=30)[g]
    data = {"x": x, "z": z, "y": y, "g": g}
    found = fv.compare(
        f"y ~ {simple}", f"y ~ {complex_}", data, ["robust_line"], RESAMPLES, rng=rng
    )
    return {"robust_line": found.pvalue <= 0.05}


for simple, complex_ in (
    ("x", "poly(x, 3)"),
    ("x", "ps(x)"),
    ("x", "pwl(x, breaks=2)"),
    ("pwl(x)", "pwl(x, breaks=2)"),
    ("pwl(x)", "pwl(x) + z"),
    ("x", "pwl(x) + z"),
    ("x", "x + ranef(g)"),
    ("x + ranef(g)", "x + ranef(g, slope=x)"),
):
    add(
        "compare: a true simple model",
        f"{simple} against {complex_}",
        partial(nested, simple=simple, complex_=complex_),
        robust_line=LEVEL,
    )
add(
    "compare: power",
    "a cubic against a line",
    partial(nested, simple="x", complex_="poly(x, 3)", effect=0.025),
)


def unrelated(rng, prevalence):
    data = {f"z{j}": rng.random(200) < prevalence for j in range(10)}
    table = fv.indicators("y ~ .", data | {"y": rng.random(200) < prevalence}).table
    return {
        "any_supported": table["supported"].any(),
        "pvalue": (table["pvalue"] <= 0.05).mean(),
        "J": (table["J"] > 0.95).mean(),
    }


def measures(rng):
    z = rng.random(150) < 0.4
    row = fv.indicators("y ~ z", {"z": z, "y": rng.random(150) < np.where(z, 0.6, 0.2)}).table.iloc[
        0
    ]
    truths = {
        "odds_ratio": 6,
        "relative_risk": 3,
        "likelihood_ratio": (2 / 3) / (1 / 4),
        "sensitivity": 2 / 3,
        "specificity": 3 / 4,
        "ppv": 0.6,
        "npv": 0.8,
    }
    return {
        name: covers(row, truth, f"{name}_lower", f"{name}_upper") for name, truth in truths.items()
    }


for prevalence in (0.5, 0.1):
    add(
        "indicators: unrelated",
        f"prevalence {prevalence}",
        partial(unrelated, prevalence=prevalence),
        any_supported=(0, 0.06),
        pvalue=(0, 0.06),
    )
add(
    "indicators: 95% intervals",
    "150 rows",
    measures,
    relative_risk=COVERAGE,
    likelihood_ratio=COVERAGE,
    **dict.fromkeys(("odds_ratio", "sensitivity", "specificity", "ppv", "npv"), (0.94, 1)),
)
