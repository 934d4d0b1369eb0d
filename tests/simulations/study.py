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

    @property
    def is_crossed(self):
        return self.group.startswith("crossing")

    @property
    def is_slow(self):
        """Whether every sample needs many fits."""
        return self.group.startswith(("number of breaks", "shapes", "breaks by group"))

    def once(self, seed, run):
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode()), run])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fv.FormulaValidWarning)
            return self.experiment(rng)

    def measures(self, runs, seed=0):
        return pd.DataFrame([self.once(seed, run) for run in runs]).astype(float)

    def rates(self, runs, seed=0):
        return self.measures(range(runs), seed).mean()

    def settled(self, runs, seed=0):
        """The number of samples and their means. A study starts with a part of the `runs`, and
        doubles its samples while any mean is near a bound."""
        first = runs // (16 if self.is_crossed else 8 if self.is_slow else 4)
        found = self.measures(range(max(first, 2)), seed)
        while len(found) < runs and self._is_near(found):
            more = self.measures(range(len(found), min(2 * len(found), runs)), seed)
            found = pd.concat([found, more])
        return len(found), found.mean()

    def _is_near(self, found):
        """Whether a mean lies outside its bounds, or within a standard error of one."""
        means, errors = found.mean(), found.sem()
        return any(
            ((low > 0 or found[name].min() < low) and means[name] - errors[name] < low)
            or (high < 1 and means[name] + errors[name] > high)
            for name, (low, high) in self.bounds.items()
        )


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
