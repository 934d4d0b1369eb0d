"""A quick version of every simulation. It fails where a rate is clearly outside its bounds."""

import pandas as pd
import pytest
from scipy import stats

from .simulations.study import STUDIES

pytestmark = pytest.mark.slow

RUNS = 120
SURPRISE = 1e-3


MANY = [
    "survival",
    "counts and subjects",
    "cut-points and strata",
    "anova",
    "origin and slopes",
    "a smooth truth",
    "jumps: a true line",
    "jumps: 95% intervals",
]
COSTS = [study for study in STUDIES if "wider" in study.bounds]
CROSSED = [study for study in STUDIES if study.is_crossed]
REPEATED = [study for study in STUDIES if "setting" in getattr(study.experiment, "keywords", {})]
RATES = [study for study in STUDIES if study.bounds and study not in COSTS + CROSSED + REPEATED]


def assert_within_reach(measures, bounds):
    margins = stats.norm.isf(SURPRISE) * measures.sem()
    for name, (low, high) in bounds.items():
        assert low - margins[name] <= measures[name].mean() <= high + margins[name], name


@pytest.mark.parametrize("group", dict.fromkeys(study.group for study in CROSSED))
def test_the_crossing_taken_together(group):
    studies = [study for study in CROSSED if study.group == group]
    measures = pd.concat([study.measures(range(2)) for study in studies])
    assert_within_reach(measures, studies[0].bounds)


@pytest.mark.parametrize("group", dict.fromkeys(study.group for study in REPEATED))
def test_the_settings_taken_together(group):
    studies = [study for study in REPEATED if study.group == group]
    measures = pd.concat([study.measures(range(3)) for study in studies])
    assert_within_reach(measures, studies[0].bounds)


@pytest.mark.parametrize("study", COSTS, ids=lambda study: study.name)
def test_costs(study):
    assert_within_reach(study.measures(range(RUNS // 4)), study.bounds)


@pytest.mark.parametrize("study", RATES, ids=lambda study: study.name)
def test_rates(study):
    # Where a group has many like studies, or slow ones, each gets fewer samples.
    runs = RUNS // (
        8 if study.group.startswith("shapes") else 4 if study.is_slow or study.group in MANY else 1
    )
    rates = study.rates(runs)
    for name, (low, high) in study.bounds.items():
        assert (
            stats.binom.ppf(SURPRISE, runs, low)
            <= rates[name] * runs
            <= stats.binom.isf(SURPRISE, runs, high)
        ), name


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
