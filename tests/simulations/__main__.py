"""Print each study's rates as Markdown, and fail if one lies outside its bounds."""

import argparse
import re

from joblib import Parallel, delayed

from . import crossing, mixed, polynomials, shapes  # noqa: F401  (they register their studies)
from .study import STUDIES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=2_000, help="samples per study")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", default="", help="a pattern for the group or the name")
parser.add_argument("--jobs", type=int, default=-1)
arguments = parser.parse_args()

groups = list(dict.fromkeys(study.group for study in STUDIES))
chosen = [study for study in STUDIES if re.search(arguments.only, f"{study.group} / {study.name}")]
chosen.sort(key=lambda study: groups.index(study.group))
jobs = (delayed(study.rates)(study.share_of(arguments.runs), arguments.seed) for study in chosen)
group, missed = None, 0
for study, rates in zip(
    chosen, Parallel(arguments.jobs, return_as="generator", batch_size=1)(jobs), strict=True
):
    if study.group != group:
        group = study.group
        print(f"\n### {group}\n\n| study | samples | measured |\n|---|--:|---|")
    outside = [name for name, (low, high) in study.bounds.items() if not low <= rates[name] <= high]
    cells = [
        f"`{name}` {rate:.1%}{' (outside)' * (name in outside)}" for name, rate in rates.items()
    ]
    print(f"| {study.name} | {study.share_of(arguments.runs):,} | {', '.join(cells)} |", flush=True)
    missed += len(outside)
raise SystemExit(f"{missed} rates lie outside their bounds." if missed else 0)
