"""Time and peak memory of one call. It needs only the standard library, so peers can use it."""

import re
import statistics
import time
from pathlib import Path


def peak_memory():
    """The process's, in MB."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(call, budget=2.0):
    """The median seconds after one warm-up, the process's peak memory in MB, and the answer."""
    start = time.perf_counter()
    answer = call()
    times = [time.perf_counter() - start]
    fewest = 3 if times[0] < 8 else 1 if times[0] < 60 else 0  # The warm-up may have compiled.
    for _ in range(max(min(int(budget / times[0]), 40), fewest)):
        del answer
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), peak_memory(), answer
