"""Print each study's rates as Markdown, and fail if one lies outside its bounds."""

import argparse
import re

from joblib import Parallel, delayed

from .study import STUDIES
from .tables import print_tables

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=800, help="the most samples for one study")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", default="", help="a pattern for the group or the name")
parser.add_argument("--jobs", type=int, default=-1)
arguments = parser.parse_args()

groups = list(dict.fromkeys(study.group for study in STUDIES))
chosen = [study for study in STUDIES if re.search(arguments.only, f"{study.group} / {study.name}")]
chosen.sort(key=lambda study: groups.index(study.group))
jobs = (delayed(study.settled)(arguments.runs, arguments.seed) for study in chosen)
found = zip(
    chosen, Parallel(arguments.jobs, return_as="generator", batch_size=1)(jobs), strict=True
)
missed = print_tables(found)
raise SystemExit(f"{missed} rates lie outside their bounds." if missed else 0)
