"""P-splines as mixed models, against mgcv, nlme and stock MixedLM."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

import formulavalid as fv
from formulavalid.fitting.mixed import variance_search
from tests import oracles

PEERS = json.loads((Path(__file__).parents[2] / "reference" / "peers.json").read_text())
DATA = pd.DataFrame(PEERS["data"])
pytestmark = pytest.mark.filterwarnings("ignore:k = .* may be too small")


def test_mcycle(mcycle):
    result = fv.fit("accel ~ ps(times, k=20)", mcycle, cov_type="nonrobust")
    assert_allclose(
        [result.edf, result.term().lam, result.scale], [12.0345, 0.22126, 512.592], rtol=1e-5
    )
    frame = result.get_prediction({"times": [10, 20, 30, 40]}).summary_frame()
    assert_allclose(frame["mean"], [1.51787, -114.23829, 29.77328, 3.97637], atol=1e-4)
    assert_allclose(frame["mean_se"], [6.8589, 5.7488, 6.6726, 7.3178], atol=1e-4)
    assert_allclose(
        result.term().curve([10, 20, 30, 40])[["estimate", "se"]], frame[["mean", "mean_se"]]
    )
    assert_allclose(result.term().variance, result.scale / result.term().lam)


@pytest.mark.parametrize(
    "case", PEERS["mgcv"], ids=lambda case: f"{case['formula']} {case['options']}"
)
def test_against_mgcv(case):
    result = fv.fit(case["formula"], DATA, **case["options"], cov_type="nonrobust")
    frame = result.get_prediction(DATA.iloc[PEERS["rows"]]).summary_frame()
    assert np.max(np.abs(frame["mean"] - case["fitted"]) / case["se"]) < 1e-4
    assert_allclose(frame["mean_se"], case["se"], rtol=1e-4)
    assert_allclose([result.edf, result.scale], [case["edf"], case["scale"]], rtol=1e-4)


@pytest.mark.parametrize("case", PEERS["nlme"], ids=["REML", "ML"])
def test_against_nlme(case):
    result = fv.fit(case["formula"], DATA, **case["options"], cov_type="nonrobust")
    assert_allclose(result.fittedvalues.iloc[PEERS["rows"]], case["fitted"], atol=1e-5)
    for ours, theirs in (
        (result.params, "params"),
        (result.bse, "bse"),
        (result.term().covariance, "covariance"),
        (result.mixedlm.llf, "llf"),
    ):
        assert_allclose(ours, case[theirs], rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "sigma"),
    [
        ("ps(age, k=20) + ranef(case)", 2.391013),
        ("ps(age, k=20) + ranef(case, slope=age)", 1.914340),
        ("ps(age, k=20, by=treatment, shared=True) + ranef(case, slope=age)", 1.847279),
        ("ps(age, k=20, by=treatment, shared=True) + ps(age, subject=case, k=8)", 1.462516),
    ],
)
def test_leukaemia(leukemia, terms, sigma):
    result = fv.fit(f"height ~ {terms}", leukemia, cov_type="nonrobust")
    assert result.converged
    assert_allclose(np.sqrt([result.scale, result.mixedlm.scale]), sigma, atol=2e-6)
    if sigma == 1.914340:
        girls = result.term("case")
        assert_allclose(np.sqrt(girls.variances), [5.3256, 0.61698], rtol=2e-5)
        assert_allclose(girls.correlation, -0.444, atol=5e-4)


def test_the_leukaemia_ladder(leukemia):
    result = fv.fit(
        "height ~ ps(age, k=20, by=treatment, shared=True) + ps(age, subject=case)",
        leukemia,
        cov_type="nonrobust",
    )
    table = result.validate(rng=0).table.drop("monotone")
    assert list(table.index) == ["rlrt", "robust_line", "equal_curves", "subject_curves"]
    assert table["pvalue"].max() < 0.01
    assert result.term().peak(7, 15)["estimate"].between(9, 12.5).all()


def stock_fit(model, reml):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(reml=reml, method="bfgs", gtol=1e-7)


@pytest.mark.parametrize("reml", [True, False])
def test_stock_mixedlm_on_the_mixed_form(mcycle, reml):
    result = fv.fit("accel ~ ps(times, k=20)", mcycle, reml=reml, cov_type="nonrobust")
    X, Z = result.mixed_form()
    stock = stock_fit(
        MixedLM(
            mcycle["accel"].to_numpy(),
            X,
            np.zeros(len(X)),
            exog_vc=VCSpec(["z"], [[list(map(str, range(18)))]], [[Z]]),
        ),
        reml,
    )
    ours = result.mixedlm
    assert isinstance(ours.model, MixedLM) and ours.converged
    assert_allclose(ours.llf, stock.llf, rtol=1e-9)
    for name in ("fe_params", "vcomp", "scale", "bse", "fittedvalues"):
        assert_allclose(getattr(ours, name), getattr(stock, name), rtol=1e-4, atol=1e-4)
    assert_allclose(ours.fittedvalues, result.fittedvalues, atol=1e-7)
    assert "Mixed Linear Model" in str(ours.summary())


@pytest.mark.parametrize(
    "terms",
    [
        "ps(x, k=8) + ps(z, k=6)",
        "ps(x, k=8) + ps(x, subject=s, k=5)",
        "ps(x, z, k=(6, 5))",
        "x + ranef(s, slope=x)",
        "x + ps(x, subject=s, k=5)",
        "x + ranef(s) + ranef(t)",
    ],
)
def test_stock_likelihood_agrees_at_and_near_our_optimum(terms):
    result = fv.fit(
        f"{'y' if 'z' in terms else 'h'} ~ {terms}", DATA, weights="w", cov_type="nonrobust"
    )
    ours = result.mixedlm.model
    stock = MixedLM(ours.endog, ours.exog, ours.groups, ours.exog_re, ours.exog_vc)
    stock.cov_pen, params = None, result.mixedlm.params_object.copy()
    params.vcomp = np.maximum(params.vcomp, 1e-8)
    jacobian = np.log(DATA["w"]).sum() / 2  # The stock model sees only the weighted rows.
    assert_allclose(stock.loglike(params) + jacobian, result.mixedlm.llf, atol=1e-5)
    assert_allclose(
        result.mixedlm.fittedvalues, result.fittedvalues * np.sqrt(DATA["w"]), atol=1e-6
    )
    params.vcomp, params.cov_re = params.vcomp * 1.5, params.cov_re * 0.7
    assert_allclose(stock.loglike(params) + jacobian, ours.loglike(params), atol=1e-5)
    assert stock.loglike(params) + jacobian < result.mixedlm.llf


def test_random_lines_against_smf_mixedlm():
    ours = fv.fit("h ~ x + ranef(s, slope=x)", DATA, cov_type="nonrobust")
    stock = stock_fit(smf.mixedlm("h ~ x", DATA, "~x", groups="s"), True)
    for name in ("fe_params", "cov_re", "bse", "llf"):
        assert_allclose(getattr(ours.mixedlm, name), getattr(stock, name), rtol=1e-3)
    assert_allclose(ours.term().effects, pd.DataFrame(stock.random_effects).T, atol=1e-4)


@pytest.mark.slow
def test_the_reml_optimum_on_400_straight_lines():
    ratios = np.append(0, np.geomspace(1e-8, 1e3, 250))
    for seed in range(400):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 60)
        y = x + rng.normal(size=60)
        result = fv.fit("y ~ ps(x, k=15)", {"x": x, "y": y}, cov_type="nonrobust")
        ours, *grid = oracles.restricted_loglike(
            y, *result.mixed_form(), [1 / result.term().lam, *ratios]
        )
        assert result.converged and ours > max(grid) - 1e-6, seed


def test_truncated_basis_is_ridge_on_truncated_powers(rng):
    x = np.append([0, 1], rng.uniform(0, 1, 100))
    y, knots = np.sin(6 * x) + rng.normal(0, 0.3, 102), np.linspace(-0.001, 1.001, 9)[1:-1]
    result = fv.fit("y ~ ps(x, k=10, degree=2, basis='truncated')", {"x": x, "y": y})
    X, Z = np.vander(x, 3), np.maximum(x[:, None] - knots, 0) ** 2
    ratios = np.geomspace(1, 1e6, 4_000)
    ridge = 1 / ratios[np.argmax(oracles.restricted_loglike(y, X, Z, ratios))]
    design = np.hstack([X, Z])
    coef = np.linalg.solve(design.T @ design + np.diag([0] * 3 + [ridge] * 7), design.T @ y)
    assert_allclose(result.fittedvalues, design @ coef, atol=1e-3)


def test_radial_basis_is_a_thin_plate_spline(rng):
    from scipy.linalg import null_space

    x = np.append([0, 1], rng.uniform(0, 1, 100))
    y, knots = np.sin(6 * x) + rng.normal(0, 0.3, 102), np.linspace(-0.001, 1.001, 10)
    natural = null_space(np.vander(knots, 2).T)
    design = np.hstack([np.vander(x, 2), np.abs(x[:, None] - knots) ** 3 @ natural])
    # ∫f″² = 12 u′|κ − κ′|³u, and λ is per cubed knot spacing.
    penalty = 12 * (1.002 / 9) ** 3 * natural.T @ np.abs(knots[:, None] - knots) ** 3 @ natural
    coef = np.linalg.solve(design.T @ design + 0.5 * np.pad(penalty, (2, 0)), design.T @ y)
    assert_allclose(
        fv.fit("y ~ ps(x, k=10, basis='radial', lam=0.5)", {"x": x, "y": y}).fittedvalues,
        design @ coef,
        atol=1e-8,
    )


@pytest.mark.parametrize(
    ("x", "period"), [(np.arange(1, 13), 12), (np.arange(24), 24), (np.arange(25), 24)]
)
def test_cyclic_periods(rng, x, period):
    x = np.tile(x, 10)
    result = fv.fit(
        "y ~ ps(x, basis='cyclic')",
        {"x": x, "y": np.sin(2 * np.pi * x / period) + rng.normal(0, 0.1, len(x))},
    )
    first, later = result.predict({"x": [2.5, 2.5 + 3 * period]})
    assert_allclose(first, later)
    assert_allclose(first, np.sin(5 * np.pi / period), atol=0.1)


def test_derivative_and_difference_follow_predict():
    result = fv.fit("y ~ ps(x, k=10, by=g) + u", DATA)
    term, x = result.term(), np.linspace(1, 9, 7)

    def predict(level, shift=0.0):
        return result.predict({"x": x + shift, "g": level, "u": DATA["u"].mean()}).to_numpy()

    assert_allclose(term.curve(x).query("g == 'b'")["estimate"], predict("b"))
    assert_allclose(
        term.derivative(x).query("g == 'c'")["estimate"],
        (predict("c", 1e-5) - predict("c", -1e-5)) / 2e-5,
        atol=1e-6,
    )
    difference = term.difference("a", "b", x)
    assert_allclose(difference["estimate"], predict("a") - predict("b"))
    assert (difference["simultaneous_lower"] < difference["lower"]).all()
    assert_allclose(
        fv.fit("y ~ g + ps(x, k=10, by=g) + u", DATA).term().curve(x)[["estimate", "se"]],
        term.curve(x)[["estimate", "se"]],
        atol=1e-5,
    )


def test_differing_ranges_and_peak_on_simulated_growth():
    term = fv.fit(
        "height ~ ps(age, by=treatment) + ps(age, subject=child)", fv.datasets.growth()
    ).term()
    ((start, end, higher),) = term.differing_ranges("A", "C").itertuples(index=False)
    assert higher == "A" and 10 < start < 15 < end and term.differing_ranges("A", "B").empty
    assert term.peak()["estimate"].between(11, 12.3).all()


def test_nested_labels_may_repeat():
    repeated = fv.fit(
        "h ~ x + ranef(school) + ranef(room, within=school)", DATA.assign(room=(DATA["s"] - 1) % 4)
    )
    assert_allclose(
        repeated.predict(repeated.augment()),
        fv.fit("h ~ x + ranef(school) + ranef(s)", DATA).fittedvalues,
    )


def test_a_large_second_factor_is_sparse_and_right(rng, monkeypatch):
    inner = np.repeat(np.arange(600), 3)
    data = {
        "a": inner,
        "b": inner // 3,
        "y": rng.normal(size=600)[inner] + rng.normal(size=200)[inner // 3] + rng.normal(size=1800),
    }
    sparse = fv.fit("y ~ ranef(a) + ranef(b)", data)
    monkeypatch.setattr("formulavalid.fitting.mixed.sums.compact", lambda between: between)
    dense = fv.fit("y ~ ranef(a) + ranef(b)", data)
    assert not isinstance(sparse._fit.solution.mixed.products.between, np.ndarray)
    assert_allclose(sparse.augment(), dense.augment(), atol=1e-8)
    assert_allclose(sparse.edf, dense.edf)


def test_a_break_beside_random_effects_is_the_gls_optimum():
    result = fv.fit("h ~ pwl(x) + ranef(s)", DATA)
    ratio, x = 1 / result.term("s").lam, DATA["x"].to_numpy()
    white = np.linalg.inv(
        np.linalg.cholesky(np.eye(240) + ratio * np.equal.outer(*[DATA["s"].to_numpy()] * 2))
    )

    def gls(at):
        return oracles.rss(
            white @ np.column_stack([x**0, oracles.hinges(x, [at])]), white @ DATA["h"]
        )

    assert (
        gls(result.term().breakpoints[0])
        <= min(gls(at) for at in x if oracles.allowed(x, [at], 12)) + 1e-7
    )


def test_a_small_default_k_grows_and_a_given_one_is_flagged(rng):
    x = rng.uniform(0, 1, 3_000)
    data = {"x": x, "y": np.sin(200 * x) + rng.normal(0, 0.3, 3_000)}
    grown = fv.fit("y ~ ps(x)", data)
    assert grown.term().k > 80 and not grown.term().k_too_small
    assert_allclose(grown.scale, 0.09, rtol=0.1)
    with pytest.warns(fv.FormulaValidWarning, match="k = 10 may be too small"):
        given = fv.fit("y ~ ps(x, k=10)", data)
    assert given.term().k == 10 and "WARNING: k = 10" in str(given.summary(["rlrt"]))
    assert fv.fit("y ~ ps(x)", {"x": x, "y": np.sin(6 * x) + rng.normal(size=3_000)}).term().k == 40


def test_a_fit_that_does_not_converge_says_so_first(monkeypatch):
    monkeypatch.setattr(variance_search, "_ITERATIONS", 0)
    with pytest.warns(fv.FormulaValidWarning, match="did not converge"):
        result = fv.fit("h ~ ps(x) + ranef(s, slope=x)", DATA)
    text = str(result.summary(["rlrt"]))
    assert not result.converged and not result.mixedlm.converged
    assert text.index("did not converge") < text.index("Verdict")
