"""Counts, proportions and positive amounts; surfaces and forecasts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import formulavalid as fv
from tests import oracles
from tests.terms.ps.test_splines import DATA

pytestmark = pytest.mark.filterwarnings("ignore:k = .* may be too small")
COUNTS = {"family": "poisson", "exposure": "exposure"}
GAMMA = sm.families.Gamma(sm.families.links.Log())


def test_sweden(shared):
    data = pd.read_csv(shared / "sweden_male_mortality.csv")
    formula = "deaths ~ ps(age, year, k=(20, 12))"
    result = fv.fit(formula, data, scale=1, **COUNTS)
    rates = result.predict({"age": [20, 40, 65, 90], "year": [1950, 1970, 1990, 1999]}, exposure=1)
    assert_allclose(np.log(rates), [-6.51778, -6.05963, -3.94014, -1.45642], atol=1e-3)
    assert_allclose([result.edf, result.deviance], [127.07, 5505.87], rtol=1e-4)
    dispersed = fv.fit(formula, data, **COUNTS, cov_type="nonrobust")
    assert_allclose([dispersed.scale, dispersed.edf], [1.20, 120.0], rtol=1e-3)


def test_england_and_wales_to_2050(shared):
    data = pd.read_csv(shared / "ew_male_mortality.csv")
    result = fv.fit("deaths ~ ps(age, year, k=(20, 12))", data, **COUNTS, cov_type="nonrobust")
    frame = result.forecast({"age": 65, "year": range(2011, 2051)})
    errors = frame["mean_se"] / frame["mean"]
    assert errors.is_monotonic_increasing and 0.6 < errors.iloc[-1] < 0.8
    together = result.forecast(
        pd.concat([data, pd.DataFrame({"age": [65], "year": [2050], "exposure": [1]})])
    )
    assert_allclose(together["mean"].iloc[:-1], result.fittedvalues, rtol=1e-9)
    assert_allclose(
        together.iloc[-1, :2].astype(float), frame.iloc[-1, :2].astype(float), rtol=1e-7
    )


def test_pensioners(shared):
    result = fv.fit("deaths ~ ps(age, year)", pd.read_csv(shared / "cmi_pensioners.csv"), **COUNTS)
    assert result.converged and result.nobs == 1130 and np.isfinite(result.llf)
    assert "zero exposure: 109" in result.summary(n_resamples=19).as_html()


@pytest.mark.parametrize(
    ("response", "ours", "theirs"),
    [
        (
            "count",
            COUNTS | {"scale": 1},
            {"family": sm.families.Poisson(), "exposure": DATA["exposure"]},
        ),
        (
            "count",
            {"family": "poisson", "offset": "u", "weights": "w", "scale": 1},
            {"family": sm.families.Poisson(), "offset": DATA["u"], "var_weights": DATA["w"]},
        ),
        ("event", {"family": "binomial"}, {"family": sm.families.Binomial()}),
        (
            "event",
            {"family": sm.families.Binomial(sm.families.links.Probit())},
            {"family": sm.families.Binomial(sm.families.links.Probit())},
        ),
        (
            "hits + I(trials - hits)",
            {"family": "binomial", "scale": 1},
            {"family": sm.families.Binomial()},
        ),
        ("amount", {"family": "gamma"}, {"family": GAMMA}),
        (
            "amount",
            {"family": sm.families.Gaussian(sm.families.links.Log())},
            {"family": sm.families.Gaussian(sm.families.links.Log())},
        ),
    ],
)
def test_a_known_break_against_glm(response, ours, theirs):
    result = fv.fit(f"{response} ~ z + pwl(x, at=[4])", DATA, **ours, cov_type="nonrobust")
    glm = smf.glm(f"{response} ~ z + np.minimum(x, 4) + np.maximum(x - 4, 0)", DATA, **theirs).fit(
        tol=1e-13
    )
    for name in ("params", "bse", "fittedvalues", "deviance", "scale"):
        assert_allclose(getattr(result, name), getattr(glm, name), rtol=1e-5)
    if not isinstance(theirs["family"], sm.families.Gaussian):
        assert_allclose([result.llf, result.aic], [glm.llf, glm.aic], rtol=1e-7)


def test_dispersion_is_estimated_but_never_below_one():
    result = fv.fit("count ~ x", DATA, **COUNTS, cov_type="nonrobust")
    glm = smf.glm("count ~ x", DATA, family=sm.families.Poisson(), exposure=DATA["exposure"]).fit(
        scale="X2"
    )
    assert_allclose(result.bse, glm.bse, rtol=1e-6)
    assert "dispersion is estimated as" in " ".join(str(result.summary()).split())
    steady = DATA.assign(count=np.exp(2 + DATA["x"] / 10).round())
    assert [
        fv.fit(f"count ~ {term}", steady, family="poisson").scale for term in ("x", "ps(x)")
    ] == [1, 1]


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("seed", range(4))
def test_an_estimated_break_has_the_least_deviance(family, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 200).round(1)
    predictor = 0.4 * np.minimum(x, 5) - 1
    y = (
        rng.poisson(np.exp(predictor))
        if family == "poisson"
        else 1.0 * (rng.logistic(size=200) < predictor)
    )
    result = fv.fit("y ~ pwl(x, min_size=25)", {"x": x, "y": y}, family=family)
    model = getattr(sm.families, family.title())()
    grid = [at for at in np.arange(0, 10, 0.05) if oracles.allowed(x, [at], 25)]
    best = min(
        sm.GLM(y, sm.add_constant(oracles.hinges(x, [at])), model).fit().deviance for at in grid
    )
    assert result.deviance <= best + 1e-6 and not result.term().certified


def test_residual_permutations_do_not_apply():
    result = fv.fit("count ~ pwl(x)", DATA, **COUNTS)
    validation = result.validate(rng=0)
    assert (
        np.isnan(validation["closest_line"].pvalue)
        and "do not apply" in validation.table.loc["independence", "note"]
    )
    assert_allclose(result.term().percent_change()["apc"], 100 * np.expm1(result.params[1:]))


def test_the_deviance_table():
    table = fv.fit("count ~ poly(x, 3)", DATA, **COUNTS).term().table
    fits = [
        sm.GLM(
            DATA["count"],
            np.vander(DATA["x"], k + 1),
            sm.families.Poisson(),
            exposure=DATA["exposure"],
        ).fit(scale="X2")
        for k in range(4)
    ]
    deviances = np.array([fit.deviance for fit in fits])
    assert_allclose(table["deviance"], deviances)
    assert_allclose(
        table["F"][1:], -np.diff(deviances) / [fit.scale for fit in fits[1:]], rtol=1e-5
    )


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_curves_forecast_is_the_fit_on_extended_knots(rng, order):
    x, future = np.linspace(0, 10, 80), np.array([-2, 11, 15.0])
    y = np.sin(x) + rng.normal(0, 0.2, 80)
    result = fv.fit(f"y ~ ps(x, k=13, order={order})", {"x": x, "y": y}, cov_type="nonrobust")
    spline = BSpline(-0.01 + 1.002 * np.arange(-6, 20), np.eye(22), 3)
    differences = np.diff(np.eye(22), order, axis=0)
    inverse = np.linalg.inv(
        spline(x).T @ spline(x) + result.term().lam * differences.T @ differences
    )
    frame = result.forecast({"x": future})
    assert_allclose(frame["mean"], spline(future) @ inverse @ spline(x).T @ y, rtol=1e-7)
    assert_allclose(
        frame["mean_se"] ** 2,
        result.scale * np.diag(spline(future) @ inverse @ spline(future).T),
        rtol=1e-7,
    )
    assert_allclose(result.term().curve(future)["se"], frame["mean_se"])


def test_a_surface_with_holes_its_backtest_and_improvement():
    data = fv.datasets.mortality().sample(frac=0.7, random_state=0)
    result = fv.fit("deaths ~ ps(age, year, k=(10, 8))", data, **COUNTS)
    assert list(result.term().lam.index) == ["age", "year"] and result.validate(rng=0).pvalue < 0.01
    assert_allclose(
        result.term().improvement(([60], [2000]))["estimate"],
        100 * -np.expm1(-0.018 * 1.32),
        rtol=0.15,
    )
    table = result.backtest(8)
    past, held = data[data["year"] < 2012], data[data["year"] >= 2012]
    by_hand = fv.fit("deaths ~ ps(age, year, k=(10, 8), order=(2, 3))", past, **COUNTS).forecast(
        held
    )
    assert list(table.index) == [1, 2, 3] and table["rmse"].idxmax() == 1
    assert_allclose(
        table.loc[3, "bias"],
        np.mean((by_hand["mean"] - held["deaths"]) / held["exposure"]),
        rtol=1e-4,
    )
    assert (
        table.loc[3, "coverage"]
        == held["deaths"].between(by_hand["obs_ci_lower"], by_hand["obs_ci_upper"]).mean()
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(count - 9) ~ x", {"family": "poisson"}, "negative in"),
        ("count ~ x", {"family": "poisson", "exposure": DATA["event"]}, "events but no exposure"),
        ("I(x > 5) ~ x", {"family": "binomial"}, "separation: x"),
        ("I(x > 5) ~ pwl(x)", {"family": "binomial"}, "separation"),
        ("I(x > 5) ~ ps(x)", {"family": "binomial"}, "separation"),
        ("I(event * (g != 'b')) ~ ps(x) + g", {"family": "binomial"}, "separation: g"),
        ("hits ~ x", {"family": "binomial"}, "trials="),
        ("trials ~ x", {"family": "binomial", "trials": "hits"}, "trials"),
        ("y ~ x", {"family": "gamma"}, "positive values"),
        ("y ~ x", {"exposure": "exposure"}, "log link"),
        ("y ~ x", {"family": "poison"}, "'poisson'"),
    ],
)
def test_clear_errors(formula, options, message):
    with pytest.raises(fv.FormulaValidError, match=message):
        fv.fit(formula, DATA, **options)


def test_a_subclass_is_its_family():
    class Counts(sm.families.Poisson):
        pass

    steady = DATA.assign(count=np.exp(2 + DATA["x"] / 10).round())
    ours, plain = (fv.fit("count ~ x", steady, family=own) for own in (Counts(), "poisson"))
    assert ours.scale == 1
    assert_allclose(ours.bse, plain.bse)


LINKS = sm.families.links


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    "link",
    [LINKS.Log(), LINKS.Identity(), LINKS.InversePower(), LINKS.InverseSquared(), LINKS.Power(0.3)],
    ids=lambda link: type(link).__name__,
)
@pytest.mark.parametrize("name", ["Gaussian", "Gamma", "InverseGaussian", "Tweedie"])
def test_any_family_and_link_in_any_units(rng, name, link):
    family, x = getattr(sm.families, name)(link, check_link=False), rng.uniform(0, 10, 150)
    data = pd.DataFrame({"x": x, "y": rng.gamma(10, np.exp(0.15 * np.minimum(x, 6)) / 10)})
    glm = smf.glm("y ~ np.minimum(x, 6) + np.maximum(x - 6, 0)", data, family=family).fit(tol=1e-13)
    curve = fv.fit("y ~ ps(x)", data, family=family).fittedvalues
    for unit in (1e-20, 1e-6, 1e4, 1e12):
        scaled = data.assign(y=data["y"] * unit)
        result = fv.fit("y ~ pwl(x, at=[6])", scaled, family=family)
        assert result.converged
        assert_allclose(result.fittedvalues / unit, glm.fittedvalues, rtol=1e-5)
        assert_allclose(fv.fit("y ~ ps(x)", scaled, family=family).fittedvalues / unit, curve, 1e-3)
