"""`time` and `cov_type`, and what the report says was assumed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import formulavalid as fv
from formulavalid.cli.main import main


@pytest.fixture
def days(rng):
    """Daily rows, in which both x and the errors are correlated."""
    x, noise = lfilter([1], [1, -0.8], rng.normal(size=(2, 300)))
    return pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=300), "x": x, "y": np.abs(x) + noise}
    )


def test_time_is_a_column_an_array_or_the_index(days):
    named = fv.fit("y ~ pwl(x)", days, time="day")
    assert "correlation" in named.cov_type
    others = [
        fv.fit("y ~ pwl(x)", days, time=np.arange(300)),
        fv.fit("y ~ pwl(x)", days.set_index("day")),
        fv.fit("y ~ pwl(x)", days.set_index("day").to_period("D")),
        fv.fit("y ~ pwl(x)", days.sample(frac=1, random_state=0), time="day"),
    ]
    for other in others:
        assert_allclose(other.bse, named.bse)
    independent = fv.fit("y ~ pwl(x)", days.set_index("day"), time=False)
    assert "correlation" not in independent.cov_type
    assert_allclose(independent.params, named.params)
    assert independent.bse["Intercept"] < named.bse["Intercept"] / 1.5


def test_the_options_reach_every_interface(days, tmp_path, capsys):
    assert "along day" in fv.compare("y ~ x", "y ~ pwl(x)", days, time="day", rng=0).verdict
    groups = fv.fit_groups("y ~ pwl(x)", days.assign(g=np.arange(300) // 150), "g", time="day")
    assert "correlation" in groups[0].cov_type
    days.to_csv(path := tmp_path / "days.csv", index=False)
    for flags, expected in (
        (["--time", "day"], "correlated along day"),
        (["--no-time"], "taken to be independent"),
        (["--cov-type", "HC1"], "Standard errors are HC1"),
    ):
        assert main(["fit", "y ~ pwl(x)", str(path), "--resamples", "99", *flags]) == 0
        assert expected in " ".join(capsys.readouterr().out.split())


def test_each_subject_is_a_series_of_its_own(rng):
    noise = lfilter([1], [1, -0.7], rng.normal(size=(30, 120)))[:, 100:]
    t, s = np.tile(np.arange(20), 30), np.repeat(np.arange(30), 20)
    data = {"t": t, "s": s, "y": np.sin(t / 3) + 3 * rng.normal(size=30)[s] + noise.ravel()}
    own = fv.fit("y ~ ps(t) + ranef(s)", data, time="t")._fit.problem.noise.correlation
    assert 0.55 < own.share * np.exp(-1 / own.reach) < 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "needs cluster="),
        ({"cov_type": "HC3", "cluster": np.arange(300) // 10}, "Leave out one"),
        ({"cov_type": "nonrobust", "time": "day"}, "no model of correlation"),
        ({"time": True}, "orders the rows, or False"),
        ({"time": "date"}, "no column 'date'"),
        ({"time": ["a", "b"] * 150}, "must hold numbers"),
        ({"cluster": np.zeros(300)}, "at least two clusters"),
    ],
)
def test_contradictions_are_errors(days, options, message):
    with pytest.raises(fv.FormulaValidError, match=message):
        fv.fit("y ~ x", days, **options)


@pytest.mark.parametrize("terms", ["ps(t)", "pwl(t)", "poly(t, 3)"])
def test_the_order_and_units_of_the_rows_change_nothing(rng, terms):
    t = np.sort(rng.choice(200, 100, replace=False))
    noise = lfilter([1], [1, -0.7], rng.normal(size=200))[t] * (1 + t / 50)
    data = pd.DataFrame({"t": t, "y": np.abs(t - 90) / 5 + noise})
    other = data.sample(frac=1, random_state=0).assign(y=lambda d: 1e6 * d["y"] + 5)
    first, second = (fv.fit(f"y ~ {terms}", own) for own in (data, other))
    assert_allclose(1e6 * first.bse, second.bse, rtol=1e-4)
    assert_allclose(first.validate(rng=1).pvalue, second.validate(rng=1).pvalue, rtol=1e-3)
