"""Seeds, and the running of independent jobs on threads or on a cluster."""

import secrets
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy import joblib

from formulavalid.errors import FormulaValidError, whole_number
from formulavalid.numerics.progress import counted

type Seed = int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None

# In place of a stream's key: the data as they were observed.
OBSERVED = -1

_lock = threading.Lock()
_limits: list[Any] = []
_inside = threading.local()


def seed_from(rng: Seed) -> int:
    """A whole-number seed: the one given, one drawn from a generator, or a fresh one."""
    if rng is None:
        return secrets.randbits(32)
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**32))
    if isinstance(rng, np.random.RandomState):
        return int(rng.randint(2**31 - 1))
    if isinstance(rng, np.random.SeedSequence):
        return int(rng.generate_state(1)[0])
    if isinstance(rng, int | np.integer) and not isinstance(rng, bool) and rng >= 0:
        return int(rng)
    raise FormulaValidError(
        f"The seed (rng) must be a whole number from 0 up or a numpy Generator, not {rng!r}."
    )


def stream_key(seed: int, name: str) -> int:
    """A key of its own for each named use of one seed."""
    sequence = np.random.SeedSequence([seed, zlib.crc32(name.encode())])
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy ships a second BLAS, which must be loaded to be seen)

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our matrices are small or streamed, where BLAS threads only get in the way of our own."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (outermost := _limits.pop()) is not None:
                outermost.restore_original_limits()


def check_jobs(n_jobs: int | None) -> int | None:
    if n_jobs is not None and whole_number("n_jobs", n_jobs, -1024, 1024) == 0:
        raise FormulaValidError("n_jobs cannot be 0. Use 1 for one core, or -1 for all.")
    return n_jobs


def _run[Job, Done](work: Callable[[Job], Done], job: Job) -> Done:
    outer, _inside.job = getattr(_inside, "job", False), True
    try:
        with single_threaded_blas():
            return work(job)
    finally:
        _inside.job = outer


def run_jobs[Job, Done](
    work: Callable[[Job], Done],
    jobs: Sequence[Job],
    n_jobs: int | None,
    label: str,
    prefer: str | None = "threads",
) -> Iterator[Done]:
    """`work` on each job, in order, with a progress bar once it has taken two seconds.

    What `joblib.parallel_config` sets is obeyed. Without a backend there, `prefer` says what
    suits the work: "threads", "processes", or None if it is too small to share out.
    """
    if getattr(_inside, "job", False):
        yield from map(work, jobs)
        return
    # Unless joblib is loaded, nobody has configured it.
    if prefer is None and "joblib" not in sys.modules:
        yield from counted((_run(work, job) for job in jobs), label, len(jobs))
        return
    backend = joblib.parallel.get_active_backend(prefer="threads")[0]
    chosen = not isinstance(backend, joblib.parallel.ThreadingBackend)
    n_jobs = n_jobs or joblib.parallel.get_active_backend()[1] or -1
    with single_threaded_blas():
        outcomes: Iterable[Done]
        if n_jobs == 1 or not (chosen or (prefer and len(jobs) > 1)):
            outcomes = (_run(work, job) for job in jobs)
        elif backend.supports_return_generator:
            parallel = joblib.Parallel(n_jobs, prefer=prefer, return_as="generator")
            outcomes = parallel(joblib.delayed(_run)(work, job) for job in jobs)
        else:  # Such a backend, "multiprocessing" for one, also cannot send a closure.
            tasks = (partial(_run, work, job) for job in jobs)
            sent = map(partial(joblib.wrap_non_picklable_objects, keep_wrapper=False), tasks)
            outcomes = joblib.Parallel(n_jobs)((task, (), {}) for task in sent)
        yield from counted(outcomes, label, len(jobs))
