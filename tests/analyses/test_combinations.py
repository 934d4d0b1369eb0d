"""Options and terms that meet in one model."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulavalid as fv

X = np.array([1.0, 5, 9])


@pytest.fixture
def data(rng):
    x, z = rng.uniform(0, 10, (2, 300))
    frame = pd.DataFrame(
        {"x": x, "z": z, "g": rng.choice(["a", "b"], 300), "e": rng.normal(0, 0.3, 300)}
    )
    return frame.assign(y=np.sin(x) + x * z / 5 + (frame["g"] == "b") * z + frame["e"])


@pytest.mark.parametrize(
    "terms",
    ["ps(x, by=g) + g*z", "ps(z, by=g) + ps(x, by=g)", "ps(x) + z + x:z", "pwl(x) + z + x:z"],
)
@pytest.mark.slow
def test_a_curve_is_the_average_prediction(data, terms):
    result = fv.fit(f"y ~ {terms}", data)
    curve = result.term("x").curve(X)

    def average(rows, shift=0.0):
        settings = rows.filter(["x", "g"]).assign(x=rows["x"] + shift).to_dict("records")
        return np.array([result.forecast(data.assign(**own))["mean"].mean() for own in settings])

    assert_allclose(curve["estimate"], average(curve))
    if terms.startswith("ps"):
        slopes = (average(curve, 1e-5) - average(curve, -1e-5)) / 2e-5
        assert_allclose(result.term("x").derivative(X)["estimate"], slopes, atol=1e-6)
    assert result.summary(n_resamples=19).as_html()


def test_a_term_in_an_interaction_gets_no_verdict_of_its_own(data):
    result = fv.fit("y ~ poly(x, 3) * g", data)
    assert not result.findings and "use compare" in result.validate().verdict


def test_clusters_above_the_subjects_widen_the_errors(rng):
    school, pupil = np.arange(1200) // 40, np.arange(1200) // 4
    y = rng.normal(size=30)[school] + rng.normal(size=300)[pupil] + rng.normal(size=1200)
    frame = {"y": y, "t": school % 2, "school": school, "pupil": pupil}
    plain, mixed = (
        fv.fit(f"y ~ t{more}", frame, cluster="school") for more in ("", " + ranef(pupil)")
    )
    assert_allclose(mixed.bse, plain.bse, rtol=1e-6)


def test_flat_is_not_forced_on_the_data(data):
    line = fv.fit("I(2*x + e) ~ pwl(x, breaks='auto', flat='right')", data, alpha=0.001)
    assert_allclose(line.term().segments["slope"], [2], atol=0.05)
    wrong_side = fv.fit("I(np.maximum(x - 5, 0) + e) ~ pwl(x, flat='right')", data)
    assert "do not support a line that is level" in wrong_side.validate().verdict


def test_verdicts_say_no_more_than_was_tested(data):
    result = fv.fit("I(abs(x - 5) + e) ~ pwl(x)", data)
    assert result.validate(n_resamples=15).verdict.endswith("to reach a verdict at this level.")


def test_prediction_options(data):
    counts = fv.fit("I(z.round()) ~ x", data, family="poisson", exposure="z")
    assert_allclose(counts.predict(exposure=1), counts.fittedvalues / data["z"])
    with pytest.raises(fv.FormulaValidError, match="no option 'newdata'"):
        counts.predict(newdata=data)
    with pytest.raises(fv.FormulaValidError, match="log link"):
        fv.fit("y ~ x", data).predict(data, exposure=2)
    with pytest.warns(fv.FormulaValidWarning, match="no offset"):
        fv.fit("y ~ x", data, offset="z").forecast({"x": X})


def test_intervals_for_counts_hold_those_of_their_means(rng):
    result = fv.fit(
        "deaths ~ ps(year)",
        fv.datasets.mortality().query("age == 70"),
        family="poisson",
        exposure="exposure",
    )
    frame = result.forecast({"year": 2120, "exposure": [1e5, 1e6, 1e8]})
    errors = (frame["mean_se"] / frame["mean"]).to_numpy()
    draws = rng.poisson(frame["mean"].to_numpy() * np.exp(errors * rng.normal(size=(20_000, 1))))
    inside = (frame["obs_ci_lower"].to_numpy() <= draws) & (
        draws <= frame["obs_ci_upper"].to_numpy()
    )
    assert (frame["obs_ci_upper"] > frame["mean_ci_upper"]).all() and inside.mean(
        axis=0
    ).min() > 0.94


def test_trials_and_weights(data, rng):
    data = data.assign(n=rng.integers(2, 100, 300))
    data["k"] = rng.binomial(data["n"], 0.3)
    result = fv.fit("k + I(n - k) ~ x", data, family="binomial", weights="z", scale=1)
    assert_allclose(
        result.llf, data["z"] @ stats.binom.logpmf(data["k"], data["n"], result.fittedvalues)
    )
    assert_allclose(
        result.get_prediction(data).conf_int(obs=True), result.get_prediction().conf_int(obs=True)
    )
    rates = fv.fit("I(k / n) ~ x", data, family="poisson", weights="n").get_prediction()
    counts = fv.fit("k ~ x", data, family="poisson", exposure="n").get_prediction()
    assert_allclose(
        rates.conf_int(obs=True) * data[["n"]].to_numpy(), counts.conf_int(obs=True), atol=1e-5
    )


def test_a_callers_series_is_matched_by_index(data):
    shuffled = data.sort_values("x")
    assert_allclose(
        fv.fit("y ~ I(x * data.z)", shuffled).params, fv.fit("y ~ I(x * z)", shuffled).params
    )


def test_subjects_match_across_types_and_levels_have_their_own_range(data):
    data = data.assign(p=(np.arange(300) % 10).astype(str)).query("g == 'b' or x < 5")
    result = fv.fit("I(y + p.astype(int)) ~ ps(x, by=g) + ranef(p)", data)
    frames = [
        result.forecast({"x": 9, "g": ["a", "b"], "p": ids}) for ids in (["7", None], [7, np.nan])
    ]
    pd.testing.assert_frame_equal(*frames)
    assert list(frames[0]["extrapolated"]) == [True, False]
    assert fv.fit("y ~ pwl(log(x))", data).term("x").variables == ["log(x)"]


def test_labelled_codes_and_marks_in_files(tmp_path):
    frame = pd.DataFrame({"age": [*range(20, 40), 99], "y": np.arange(21.0) ** 2})
    frame.to_stata(path := tmp_path / "t.dta", value_labels={"age": {99: "refused"}})
    with pytest.raises(fv.FormulaValidError, match="'refused'"):
        fv.fit("y ~ age", pd.read_stata(path))
    assert fv.read_table(path, na_values=["400", "99"]).isna().sum().tolist() == [0, 1, 1]
    table = fv.read_table(io.StringIO("ion,gene,season\nNa,null,2003-04\nK,present,2005-06"))
    assert table.iloc[0].tolist() == ["Na", "null", "2003-04"]
    with pytest.raises(fv.FormulaValidError, match="century"):
        fv.read_table(io.StringIO("born,y\n15/03/68,1\n16/03/99,2"))
