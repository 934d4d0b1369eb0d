"""Inputs on which other tools fail their users, each with its right answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulavalid as fv


def words(report):
    return " ".join(str(report).split())


def test_toy(toy):
    result = fv.fit("y ~ pwl(x)", toy)
    assert_allclose([*result.term().breakpoints, result.ssr], [10.18182, 1.745455], atol=5e-6)
    assert_allclose(result.term().segments["slope"], [0.981818, -0.018182], atol=5e-7)


@pytest.mark.parametrize("term", ["pwl(x)", "ps(x)", "poly(x, 4)"])
@pytest.mark.parametrize(
    ("change", "y_unit", "back"),
    [
        (lambda d: d.sample(frac=1, random_state=0), 1, lambda at: at),
        (lambda d: d.assign(y=d["y"] * 1e-4), 1e-4, lambda at: at),
        (lambda d: d.assign(x=d["x"] * 1e-8), 1, lambda at: at * 1e8),
        (lambda d: d.assign(x=d["x"] + 1e9), 1, lambda at: at - 1e9),
        (
            lambda d: d.assign(x=pd.Timestamp("2020-01-01") + pd.to_timedelta(d["x"], "D")),
            1,
            lambda at: (at - np.datetime64("2020-01-01")) / np.timedelta64(1, "D"),
        ),
    ],
)
def test_order_units_and_origin_change_nothing(toy, term, change, y_unit, back):
    plain, changed = fv.fit(f"y ~ {term}", toy), fv.fit(f"y ~ {term}", change(toy))
    assert_allclose(changed.fittedvalues.sort_index() / y_unit, plain.fittedvalues, atol=1e-6)
    first, second = (
        result.validate(n_resamples=999, rng=1).table["pvalue"] for result in (plain, changed)
    )
    assert_allclose(second, first, rtol=1e-4)
    if term == "pwl(x)":
        assert_allclose(back(changed.term().breakpoints), [10.18182], atol=5e-6)


@pytest.mark.parametrize("term", ["pwl(x)", "ps(x)", "poly(x, 3)"])
def test_equal_weights_change_no_error(toy, term):
    plain = fv.fit(f"y ~ {term}", toy)
    weighted = fv.fit(f"y ~ {term}", toy, weights=np.full(20, 10))
    assert_allclose(weighted.bse, plain.bse, rtol=1e-6)
    assert_allclose(
        *(result.get_prediction(toy).summary_frame().iloc[:, :6] for result in (weighted, plain)),
        rtol=1e-6,
    )


def test_a_slopes_own_p_is_apart_from_the_change(toy):
    result = fv.fit("y ~ pwl(x, at=[10])", toy)
    assert_allclose(result.term().segments["pvalue"].iloc[1], 0.903, atol=5e-4)
    assert result.term().slope_changes()["pvalue"].iloc[0] < 1e-9
    assert "Change of slope" in str(result.summary())


def test_a_line_plus_noise_has_no_identified_break():
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 80)
        result = fv.fit("y ~ pwl(x)", {"x": x, "y": x + rng.normal(size=80)})
        row = result.term().breakpoint_table().iloc[0]
        assert x.min() <= row["lower"] <= row["estimate"] <= row["upper"] <= x.max()
        verdicts.append(
            (
                "not identified" in result.validate(n_resamples=199, rng=seed).verdict,
                not row["identified"],
            )
        )
    assert np.mean(verdicts, axis=0).min() > 0.83


def test_thirty_zeros():
    x = np.append(np.zeros(30), np.arange(1, 11))
    data = {"x": x, "y": np.maximum(x - 5, 0)}
    assert_allclose(fv.fit("y ~ pwl(x)", data).term().breakpoints, [5])
    two = fv.fit("y ~ pwl(x, breaks=2)", data)
    table = two.term().breakpoint_table()
    assert_allclose(table["estimate"][table["identified"]], [5])
    assert two.validate().pvalue == 1 and "not identified" in words(two.summary())


def test_a_jump_gives_no_sliver(rng):
    x = rng.uniform(0, 20, 200)
    segments = (
        fv.fit("y ~ pwl(x, breaks=2)", {"x": x, "y": 5 * (x > 10) + rng.normal(0, 0.3, 200)})
        .term()
        .segments
    )
    assert segments["nobs"].min() >= 10 and segments["slope"].abs().max() < 50


@pytest.mark.parametrize("regular", [True, False])
def test_a_root_is_smooth_not_kinked(rng, regular):
    x = np.linspace(0, 100, 150) if regular else rng.uniform(0, 100, 150)
    validation = fv.fit("y ~ pwl(x)", {"x": x, "y": np.sqrt(x) + rng.normal(0, 0.1, 150)}).validate(
        rng=0
    )
    assert validation.pvalue < 0.01 and "smooth curve fits better than a kink" in validation.verdict


@pytest.mark.parametrize(("slope", "origin"), [(0.1, 0), (0, 0), (1e-3, 1e6), (None, 0)])
def test_exact_lines_and_constants(slope, origin):
    x = origin + np.linspace(0, 7, 40)
    data = {"x": x, "y": 0 * x if slope is None else 0.3 + slope * (x - origin)}
    line, polynomial, curve = (
        fv.fit(f"y ~ {term}", data) for term in ("pwl(x)", "poly(x, 6)", "ps(x)")
    )
    assert len(line.term().breakpoints) == 0 and polynomial.term().degree == bool(slope)
    assert_allclose(curve.edf, 2)
    for result in (line, polynomial, curve):
        assert result.validate().pvalue == 1 and not result.tidy().isna().any(axis=None)
        assert "nan" not in words(result.summary()).lower().split() and result.summary().as_html()


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ x^2", r"poly\(x, 2\)"),
        ("y ~ s(x)", r"ps\(x\)"),
        ("y ~ te(x, g)", r"ps\(x, g\)"),
        ("y ~ x + (1|g)", r"ranef\(g\)"),
        ("y ~ x + (1 + x|g)", r"ranef\(g, slope=x\)"),
        ("y ~ ps(x):g", "by=g"),
        ("y ~ pwl(x) * g", "by=g"),
    ],
)
def test_other_tools_spellings(toy, formula, advice):
    with pytest.raises(fv.FormulaValidError, match=advice):
        fv.fit(formula, toy.assign(g=np.arange(20) % 2))


def test_a_zero_cell_has_no_hidden_half():
    data = {"z": np.repeat([1, 0, 0], [6, 4, 10]), "y": np.repeat([1, 1, 0], [6, 4, 10])}
    row = fv.indicators("y ~ z", data).table.iloc[0]
    exact = stats.contingency.odds_ratio([[6, 0], [4, 10]]).confidence_interval()
    assert row["odds_ratio"] == row["odds_ratio_upper"] == row["likelihood_ratio"] == np.inf
    assert_allclose(row["odds_ratio_lower"], exact.low)
    assert fv.indicators("y ~ z", data, positive=0).table["odds_ratio"].iloc[0] == 0


def test_two_rare_variables():
    results = fv.indicators("y ~ z", {"y": np.arange(200) % 10 == 0, "z": np.arange(200) < 20})
    assert results.table["J"].iloc[0] > 0.999 and not results.table["supported"].iloc[0]
    assert "rare" in words(results.summary())


def test_a_line_plus_noise_is_a_line_to_ps():
    generators = map(np.random.default_rng, range(50))
    edf = [
        fv.fit(
            "y ~ ps(x)", {"x": (x := g.uniform(0, 1e6, 100)), "y": x + g.normal(0, 1e4, 100)}
        ).edf
        for g in generators
    ]
    assert np.median(edf) < 2.1 and np.mean(edf) < 2.6


def test_curves_by_a_numeric_code(rng):
    x, g = rng.uniform(0, 6, 400), np.arange(400) % 2
    noise = rng.normal(0, 0.1, 400)
    apart = fv.fit("y ~ ps(x, by=g)", {"x": x, "g": g, "y": np.sin(x) + 5 * g + noise}).term()
    assert_allclose(apart.difference(1, 0)["estimate"], 5, atol=0.2)
    slopes = (
        fv.fit("y ~ ps(x, by=g)", {"x": x, "g": g, "y": x * (1 + g) + noise}).term().derivative()
    )
    assert_allclose(slopes["estimate"], 1 + slopes["g"], atol=0.1)


@pytest.fixture
def growth():
    data = fv.datasets.growth(30)
    return data, fv.fit("height ~ ps(age, by=treatment) + ranef(child)", data)


def test_whole_number_ids_are_levels(growth):
    assert list(growth[1].term("child").effects.index) == list(range(1, 31))


def test_predict_on_training_rows_and_with_a_hole(growth):
    data, result = growth
    assert_allclose(result.predict(data), result.fittedvalues)
    new = (
        data.iloc[:4]
        .assign(age=lambda d: d["age"].where([True, False, True, True]))
        .set_axis([7, 7, 7, 2])
    )
    predicted = result.predict(new)
    assert list(predicted.index) == [7, 7, 7, 2]
    assert_allclose(predicted, result.fittedvalues[:4].where([True, False, True, True]))
    assert result.get_prediction(new.assign(age=np.nan)).summary_frame()["mean_se"].isna().all()


def test_new_levels(growth):
    _, result = growth
    with pytest.raises(fv.FormulaValidError, match="level 'D'"):
        result.predict({"age": [9], "treatment": ["D"], "child": [1]})
    population = result.get_prediction({"age": [9], "treatment": ["A"]}).summary_frame()
    known, new = (
        result.get_prediction({"age": 9, "treatment": "A", "child": [1, 999]})
        .summary_frame()
        .itertuples()
    )
    assert_allclose(new.mean, population["mean"])
    assert new.mean_se > population["mean_se"][0] > known.mean_se
    assert_allclose(new.mean_se**2, population["mean_se"] ** 2 + result.term("child").variance)


@pytest.mark.parametrize("term", ["pwl(x)", "poly(x, 2)", "ps(x)"])
def test_extrapolation_is_flagged_and_widens(toy, term):
    with pytest.warns(fv.FormulaValidWarning, match="Extrapolation"):
        frame = fv.fit(f"y ~ {term}", toy).get_prediction({"x": [20, 22, 30]}).summary_frame()
    assert list(frame["extrapolated"]) == [False, True, True] and np.all(
        np.diff(frame["mean_se"]) > 0
    )


def test_counts_with_exposure(rng):
    data = pd.DataFrame({"x": np.arange(40.0), "pop": rng.uniform(50, 100, 40)})
    data["n"] = rng.poisson(data["pop"] / 5) + 0.5
    data.loc[:2, ["pop", "n"]] = 0
    result = fv.fit("n ~ ps(x)", data, family="poisson", exposure="pop")
    assert (
        result.nobs == 37
        and np.isfinite(result.llf)
        and "zero exposure: 3" in words(result.summary())
    )
    single, double, none = result.predict({"x": 9, "pop": [1, 2, 0]})
    assert_allclose([double, none], [2 * single, 0])
    with pytest.warns(fv.FormulaValidWarning, match="no exposure"):
        assert_allclose(result.predict({"x": [9]}), single)


@pytest.mark.parametrize("term", ["pwl(x)", "poly(x, 5)", "ps(x)"])
def test_an_80_percent_interval_leaves_a_tenth_on_each_side(rng, term):
    x = rng.uniform(0, 10, 8_000)
    y, new = np.minimum(x, 5) + rng.normal(size=(2, 8_000))
    frame = (
        fv.fit(f"y ~ {term}", {"x": x, "y": y}).get_prediction({"x": x}).summary_frame(alpha=0.2)
    )
    assert_allclose(
        [np.mean(new < frame["obs_ci_lower"]), np.mean(new > frame["obs_ci_upper"])],
        0.1,
        atol=0.015,
    )


@pytest.mark.parametrize(
    ("yes", "no"), [(True, False), ("yes", "no"), ("Yes", "no"), ("case", "control")]
)
def test_the_event_is_true_or_yes(rng, yes, no):
    x = rng.normal(size=200)
    result = fv.fit(
        "y ~ x", {"x": x, "y": np.where(rng.logistic(size=200) < 2 * x, yes, no)}, family="binomial"
    )
    assert result.params["x"] > 1 and f"The event is y = {yes}." in str(result.summary())
