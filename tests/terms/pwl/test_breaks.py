"""The search for breaks, against brute force and published values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formulavalid as fv
from formulavalid.terms.pwl import search as break_search
from tests import oracles


@pytest.mark.parametrize(
    ("formula", "rows", "at", "rss", "slopes"),
    [
        ("log(pth) ~ pwl(vitd)", 4476, 30.12572, 945.676119, [-0.025903, -0.006771]),
        ("log(pth) ~ pwl(vitd, grid='midpoints')", 4476, 29.0, 945.725049, None),
        ("log(pth) ~ pwl(vitd, flat='right')", 4476, 125.0, 950.536971, [-0.007512, 0]),
        ("pth ~ pwl(vitd)", 4476, 30.52508, 3275065.4077, [-2.025278, -0.288114]),
        (
            "log(pth) ~ pwl(vitd) + age + bmi + C(sex)",
            4406,
            36.98218,
            784.519275,
            [-0.016211, -0.005512],
        ),
    ],
)
def test_nhanes(shared, formula, rows, at, rss, slopes):
    data = pd.read_csv(shared / "nhanes_vitd_pth.csv").query("cycle == '2005-2006' and age >= 20")
    result = fv.fit(formula, data)
    assert result.nobs == rows and result.term().certified
    assert_allclose(result.term("vitd").breakpoints, [at], atol=5e-6)
    assert_allclose(result.ssr, rss, rtol=1e-9)
    if slopes:
        assert_allclose(result.term().segments["slope"], slopes, atol=5e-7)


def test_nhanes_has_a_kink_but_no_plateau(shared):
    data = pd.read_csv(shared / "nhanes_vitd_pth.csv").query("cycle == '2005-2006' and age >= 20")
    for term in ("pwl(vitd)", "pwl(vitd, flat='right')"):
        validation = fv.fit(f"log(pth) ~ {term}", data).validate(n_resamples=499, rng=0)
        assert validation.pvalue < 0.01 and validation["plateau"].pvalue < 1e-6
        assert "not a plateau" in validation.verdict


@pytest.mark.parametrize(
    ("sex", "breaks", "apc"),
    [
        ("Both", [1985, 1995, 1998], [0.81, -1.82, 1.60, -2.50]),
        ("Female", [1985, 1995, 1998], [0.31, -1.86, 1.94, -2.21]),
        ("Male", [1986, 1995, 1998], [1.11, -2.15, 1.44, -2.91]),
    ],
)
def test_joinpoint(shared, sex, breaks, apc):
    data = pd.read_csv(shared / "nci_sample_rates.csv").query("sex == @sex")
    formula = "log(rate) ~ pwl(year, breaks=3, grid='observed', min_size=4)"
    term = fv.fit(formula, data, weights=(data["rate"] / data["se"]) ** 2).term()
    assert list(term.breakpoints) == breaks
    assert_allclose(term.percent_change()["apc"], apc, atol=0.005)
    slopes = np.log1p(term.percent_change()["apc"].to_numpy() / 100)
    average = term.average_percent_change(1990, 2009)
    assert_allclose(average["aapc"], 100 * np.expm1(slopes[1:] @ [5, 3, 11] / 19))
    assert average["lower"] < average["aapc"] < average["upper"]


def test_the_count_chosen_for_a_cancer_trend(shared):
    data = pd.read_csv(shared / "nci_sample_rates.csv").query("sex == 'Both'")
    formula = "log(rate) ~ pwl(year, breaks='auto', grid='observed', min_size=4)"
    term = fv.fit(formula, data, weights=(data["rate"] / data["se"]) ** 2).term()
    assert list(term.breakpoints) == [1985, 1995, 1998]
    steps = term.selection
    assert list(steps["pvalue"] <= steps["threshold"]) == [True] * 3 + [False] * 3
    assert steps["chosen"].idxmax() == 3 and steps["bic"][3] < steps["bic"][2]


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("seed", range(12))
def test_against_brute_force(count, seed):
    rng = np.random.default_rng([count, seed])
    n, flat = {1: 50, 2: 24, 3: 16}[count], [None, None, "left", "right"][seed % 4]
    x = rng.lognormal(size=n) if seed % 2 else rng.uniform(0, 3, n).round(1)
    z, w = rng.normal(size=n), rng.uniform(0.3, 3, n) ** (seed % 3 > 0)
    y = np.sin(2 * x) + z + rng.normal(0, 0.5, n)
    covariate = seed % 3 != 1
    formula = f"y ~ pwl(x, breaks={count}, flat={flat!r}, min_size=3)" + " + z" * covariate
    result = fv.fit(formula, {"x": x, "y": y, "z": z}, weights=w)
    others = np.column_stack([np.ones(n), z])[:, : 1 + covariate]
    assert result.term().certified and oracles.allowed(x, result.term().breakpoints, 3)
    assert_allclose(result.ssr, oracles.best_rss(x, y, count, 3, others, w, flat), rtol=1e-9)


@pytest.mark.parametrize("grid", ["midpoints", "observed"])
@pytest.mark.parametrize("count", [1, 2])
def test_grids(rng, grid, count):
    x = rng.uniform(0, 10, 30).round(1)
    y, distinct = np.abs(x - 4) + rng.normal(size=30), np.unique(x)
    knots = distinct if grid == "observed" else (distinct[1:] + distinct[:-1]) / 2
    sets = (own for own in oracles.combinations(knots, count) if oracles.allowed(x, own, 3))
    best = min(oracles.rss(np.column_stack([x**0, oracles.hinges(x, own)]), y) for own in sets)
    assert_allclose(fv.fit(f"y ~ pwl(x, {count}, grid='{grid}')", {"x": x, "y": y}).ssr, best)


def test_two_terms_are_searched_jointly(rng):
    x = rng.uniform(0, 10, 25)
    z = x + rng.normal(size=25)
    y = np.abs(x - 4) - np.abs(z - 6) + rng.normal(0, 0.5, 25)
    result = fv.fit("y ~ pwl(x) + pwl(z)", {"x": x, "y": y, "z": z})
    places = [*z, *result.term("z").breakpoints]
    given = (
        np.column_stack([x**0, oracles.hinges(z, [at])])
        for at in places
        if oracles.allowed(z, [at], 3)
    )
    assert_allclose(result.ssr, min(oracles.best_rss(x, y, 1, 3, others) for others in given))
    assert result.term("x").certified and result.df_resid == 25 - 7


@pytest.mark.parametrize(
    ("n", "count", "certified"), [(2000, 2, True), (60, 5, True), (2500, 2, False), (900, 7, False)]
)
def test_what_is_certified(rng, n, count, certified):
    x = rng.uniform(0, 10, n)
    result = fv.fit(f"y ~ pwl(x, breaks={count})", {"x": x, "y": np.sin(x) + rng.normal(0, 0.3, n)})
    assert result.term().certified is certified and len(result.term().breakpoints) == count
    assert ("not certified" in str(result.summary(["plateau"]))) is not certified


@pytest.mark.parametrize("seed", range(10))
def test_the_uncertified_search_finds_the_optimum(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 260)
    data = {
        "x": x,
        "y": oracles.hinges(x, rng.uniform(1, 9, 3)) @ rng.normal(size=4) + rng.normal(0, 0.4, 260),
    }
    quick = fv.fit("y ~ pwl(x, breaks=3)", data)
    monkeypatch.setattr(break_search, "EXHAUSTIVE", 1e9)
    proven = fv.fit("y ~ pwl(x, breaks=3)", data)
    assert proven.term().certified and not quick.term().certified
    assert_allclose(quick.ssr, proven.ssr, rtol=1e-9)


def test_known_breaks_match_ols(toy):
    result = fv.fit("y ~ pwl(x, at=[10])", toy)
    ols = smf.ols("y ~ x + I(np.maximum(x - 10, 0))", toy).fit()
    assert_allclose(
        [result.llf, result.aic, result.bic, result.rsquared],
        [ols.llf, ols.aic, ols.bic, ols.rsquared],
    )
    assert_allclose(result.params[:2], ols.params[:2])
    assert_allclose(result.term().slope_changes()["pvalue"], ols.pvalues.iloc[2])
    assert_allclose(
        result.get_prediction().summary_frame().iloc[:, :6], ols.get_prediction().summary_frame()
    )


def test_segments_describe_the_fit(rng):
    x = rng.uniform(0, 10, 90)
    data = pd.DataFrame({"x": x, "y": np.abs(x - 3) - np.abs(x - 7) + rng.normal(0, 0.3, 90)})
    result = fv.fit("y ~ pwl(x, breaks=2)", data)
    for row in result.term().segments.itertuples():
        own = data[data["x"].between(row.start, row.end)]
        assert row.nobs == len(own)
        assert_allclose(row.correlation, own["x"].corr(own["y"]))
        assert_allclose(row.intercept + row.slope * own["x"], result.predict(own))


def test_errors_are_the_sandwich_of_the_linearised_model(rng):
    # With the break in a wide gap, the linearised model has the fit's own residuals.
    x = rng.uniform(0, 4, 120) + 6 * (np.arange(120) % 2)
    data = pd.DataFrame(
        {"x": x, "y": np.minimum(x, 5) + rng.normal(size=120) * x / 10, "g": np.arange(120) // 4}
    )
    data["at"] = fv.fit("y ~ pwl(x)", data).term().breakpoints[0]
    model = smf.ols("y ~ np.minimum(x, at) + np.maximum(x, at) + I(x > at)", data)
    assert_allclose(
        fv.fit("y ~ pwl(x)", data, cov_type="HC3").bse[1:], model.fit(cov_type="HC3").bse[-2:]
    )
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": data["g"]})
    assert_allclose(
        fv.fit("y ~ pwl(x)", data, cluster="g", cov_type="cluster").bse[1:], clustered.bse[-2:]
    )


def test_profile_is_the_rss_at_each_position(toy):
    result, x = fv.fit("y ~ pwl(x)", toy), toy["x"].to_numpy()
    profile = result.term().profile
    plain = [
        oracles.rss(np.column_stack([x**0, oracles.hinges(x, [at])]), toy["y"])
        for at in profile["position"]
    ]
    assert_allclose(profile["rss"], plain)
    assert_allclose(profile["rss"].min(), result.ssr)


def test_rival_minima_and_bounds_are_reported(rng):
    x = np.repeat(np.linspace(0, 10, 60), 2)
    step = fv.fit("y ~ pwl(x)", {"x": x, "y": np.clip(x, 3, 7) + np.tile([0.2, -0.2], 60)})
    row = step.term().breakpoint_table().iloc[0]
    assert_allclose(row["rivals"], 10 - row["estimate"], atol=0.1)
    assert (
        row["lower"] < 3 and row["upper"] > 7 and "rival minimum" in str(step.summary(["plateau"]))
    )
    edge = fv.fit(
        "y ~ pwl(x, min_size=30)", {"x": x, "y": 9 * np.maximum(x - 9, 0) + rng.normal(size=120)}
    )
    assert edge.term().breakpoint_table()["on_bound"].all()
    assert "lies on the bound" in str(edge.summary(["plateau"]))


def test_too_many_breaks_says_how_many_fit(toy):
    with pytest.raises(fv.FormulaValidError, match="at most 8"):
        fv.fit("y ~ pwl(x, breaks=9)", toy)
    assert len(fv.fit("y ~ pwl(x, breaks=8)", toy).term().breakpoints) == 8


def test_percent_change_by_log_base_and_per_year_of_dates():
    days = pd.date_range("2000-01-01", periods=60, freq="MS")
    years = (days - days[0]).days / 365.25
    data = {"day": days, "y": 1.03 ** np.minimum(years, 2) * 0.9 ** np.maximum(years - 2, 0)}
    for response in ("log(y)", "np.log10(y)"):
        assert_allclose(
            fv.fit(f"{response} ~ pwl(day)", data).term().percent_change()["apc"], [3, -10]
        )
    with pytest.raises(fv.FormulaValidError, match="log response"):
        fv.fit("y ~ pwl(day)", data).term().percent_change()
