"""Every term, test and interface, on awkward data: ties, skew, text factors and many covariates."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from .measure import measure

COVARIATES = " + ".join(f"u{j}" for j in range(8))
MODELS = {
    "pwl": ("y ~ pwl(x)", {}),
    "pwl, 13 covariates": (f"y ~ pwl(x) + site + {COVARIATES}", {}),
    "pwl, 3 breaks": ("y ~ pwl(x, breaks=3)", {}),
    "pwl, auto": ("y ~ pwl(x, breaks='auto')", {}),
    "pwl, series": ("trend ~ pwl(t)", {}),
    "pwl, clusters": ("y ~ pwl(x)", {"cluster": "id"}),
    "pwl, binomial": ("event ~ pwl(x)", {"family": "binomial"}),
    "pwl, a jump": ("y ~ pwl(x, jump=True)", {}),
    "step": ("y ~ step(x) + site", {}),
    "poly": ("y ~ poly(x, 6) + site", {}),
    "poly, Poisson": ("count ~ poly(x, 3)", {"family": "poisson"}),
    "ps": ("y ~ ps(x)", {}),
    "ps by group": ("y ~ ps(z, by=arm)", {}),
    "ps, gamma": ("amount ~ ps(x)", {"family": "gamma"}),
    "ps, random lines": ("y ~ ps(x) + ranef(id, slope=z)", {}),
    "ps, subject curves": ("y ~ ps(z) + ps(z, subject=id)", {}),
    "pwl by group": ("y ~ pwl(x, by=arm)", {}),
    "pwl, a survey": (
        "y ~ pwl(x)",
        {"sampling_weights": "amount", "strata": "site", "cluster": "id"},
    ),
    "pwl, Cox": ("Surv(amount, event) ~ pwl(x) + site", {}),
    "ps, Cox": ("Surv(amount, event) ~ ps(x) + site", {}),
    "ps, negative binomial": ("count ~ ps(x)", {"family": "negativebinomial"}),
    "ps, binary subjects": ("event ~ ps(x) + ranef(id)", {"family": "binomial"}),
    "ps, rising": ("y ~ ps(x, shape='increasing')", {}),
    "surface, Poisson": ("count ~ ps(x, z)", {"family": "poisson"}),
}


def awkward(n):
    rng = np.random.default_rng(n)
    x, z, subject = rng.lognormal(1, 0.5, n).round(2), rng.uniform(0, 10, n), np.arange(n) // 10
    shape = np.minimum(x, 3) + 0.2 * np.sin(z)
    columns = {
        "x": x,
        "z": z,
        "t": np.arange(n),
        "id": subject,
        "site": rng.choice(["north", "south", "east", "west", "coast", "hills"], n),
        "arm": rng.choice(["placebo", "drug"], n),
        "y": shape + 0.5 * rng.normal(size=subject[-1] + 1)[subject] + rng.standard_t(5, n),
        "trend": np.minimum(np.arange(n) / n, 0.6) * 8 + rng.normal(size=n),
        "event": rng.random(n) < 1 / (1 + np.exp(3 - 1.2 * shape)),
        "count": rng.poisson(np.exp(shape / 2)),
        "amount": rng.gamma(3, np.exp(shape / 2)),
    }
    return pd.DataFrame(columns | {f"u{j}": rng.normal(size=n) for j in range(8)})


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def model_row(fv, data, formula, options, folder):
    fit, _, result = measure(partial(fv.fit, formula, data, **options), 0.3)
    steps = [
        partial(result.predict, data),
        lambda: result.get_prediction(data).summary_frame(),
        result.validate,
        lambda: fv.fit(formula, data, **options).summary().save(folder / "report.html"),
    ]
    return [fit, *map(seconds, steps)]


def other_rows(fv, data, folder):
    file = folder / "data.csv"
    data.to_csv(file, index=False)
    command = [
        sys.executable,
        "-m",
        "formulavalid",
        "fit",
        "y ~ pwl(x)",
        str(file),
        "-o",
        str(folder / "report.html"),
    ]
    groups = data.assign(group=data["t"] % max(len(data) // 1000, 2))
    return {
        "`read_table`, two columns of 19": partial(fv.read_table, file, ["x", "y"]),
        "`compare`, line and cubic": partial(fv.compare, "y ~ x", "y ~ poly(x, 3)", data),
        "`shapes` and its verdict": lambda: fv.shapes("y ~ x + site", data).verdict,
        "`indicators`": partial(fv.indicators, "event ~ arm + I(x > 3)", data),
        "`fit_groups` and its table": lambda: fv.fit_groups("y ~ pwl(x)", groups, "group").validate(
            n_resamples=999
        ),
        "command line, cold, to HTML": partial(
            subprocess.run, command, check=True, capture_output=True
        ),
    }


def tour(fv, sizes, only):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for formula, options in MODELS.values():  # Load every kernel and library first.
            fv.fit(formula, awkward(200), **options).summary(n_resamples=9).as_html()
        for n in sizes:
            data = awkward(n)
            print(
                f"\n| {n:,} rows, seconds | fit | predict | intervals | validate | fit to "
                "saved report |\n|---|--:|--:|--:|--:|--:|"
            )
            for label, (formula, options) in MODELS.items():
                if only.search(label):
                    cells = (
                        f"{value:.2g}" if value < 10 else f"{value:.0f}"
                        for value in model_row(fv, data, formula, options, folder)
                    )
                    print(f"| {label} | {' | '.join(cells)} |", flush=True)
            for label, call in other_rows(fv, data, folder).items():
                if only.search(label):
                    print(f"| {label} | {measure(call, 0)[0]:.2g} | | | | |", flush=True)
