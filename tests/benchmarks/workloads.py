"""The data and our call for each comparison. Data are simulated unless they name a file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).parents[3] / "shared" / "data"


@dataclass(frozen=True)
class Workload:
    """`peers` maps a label to "python:name" or "r:name". The target is a speed ratio against the
    fastest peer, or against the one named in `against`."""

    name: str
    data: Callable
    ours: Callable
    peers: dict
    target: float
    against: str = ""
    settings: dict = field(default_factory=dict)


def broken(n, breaks=(4,)):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 10, n)
    y = x + sum(1.5 * (-1) ** (j + 1) * np.maximum(x - at, 0) for j, at in enumerate(breaks))
    return pd.DataFrame({"x": x, "y": y + rng.normal(size=n)})


def stepped(n):
    rng, x = np.random.default_rng(n), np.arange(n) / n
    return pd.DataFrame({"x": x, "y": (x > 0.2) - 1.5 * (x > 0.5) + (x > 0.8) + rng.normal(size=n)})


def wavy(n, subjects=0):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 10, n)
    frame = pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.5, n)})
    if subjects:
        frame["g"] = rng.permutation(n) % subjects
        frame["y"] += rng.normal(size=subjects)[frame["g"]]
    return frame


def additive(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 1, (4, n))
    y = np.sin(6 * x[0]) + np.exp(2 * x[1]) / 3 + np.cos(9 * x[2]) * x[2] + x[3] ** 2
    return pd.DataFrame({f"x{j}": x[j] for j in range(4)} | {"y": y + rng.normal(size=n)})


def screening():
    rng = np.random.default_rng(0)
    values = (rng.random((5_000, 2_001)) < rng.uniform(0.05, 0.5, 2_001)).astype(int)
    return pd.DataFrame(values, columns=["y", *(f"z{j}" for j in range(2_000))])


def fitted(formula, **options):
    """Our call; its answer is the residual sum of squares."""

    def call(fv, data):
        return fv.fit(formula, data, **options).ssr

    return call


def permutations(fv, data):
    result = fv.fit("y ~ pwl(x)", data)
    result.validate(["least_squares_line"], 10**6, rng=0)
    return result.ssr


def report(fv, data):
    result = fv.fit("y ~ pwl(x)", data)
    result.summary().as_html()
    return result.ssr


def polynomial(fv, data):
    return fv.fit("y ~ poly(x, 8)", data).term().table["sum_sq"].iloc[1:].sum()


def indicators(fv, data):
    return fv.indicators("y ~ .", data).table["pvalue"].sum()


BREAKS = {"pwlf fitfast": "python:pwlf_fast", "segmented": "r:segmented"}
SMOOTH = {"mgcv-rust": "python:mgcv_rust", "bam(discrete)": "r:bam"}
ONE_BREAK, CURVE = fitted("y ~ pwl(x)"), fitted("y ~ ps(x, k=20)")
GROWTH = "height ~ ps(age, k=20, by=treatment, shared=True) + ps(age, subject=case, k=8)"
WORKLOADS = [
    Workload("One break, 139 rows", partial(broken, 139), ONE_BREAK, BREAKS, 3),
    Workload("One break, 10⁴ rows", partial(broken, 10**4), ONE_BREAK, BREAKS, 3),
    Workload("One break, 10⁶ rows", partial(broken, 10**6), ONE_BREAK, BREAKS, 10),
    Workload(
        "Three breaks, 10⁴ rows",
        partial(broken, 10**4, (2, 5, 7)),
        fitted("y ~ pwl(x, breaks=3)"),
        BREAKS,
        3,
        settings={"breaks": 3},
    ),
    Workload(
        "Three steps, 2,000 rows",
        partial(stepped, 2_000),
        fitted("y ~ step(x, breaks=3, min_size=100)"),
        {"strucchange": "r:strucchange"},
        100,
    ),
    Workload(
        "One test, 10⁶ permutations, 139 rows",
        partial(broken, 139),
        permutations,
        {"NumPy's shuffle alone": "python:shuffle"},
        2,
    ),
    Workload(
        "Default `pwl` report, 10⁶ rows",
        partial(broken, 10**6),
        report,
        {"segmented's fit": "r:segmented"},
        1,
    ),
    Workload(
        "`poly(x, 8)` and its table, 10⁶ rows", partial(wavy, 10**6), polynomial, {"lm": "r:lm"}, 5
    ),
    Workload(
        "2,000 indicators × 5,000 rows",
        screening,
        indicators,
        {"fisher_exact loop": "python:fisher"},
        10,
    ),
    Workload(
        "`ps(x, k=20)`, 200 rows", partial(wavy, 200), CURVE, SMOOTH | {"gam": "r:gam"}, 1, "gam"
    ),
    Workload("`ps(x, k=20)`, 10⁴ rows", partial(wavy, 10**4), CURVE, SMOOTH, 1),
    Workload("`ps(x, k=20)`, 10⁶ rows", partial(wavy, 10**6), CURVE, SMOOTH, 4),
    Workload(
        "Four smooths, 10⁵ rows",
        partial(additive, 10**5),
        fitted("y ~ " + " + ".join(f"ps(x{j}, k=20)" for j in range(4))),
        SMOOTH,
        2,
    ),
    Workload(
        "A smooth and 2,000 random intercepts",
        partial(wavy, 20_000, 2_000),
        fitted("y ~ ps(x, k=20) + ranef(g)"),
        {"mssm": "python:mssm"},
        20,
    ),
    Workload(
        "Leukaemia subject curves",
        partial(pd.read_csv, DATA / "leukemia.csv"),
        fitted(GROWTH),
        {"lme": "r:lme"},
        3,
    ),
    Workload(
        "Sweden surface, k = (20, 12)",
        partial(pd.read_csv, DATA / "sweden_male_mortality.csv"),
        fitted(
            "deaths ~ ps(age, year, k=(20, 12))", family="poisson", exposure="exposure", scale=1
        ),
        {"bam(discrete)": "r:surface"},
        2,
    ),
]
