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
        ({"time": True}, "orders the rows, or False"),
        ({"time": "date"}, "no column 'date'"),
        ({"time": ["a", "b"] * 150}, "numbers or dates, not text"),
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


def test_an_option_without_effect_is_said_to_have_none(days):
    with pytest.warns(fv.FormulaValidWarning, match="time= has no effect"):
        overruled = fv.fit("y ~ x", days, time="day", cov_type="nonrobust")
    assert_allclose(overruled.bse, fv.fit("y ~ x", days, cov_type="nonrobust").bse)
    with pytest.warns(fv.FormulaValidWarning, match="dates are missing"):
        fv.fit("y ~ x", days.set_index(days["day"].shift()))


def test_a_panel_is_known_by_its_factor_or_its_index(days):
    panel = days.assign(g=np.arange(300) // 100, day=np.tile(days["day"][:100], 3))
    indexed = fv.fit("y ~ x + C(g)", panel.set_index(["g", "day"]).assign(g=panel["g"].to_numpy()))
    assert "correlation" in indexed.cov_type
    assert_allclose(fv.fit("y ~ x + C(g)", panel, time="day").bse, indexed.bse)
    assert "correlation" in fv.fit("y ~ x", panel.set_index(["g", "day"])).cov_type


def test_a_date_index_does_not_hide_noise_shared_at_one_x(rng):
    x = rng.permutation(200) % 25
    data = pd.DataFrame({"x": x, "y": rng.normal(size=25)[x] + rng.normal(size=200)})
    dated = data.set_axis(pd.date_range("2000", periods=200))
    assert_allclose(fv.fit("y ~ x", dated).bse, fv.fit("y ~ x", data).bse)
    assert "correlation" in fv.fit("y ~ x", dated).cov_type


def test_each_level_may_have_its_own_variance(rng):
    x, g = rng.uniform(size=3_000), np.arange(3_000) % 3
    result = fv.fit(
        "y ~ ps(x, by=g)", {"x": x, "g": g, "y": np.array([1, 4, 2])[g] * rng.normal(size=3_000)}
    )
    widths = np.diff(result.get_prediction({"x": 0.5, "g": [0, 1, 2]}).conf_int(obs=True))[:, 0]
    assert_allclose(widths, 2 * 1.96 * np.array([1, 4, 2]), rtol=0.12)
