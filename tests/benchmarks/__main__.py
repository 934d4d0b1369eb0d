"""Run formulavalid and its peers on the same data; print time, peak memory and ratio (Linux)."""

import argparse
import multiprocessing
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import formulavalid as fv

from .limits import LIMITS, limit_rows
from .optima import optima
from .runs import growth_row, run_ours
from .tour import tour
from .workloads import WORKLOADS

HERE = Path(__file__).parent


def in_new_process(function, *arguments):
    """So that peak memory is that of one workload."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_peer(peer, file, settings, options):
    language, name = peer.split(":")
    start = (
        [options.python, HERE / "peers.py"]
        if language == "python"
        else [options.rscript, HERE / "peers.R"]
    )
    done = subprocess.run(
        [*start, name, file, str(settings.get("breaks", 1))],
        check=True,
        capture_output=True,
        text=True,
    )
    return tuple(map(float, done.stdout.split()[-3:]))


def milliseconds(seconds):
    return f"{1000 * seconds:,.{1 if seconds < 0.01 else 0}f} ms"


def side_by_side(options):
    """Answers must agree: to 2% where a peer has another basis or a local optimum, and our
    breaks must never fit worse."""
    print("| work | ours | peers | ratio | target | answers differ by |\n|---|--:|---|--:|--:|--:|")
    faults, rows = [], []
    for index, work in enumerate(WORKLOADS):
        if not options.only.search(work.name):
            continue
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            work.data().to_csv(file.name, index=False)
            seconds, memory, answer = in_new_process(run_ours, index)
            peers = {
                label: run_peer(peer, file.name, work.settings, options)
                for label, peer in work.peers.items()
            }
        ratio = (peers[work.against] if work.against else min(peers.values()))[0] / seconds
        gaps = [theirs / answer - 1 for *_, theirs in peers.values() if theirs == theirs]
        gap = min(gaps, key=abs, default=0.0)
        if abs(gap) > 0.02 or ("break" in work.name and min(gaps) < -1e-9):
            faults.append(work.name)
        cells = "; ".join(
            f"{label} {milliseconds(own[0])}, {own[1]:.0f} MB" for label, own in peers.items()
        )
        target = f"{work.target:.3g}× {work.against}".strip() + " (missed)" * (ratio < work.target)
        rows.append(
            f"| {work.name} | {milliseconds(seconds)}, {memory:.0f} MB | {cells} | "
            f"{ratio:.{1 + (ratio < 1)}f}× | {target} | {f'{abs(gap):.0e}' if gaps else '–'} |"
        )
        print(rows[-1], flush=True)
    print("\n| work | measured | at most |\n|---|--:|--:|")
    for index, limit in enumerate(LIMITS):
        if options.only.search(limit.name):
            rows += (own := in_new_process(limit_rows, index))
            print(*own, sep="\n", flush=True)
    missed = sum("(missed)" in row for row in rows)
    if faults or missed:
        sys.exit(f"Targets missed: {missed}. Answers that disagree: {'; '.join(faults) or 'none'}.")


def growth(options):
    print(
        "\n| model | rows | fit, s | peak, MB | validate, s | peak, MB |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, sizes in (
        ("pwl", (10**5, 10**6, 10**7)),
        ("ps", (10**5, 10**6, 10**7)),
        ("subject curves", (20_000, 200_000)),
    ):
        for n in sizes if options.only.search(name) else ():
            print(in_new_process(growth_row, name, n), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", default="peers", choices=["peers", "growth", "tour", "optima"]
    )
    parser.add_argument("--python", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the rows to run")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[100, 10**4, 10**6], help="sizes for the tour"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", fv.FormulaValidWarning)
    parts = {
        "peers": partial(side_by_side, options),
        "growth": partial(growth, options),
        "tour": partial(tour, fv, options.rows, options.only),
        "optima": partial(optima, fv, options.python, options.rscript),
    }
    parts[options.part]()
