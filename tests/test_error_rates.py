"""A quick version of every simulation. It fails where a rate is clearly outside its bounds.

Each study gets only a few samples, so those of a group that share a bound are also judged together.
"""

from collections import defaultdict

import pandas as pd
import pytest
from scipy import stats

from .simulations.study import STUDIES

pytestmark = pytest.mark.slow

RUNS, RUNS_PER_GROUP = 120, 160
SURPRISE = 1e-3

COSTS = [study for study in STUDIES if "wider" in study.bounds]
CROSSED = [study for study in STUDIES if study.is_crossed]
REPEATED = [
    study
    for study in STUDIES
    if "setting" in getattr(study.experiment, "keywords", {})
    and study.group != "rare outcomes"  # Its studies differ in their bounds.
]
RATES = [study for study in STUDIES if study.bounds and study not in COSTS + CROSSED]


def assert_means_within_reach(measures, bounds):
    margins = stats.norm.isf(SURPRISE) * measures.sem()
    for name, (low, high) in bounds.items():
        assert low - margins[name] <= measures[name].mean() <= high + margins[name], name


def is_rate_within_reach(samples, low, high):
    least = stats.binom.ppf(SURPRISE, samples.count(), low)
    return least <= samples.sum() <= stats.binom.isf(SURPRISE, samples.count(), high)


@pytest.mark.parametrize("group", dict.fromkeys(study.group for study in CROSSED))
def test_the_crossing_taken_together(group):
    studies = [study for study in CROSSED if study.group == group]
    measures = pd.concat([study.measures(range(1 + (len(studies) < 100))) for study in studies])
    assert_means_within_reach(measures, studies[0].bounds)


@pytest.mark.parametrize("group", dict.fromkeys(study.group for study in REPEATED))
def test_the_settings_taken_together(group):
    studies = [study for study in REPEATED if study.group == group]
    measures = pd.concat([study.measures(range(3)) for study in studies])
    assert_means_within_reach(measures, studies[0].bounds)


@pytest.mark.parametrize("study", COSTS, ids=lambda study: study.name)
def test_costs(study):
    assert_means_within_reach(study.measures(range(RUNS // 4)), study.bounds)


@pytest.mark.parametrize("group", dict.fromkeys(study.group for study in RATES))
def test_rates(group):
    studies, alike = [study for study in RATES if study.group == group], defaultdict(list)
    for study in studies:
        runs = RUNS_PER_GROUP // len(studies) // (4 if study.is_slow else 1)
        measures = study.measures(range(max(runs, 2)))
        for name, bounds in study.bounds.items():
            assert is_rate_within_reach(measures[name], *bounds), (study.name, name)
            alike[name, bounds].append(measures[name])
    for (name, bounds), samples in alike.items():
        assert is_rate_within_reach(pd.concat(samples), *bounds), name


@pytest.mark.parametrize(
    ("name", "classical"),
    [
        ("pwl, a bend", "closest_line"),
        ("pwl, a bend in a series", "closest_line"),
        ("ps, a bend", "rlrt"),
        ("ps, a bend in a series", "rlrt"),
    ],
)
def test_power_is_close_to_the_classical_tests(name, classical):
    rates = next(study for study in STUDIES if study.name == name).rates(RUNS)
    assert rates["robust_line"] > max(rates[classical] - 0.1, 0.6)
