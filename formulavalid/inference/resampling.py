"""Monte Carlo p-values: the settings, the blocks of resamples, and the counting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulavalid import limits
from formulavalid.errors import probability, whole_number
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import is_interpreted
from formulavalid.numerics.scheduling import Seed, check_jobs, run_jobs, seed_from, stream_key

# (key, first resample, count) -> the statistic in each.
Draw = Callable[[int, int, int], Array]

_DEFAULTS = (9_999, 4_999, 1_999, 999, 499, 199)
_KEPT = 10_000
# Rough operation counts: of one job, which bounds the wait after Ctrl-C, and of work worth sharing.
_JOB, _WORTH_SHARING = 4e8, 1e8


@dataclass(frozen=True)
class Settings:
    """How the tests are run. `stream` names the test, so that each has its own random numbers.

    A deciding test that `stops_early` does so where its first resamples leave p far above alpha.
    """

    seed: int
    n_resamples: int | None = None
    alpha: float = 0.05
    n_jobs: int | None = None
    stream: str = ""
    stops_early: bool = False

    @classmethod
    def checked(cls, n_resamples: object, alpha: object, rng: Seed, n_jobs: int | None) -> Settings:
        count = None
        if n_resamples is not None:
            count = whole_number("n_resamples", n_resamples, 1, limits.RESAMPLES)
        return cls(seed_from(rng), count, probability("alpha", alpha), check_jobs(n_jobs))

    def named(self, stream: str) -> Settings:
        return replace(self, stream=stream)

    def resamples(self, rows: float) -> int:
        """The number asked for; by default fewer on large data, yet enough to reach alpha."""
        if self.n_resamples is not None:
            return self.n_resamples
        affordable = next((count for count in _DEFAULTS if count * rows <= 5e7), _DEFAULTS[-1])
        return max(affordable, min(round(5 / self.alpha) - 1, 999_999))


def _tally(draw: Draw, key: int, threshold: float, batch: int, job: range) -> tuple[int, Array]:
    starts = range(job.start, job.stop, batch)
    values = np.concatenate([draw(key, start, min(batch, job.stop - start)) for start in starts])
    return int(np.sum(values >= threshold)), values[: max(_KEPT - job.start, 0)].copy()


def monte_carlo(
    null: str,
    observed: float,
    draw: Draw,
    settings: Settings,
    rows: float,
    cost: float,
    batch: int,
    unit: float = 1.0,
) -> TestResult:
    """p = (b + 1)/(N + 1), where b resamples have a statistic at least as large as `observed`.

    `rows` sets the default N. One resample takes about `cost` operations, and `draw` is given
    `batch` at a time. A difference far below `unit` is rounding, and counts as a tie.
    """
    total = settings.resamples(rows)
    size = batch * max(int(min(_JOB, total * cost / 4) / (cost * batch)), 1)
    jobs = [range(start, min(start + size, total)) for start in range(0, total, size)]
    threshold = observed - 1e-10 * max(abs(observed), unit)
    work = partial(_tally, draw, stream_key(settings.seed, settings.stream), threshold, batch)
    prefer = "threads" if total * cost > _WORTH_SHARING and not is_interpreted(rows) else None
    extreme, kept = 0, []
    for count, values in run_jobs(work, jobs, settings.n_jobs, settings.stream, prefer):
        extreme += count
        kept.append(values)
    return TestResult(null, observed, (extreme + 1) / (total + 1), total, np.concatenate(kept))
