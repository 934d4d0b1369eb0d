"""A study repeats one experiment, and averages what it measures."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import formulavalid as fv

STUDIES = []
RESAMPLES = 199
LEVEL = (0.03, 0.08)
AT_MOST = (0.0, 0.08)
COVERAGE = (0.92, 0.98)
# Bands from the mixed model are wider than a truth smoother than its prior needs.
AT_LEAST = (0.92, 1.0)


@dataclass(frozen=True)
class Study:
    """`experiment(rng)` returns its measures, and `bounds` says where their means must lie."""

    group: str
    name: str
    experiment: Callable
    bounds: dict

    def share_of(self, runs):
        """Studies whose every sample needs several fits get a quarter of the runs."""
        slow = self.group == "number of breaks"
        return max(runs // 4, 1) if slow else runs

    def once(self, seed, run):
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode()), run])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fv.FormulaValidWarning)
            return self.experiment(rng)

    def rates(self, runs, seed=0):
        return pd.DataFrame([self.once(seed, run) for run in range(runs)]).astype(float).mean()


def add(group, name, experiment, **bounds):
    STUDIES.append(Study(group, name, experiment, bounds))


def rejections(result, tests, rng, term=None):
    validation = result.validate(tests, RESAMPLES, rng=rng, n_jobs=1)
    return {name: validation[term, name].pvalue <= 0.05 for name in tests}


def covers(frame, truth, lower="lower", upper="upper"):
    return (np.asarray(frame[lower]) <= truth) & (truth <= np.asarray(frame[upper]))


def errors(rng, kind, x):
    """Errors of about unit size; `x` lies in (0, 10)."""
    n = len(x)
    draws = rng.exponential(size=n) - 1 if "skewed" in kind else rng.normal(size=n)
    if "unequal" in kind:
        draws *= 3 / (x + 0.5)
    if "AR" in kind:
        rho = float(kind.split()[-1])
        draws[0] /= np.sqrt(1 - rho**2)
        for i in range(1, n):
            draws[i] += rho * draws[i - 1]
        draws *= np.sqrt(1 - rho**2)
    return draws


def positions(rng, kind, n):
    if kind == "series":
        return np.linspace(0, 10, n)
    return 2 * rng.lognormal(0, 0.6, n) if kind == "log-normal" else rng.uniform(0, 10, n)


def hinge(x, at):
    return np.maximum(x - at, 0)
