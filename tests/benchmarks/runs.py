"""Our own measurements, each made in a fresh process."""

import warnings

import numpy as np

import formulavalid as fv

from .measure import measure
from .workloads import WORKLOADS, broken, wavy


def run_ours(index):
    warnings.simplefilter("ignore", fv.FormulaValidWarning)
    work = WORKLOADS[index]
    data = work.data()
    return measure(lambda: work.ours(fv, data))


def growth_row(name, n):
    """Peak memory is the whole process's, the caller's frame included."""
    formula, data = f"y ~ {name}(x)", broken(n) if name == "pwl" else wavy(n)
    if name == "subject curves":
        formula, data = "y ~ ps(x) + ps(x, subject=g)", wavy(n, n // 10)
        data["y"] += np.random.default_rng(0).normal(0, 0.03, n // 10)[data["g"]] * data["x"] ** 2
    fit, fit_memory, result = measure(lambda: fv.fit(formula, data), 0)
    validate, memory, _ = measure(result.validate, 0)
    return f"| {name} | {n:,} | {fit:.2g} | {fit_memory:.0f} | {validate:.3g} | {memory:.0f} |"
