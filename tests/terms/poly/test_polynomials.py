import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formulavalid as fv

NIST = {"Filip": 10, "Norris": 1, "Pontius": 2, **{f"Wampler{i}": 5 for i in range(1, 6)}}


@pytest.fixture(scope="module")
def census():
    return fv.fit("population ~ poly(decade, 8)", fv.datasets.census())


def test_the_lectures_table(census):
    term = census.term()
    table = term.table
    assert_allclose(
        table["coef"],
        [143.143, 18.507967, 1.045818, 0.104426, -0.076951, -0.025547, 0.00955, 0.01277, -0.00495],
        atol=6e-7,
    )
    assert_allclose(
        table["sum_sq"],
        [184409.266, 20552.6898, 336.8706, 15.5458, 34.8385, 13.5749, 5.3727, 19.3116, 3.0953],
        atol=6e-5,
    )
    assert_allclose(
        table["F"],
        [70.31376, 335.66423, 22.03238, 1.02016, 3.36975, 1.466, 0.47955, 6.23906, np.nan],
        atol=6e-6,
    )
    assert_allclose(
        table["F_critical"],
        [5.318, 5.591, 5.987, 6.608, 7.709, 10.128, 18.513, 161.448, np.nan],
        atol=6e-4,
    )
    assert list(table["df_resid"]) == list(range(8, -1, -1))
    assert term.degree == term.degree_unadjusted == 2
    assert_allclose(census.params, table["coef"])


def test_the_lectures_basis(census):
    term = census.term()
    assert_allclose(
        term.basis.iloc[0],
        [1, -4, 9.3333, -16.8, 24, -26.6667, 21.8182, -11.7483, 3.1329],
        atol=6e-5,
    )
    assert_allclose(term.triangle.loc[4, :4], [24, -124.57, 79.5714, -16, 1], atol=5e-3)
    basis, x = term.basis.to_numpy(), np.arange(9)
    for k, (a, b) in term.recurrence.iterrows():
        assert_allclose(
            (x - a) * basis[:, k - 1] + b * basis[:, max(k - 2, 0)], basis[:, k], atol=1e-9
        )


def test_the_lectures_forecasts(census):
    expected = {
        1: [235.683, 254.191],
        2: [254.856, 284.868],
        6: [255.775, 339.694],
        8: [93.308, -1335.791],
    }
    assert_allclose(census.term().forecast_table(), pd.DataFrame(expected), atol=6e-4)
    assert_allclose(census.forecast({"decade": [9, 10]})["mean"], expected[8], atol=6e-4)
    chosen = census.term().refit()
    assert chosen.model.formula == "population ~ poly(decade, 2)" and chosen.df_resid == 6
    assert_allclose(chosen.forecast({"decade": [9, 10]})["mean"], expected[2], atol=6e-4)
    text = " ".join(str(census.summary()).split())
    assert "Degree 8 has population vanish by decade = 10" in text and "no pure error" in text


@pytest.mark.parametrize("name", NIST)
def test_nist(shared, name):
    lines = (shared / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [line.split()[1:] for line in lines[30:50] if line.strip()[:1] == "B"], float
    )
    y, x = np.loadtxt(lines[60:]).T
    term = fv.fit(f"y ~ poly(x, {NIST[name]})", {"x": x, "y": y}, cov_type="nonrobust").term()
    assert_allclose(term.power_coefficients, certified[:, 0], rtol=1e-12)
    assert_allclose(term.power_bse, certified[:, 1], rtol=1e-10, atol=1e-9 * (certified[0, 1] == 0))


def test_degree_30_stays_orthogonal_on_skewed_x(rng):
    x = rng.lognormal(0, 1.2, 2_000)
    data = pd.DataFrame({"x": x, "y": rng.normal(size=2_000)})
    basis = fv.poly(x, 30)
    assert (
        np.abs(basis.T @ basis - np.eye(30)).max() < 1e-12
        and np.abs(basis.sum(axis=0)).max() < 1e-11
    )
    result = fv.fit("y ~ poly(x, 30)", data)
    assert_allclose(result.predict(data), result.fittedvalues, atol=1e-12)


@pytest.mark.parametrize("covariates", ["", "z + g + "])
def test_the_table_against_statsmodels(rng, covariates):
    x = rng.uniform(0, 3, 70)
    data = pd.DataFrame(
        {
            "x": x,
            "z": x + rng.normal(size=70),
            "g": rng.choice(list("abc"), 70),
            "w": rng.uniform(1, 4, 70),
        }
    )
    data["y"] = x**2 + data["z"] + rng.normal(size=70)
    term = fv.fit(f"y ~ {covariates}poly(x, 4)", data, weights="w", cov_type="nonrobust").term()
    for k in range(1, 5):
        powers = " + ".join(f"I(x**{j})" for j in range(1, k + 1))
        model = smf.wls(f"y ~ {covariates}{powers}", data, weights=data["w"])
        plain = model.fit()
        robust = sm.OLS(model.wendog, model.wexog).fit(cov_type="HC3", use_t=True)
        row = term.table.loc[k, ["coef", "F", "df_resid", "pvalue", "pvalue_robust"]]
        assert_allclose(
            row,
            [
                plain.params.iloc[-1],
                plain.tvalues.iloc[-1] ** 2,
                plain.df_resid,
                plain.pvalues.iloc[-1],
                robust.pvalues[-1],
            ],
            rtol=1e-7,
        )
    names = ["Intercept", *powers.replace("**", " ** ").split(" + ")]
    assert_allclose(term.power_coefficients, plain.params[names], rtol=1e-7)
    assert_allclose(term.power_bse, plain.bse[names], rtol=1e-7)


def test_lack_of_fit_against_anova(rng):
    data = pd.DataFrame({"x": np.repeat(np.arange(7.0), 4), "z": rng.normal(size=28)})
    data["y"] = np.sin(data["x"]) + rng.normal(size=28)
    anova = sm.stats.anova_lm(
        smf.ols("y ~ z + x + I(x**2)", data).fit(), smf.ols("y ~ z + C(x)", data).fit()
    )
    test = fv.fit("y ~ poly(x, 2) + z", data).validate()["lack_of_fit"]
    assert_allclose([test.statistic, test.pvalue], anova.loc[1, ["F", "Pr(>F)"]])


def test_unequal_variance_switches_to_robust_tests(rng):
    x = rng.uniform(0.2, 10, 300)
    result = fv.fit("y ~ poly(x, 6)", {"x": x, "y": x + rng.normal(size=300) / x})
    table = result.term().table
    assert result.term().degree == table.index[table["pvalue_robust"] < 1 - 0.95 ** (1 / 6)].max()
    assert "a variance that changes with x" in result.validate()["degree"].note


def test_robust_tests_approach_weighted_least_squares_with_the_true_weights(rng):
    x = rng.uniform(0, 10, 20_000)
    data = pd.DataFrame(
        {"x": x, "y": x + 0.004 * x**2 + np.exp(x / 4 - 1) * rng.normal(size=len(x))}
    )
    known = smf.wls("y ~ x + I(x**2)", data, weights=np.exp(-x / 2)).fit()
    test = fv.fit("y ~ poly(x, 2)", data).validate()["degree"]
    assert known.tvalues.iloc[-1] > 2
    assert np.sqrt(test.statistic) == pytest.approx(known.tvalues.iloc[-1], abs=0.15)


def test_an_obvious_parabola_is_found_in_a_short_series_whose_noise_grows():
    year, found = np.arange(20), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        noise = np.exp(year / 5) * np.convolve(rng.normal(size=22), [1, 0.7, 0.4], "valid")
        result = fv.fit("y ~ poly(year, 5)", {"year": year, "y": 3 * year**2 + noise})
        found.append(result.term().degree >= 2)
    assert np.mean(found) >= 0.9


@pytest.mark.parametrize(("origin", "degree"), [(0, 3), (1900, 4), (1e9, 3), (-50, 12)])
def test_the_printed_equation_reproduces_predict(rng, origin, degree):
    x = origin + rng.uniform(0, 80, 100)
    result = fv.fit(
        f"y ~ poly(x, {degree})", {"x": x, "y": np.sin((x - origin) / 12) + rng.normal(0, 0.1, 100)}
    )
    assert_allclose(
        eval(result.term().equation.split("=")[1], {"x": x}), result.fittedvalues, atol=1e-6
    )
