"""A quick version of every simulation. It fails where a rate is clearly outside its bounds."""

import pytest
from scipy import stats

from .simulations import mixed, polynomials, shapes  # noqa: F401  (they register their studies)
from .simulations.study import STUDIES

RUNS = 120
SURPRISE = 1e-3


@pytest.mark.parametrize(
    "study", [study for study in STUDIES if study.bounds], ids=lambda study: study.name
)
def test_rates(study):
    runs = study.share_of(RUNS)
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
