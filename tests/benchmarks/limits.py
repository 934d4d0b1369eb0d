"""Waits that have a limit of their own, or one against a floor. Data are simulated."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import formulavalid as fv

from .measure import measure, peak_memory
from .workloads import broken, subjects, wavy

SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.ols("y ~ x", pandas.read_csv(sys.argv[1])).fit().summary())
"""


@dataclass(frozen=True)
class Limit:
    """`run` gives, under a description of each, the measured value, its limit and their unit."""

    name: str
    run: Callable


def seconds(call):
    return measure(call)[0]


def python(*arguments, **environment):
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def command_line():
    with tempfile.TemporaryDirectory() as name:
        file, page = Path(name, "data.csv"), Path(name, "report.html")
        broken(139).to_csv(file, index=False)
        command = ("-m", "formulavalid", "fit", "y ~ pwl(x)", file)
        runs = [("-c", SCRIPT, file), command, (*command, "-o", page)]
        script, text, html = np.median([[python(*run) for run in runs] for _ in range(5)], axis=0)
        first = python(*runs[2], NUMBA_CACHE_DIR=name)
    return {
        "to text, over a script's `smf.ols` summary": (text / script, 0.8, "×"),
        "to HTML, over that script": (html / script, 1.25, "×"),
        "the first run, over a later one": (first / html, 2, "×"),
    }


def reading():
    rng, n = np.random.default_rng(0), 10**6
    numbers = {f"x{j}": rng.normal(size=n).round(4) for j in range(9)}
    labels = {"site": rng.choice(["north", "south", "east"], n), "id": np.arange(n)}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pd.DataFrame(labels | numbers).to_csv(file.name, index=False)
        ours = seconds(partial(fv.read_table, file.name, ["x0", "x1"]))
        floor = seconds(partial(pd.read_csv, file.name))
    return {"over `pandas.read_csv`": (ours / floor, 1.2, "×")}


def validation(formula):
    times = []
    for n in (10**6, 10**7):
        data = (broken if "pwl" in formula else wavy)(n)
        fv.fit(formula, data[: 10**5]).validate()  # This loads the kernels and libraries.
        result, start = fv.fit(formula, data), time.perf_counter()
        result.validate()
        times.append(time.perf_counter() - start)
        del result
    memory = peak_memory()
    return {"over 10⁶ rows": (times[1] / times[0], 12, "×"), "memory": (memory / 1024, 2, " GB")}


def with_levels(n, levels):
    frame = broken(n).assign(a=np.arange(n) % levels)
    return frame.assign(y=frame["y"] + np.random.default_rng(0).normal(size=levels)[frame["a"]])


def deciding(data, **options):
    return fv.fit("y ~ pwl(x) + C(a)", data, **options).validate(["robust_line"], 199, rng=0)


def levels():
    few, many = (seconds(partial(deciding, with_levels(10**4, count))) for count in (20, 200))
    return {"200 over 20": (many / few, 12, "×")}


def fixed_effects():
    elapsed, memory, _ = measure(partial(deciding, with_levels(4_500, 1_500), cluster="a"))
    return {"time": (elapsed, 10, " s"), "memory": (memory / 1024, 2, " GB")}


def lines_by():
    def verdict(count):
        data = with_levels(100 * count, count)
        return seconds(lambda: fv.fit("y ~ pwl(x, by=a)", data).validate(rng=0))

    return {"20 levels over 2": (verdict(20) / verdict(2), 12, "×")}


def crossed():
    data, rng = wavy(25_000, 1_500), np.random.default_rng(0)
    data["h"] = rng.integers(1_000, size=len(data))
    data["y"] += rng.normal(0, 0.5, 1_000)[data["h"]]
    fit = partial(fv.fit, "y ~ ps(x) + ranef(g) + ranef(h)", data)
    alone = seconds(fit)
    return {"`validate` over the fit": (seconds(lambda: fit().validate()) / alone - 1, 3, "×")}


def many_subjects():
    data = subjects(100_000)
    data["y"] += np.sin(data["x"])
    curved = data["y"] + np.random.default_rng(0).normal(0, 0.02, 10**5)[data["s"]] * data["x"] ** 2
    fits = {
        "random lines": partial(fv.fit, "y ~ ps(x) + ranef(s, slope=x)", data),
        "random curves": partial(fv.fit, "y ~ ps(x) + ps(x, subject=s)", data.assign(y=curved)),
    }
    return {name: (seconds(fit), 4, " s") for name, fit in fits.items()}


def shapes():
    data = broken(1_000)
    return {"with its tests": (seconds(lambda: fv.shapes("y ~ x", data).verdict), 1, " s")}


LIMITS = [
    Limit("Command line, 139 rows", command_line),
    Limit("`read_table`, two of eleven columns, 10⁶ rows", reading),
    Limit("`validate` of `pwl`, 10⁷ rows", partial(validation, "y ~ pwl(x)")),
    Limit("`validate` of `ps`, 10⁷ rows", partial(validation, "y ~ ps(x)")),
    Limit("`pwl` beside a factor's levels, 10⁴ rows", levels),
    Limit("The same with 1,500 levels as clusters, 4,500 rows", fixed_effects),
    Limit("`pwl(by=)` and its tests, 100 rows a level", lines_by),
    Limit("`ps` with 1,500 × 1,000 crossed effects", crossed),
    Limit("`ps` with 100,000 subjects", many_subjects),
    Limit("`shapes`, 1,000 rows", shapes),
]


def limit_rows(index):
    warnings.simplefilter("ignore", fv.FormulaValidWarning)
    limit = LIMITS[index]
    return [
        f"| {limit.name}: {what} | {value:.3g}{unit} | {most:g}{unit}"
        f"{' (missed)' * bool(value > most)} |"
        for what, (value, most, unit) in limit.run().items()
    ]
