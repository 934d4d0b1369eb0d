"""Each kind of standard error, against statsmodels or dense algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

import formulavalid as fv
from formulavalid.dependence.series import series_of
from formulavalid.fitting.noise import Correlation


@pytest.fixture
def data(rng):
    x, g = rng.uniform(0, 10, 90), np.arange(90) % 9
    frame = pd.DataFrame(
        {"x": x, "z": rng.normal(size=90) + g % 2, "g": g, "w": rng.uniform(1, 3, 90)}
    )
    return frame.assign(y=x + rng.normal(size=9)[g] + rng.normal(size=90) * (0.2 + x / 5))


def dense(times, units, reach, share):
    gaps = np.abs(times[:, None] - times)
    decay = np.exp(-gaps / reach) if reach else gaps == 0
    return share * decay * (units[:, None] == units) + (1 - share) * np.eye(len(times))


def series(rng, n=150, rho=0.7):
    t = np.arange(float(n))
    return t, np.linalg.cholesky(rho ** np.abs(t[:, None] - t)) @ rng.normal(size=n)


@pytest.mark.parametrize(("reach", "share"), [(3, 0.6), (0, 0.4), (np.inf, 0.5), (40, 0.99)])
def test_the_filter_against_the_dense_matrix(rng, reach, share):
    times, units = rng.integers(25, size=60).astype(float), rng.integers(3, size=60)
    order = series_of(times, units, np.arange(60))
    step = np.median([gap for u in range(3) for gap in np.diff(np.unique(times[units == u]))])
    matrix, ours = dense(times / step, units, reach, share), Correlation(order, reach, share)
    values = rng.normal(size=(60, 3))
    assert_allclose(ours.solve(values), np.linalg.solve(matrix, values), atol=1e-9)
    assert_allclose(ours.form(values), values.T @ matrix @ values)
    assert_allclose(ours.log_det, np.linalg.slogdet(matrix)[1])


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
def test_statsmodels_types(data, cov_type):
    ours = fv.fit("y ~ x + z", data, weights="w", cov_type=cov_type)
    stock = smf.wls("y ~ x + z", data, weights=data["w"])
    theirs = smf.ols("y ~ 0 + X", {"y": stock.wendog, "X": stock.wexog}).fit(cov_type=cov_type)
    assert_allclose(ours.cov_params(), theirs.cov_params())
    assert_allclose(ours.conf_int(), theirs.conf_int())


def test_clusters_against_bell_and_mccaffrey(data):
    design, same = np.column_stack([np.ones(90), data[["x", "z"]]]), data["g"].to_numpy()
    inverse = np.linalg.pinv(design)
    rest = np.eye(90) - design @ inverse
    restore = linalg.inv(linalg.sqrtm(rest * (same[:, None] == same)))
    member = np.eye(9)[same]
    scores = (inverse * (restore @ rest @ data["y"])) @ member
    result = fv.fit("y ~ x + z", data, cluster="g")
    assert_allclose(result.cov_params(), scores @ scores.T)
    for row, se, (low, high) in zip(inverse, result.bse, result.conf_int().to_numpy(), strict=True):
        parts = rest @ restore @ (member * row[:, None])
        values = np.linalg.eigvalsh(parts.T @ parts)
        dof = values.sum() ** 2 / np.sum(values**2)
        assert_allclose((high - low) / 2 / se, stats.t.isf(0.025, dof), rtol=0.02)


def test_a_few_balanced_groups_get_the_t_test_of_their_means(rng):
    g = np.repeat(np.arange(5), 20)
    z = np.array([0, 1, 3, 4, 9.0])
    y = z[g] + 3 * np.array([1, -1, 0.5, -0.8, 0.4])[g] + rng.normal(size=100)
    means = smf.ols("y ~ z", pd.DataFrame({"y": y.reshape(5, 20).mean(axis=1), "z": z})).fit()
    result = fv.fit("y ~ z + ranef(g)", {"y": y, "z": z[g], "g": g})
    assert "only 5 groups" in result.cov_type
    assert_allclose(np.diff(result.conf_int()), np.diff(means.conf_int()), rtol=0.08)


def test_a_line_in_a_series_against_dense_algebra(rng):
    t, noise = series(rng)
    result = fv.fit("y ~ t", {"t": t, "y": noise})
    inverse, resid = np.linalg.pinv(np.column_stack([t**0, t])), result.resid.to_numpy()
    weights, matrices = [], []
    for weight, own in result._fitted.errors.estimates.correlations:
        matrix = dense(t, t * 0, own.reach, own.share)
        scale = max(resid @ np.linalg.solve(matrix, resid) / 148, np.mean(resid**2))
        weights.append(weight)
        matrices.append(scale * inverse @ matrix @ inverse.T)
    assert_allclose(
        result.cov_params(), np.linalg.inv(np.tensordot(weights, np.linalg.inv(matrices), 1))
    )
    deviations = np.sqrt(np.array(matrices)[:, 1, 1])
    limit = optimize.brentq(lambda q: weights @ stats.norm.sf(q / deviations) - 0.025, 0, 1)
    assert_allclose(np.diff(result.conf_int().loc["t"]) / 2, limit, rtol=0.02)


def test_a_curve_in_a_series_is_the_reml_fit_under_its_correlation(rng):
    t, noise = series(rng)
    y = 6 * np.sin(t / 24) + noise
    result = fv.fit("y ~ ps(t, k=20)", {"t": t, "y": y})
    own, (fixed, random) = result._fit.problem.noise.correlation, result.mixed_form()
    matrix = dense(t, t * 0, own.reach, own.share)

    def solved(log_lam):
        covariance = matrix + random @ random.T / np.exp(log_lam)
        inverse = np.linalg.inv(covariance)
        information = fixed.T @ inverse @ fixed
        resid = y - fixed @ np.linalg.solve(information, fixed.T @ inverse @ y)
        dets = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        return dets + 148 * np.log(resid @ inverse @ resid), y - matrix @ inverse @ resid

    best = optimize.minimize_scalar(lambda at: solved(at)[0], bounds=(-6, 6)).x
    assert_allclose(result.fittedvalues, solved(best)[1], atol=1e-3)
    assert result.edf < 10 < fv.fit("y ~ ps(t, k=20)", {"t": t, "y": y}, time=False).edf


def test_the_variance_function_finds_the_true_spread(rng):
    x = rng.uniform(size=20_000)
    result = fv.fit("y ~ x", {"x": x, "y": x + (0.05 + 0.8 * x**2) * rng.normal(size=len(x))})
    at = np.array([0.1, 0.5, 0.9])
    widths = np.diff(result.get_prediction({"x": at}).conf_int(obs=True))[:, 0]
    assert_allclose(widths, 2 * 1.96 * (0.05 + 0.8 * at**2), rtol=0.08)
    assert_allclose(result.bse, fv.fit("y ~ x", result.augment(), cov_type="HC3").bse, rtol=0.05)


def test_new_observations_follow_the_errors_shape(rng):
    x = rng.uniform(size=20_000)
    result = fv.fit("y ~ x", {"x": x, "y": rng.exponential(size=len(x))})
    limits = result.get_prediction({"x": [0.5]}).conf_int(obs=True)[0]
    assert_allclose(limits, stats.expon.ppf([0.025, 0.975]), atol=0.02, rtol=0.04)


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"cov_type": "HC3"}])
@pytest.mark.parametrize("term", ["pwl(x)", "pwl(x, at=[5])"])
def test_one_quantity_has_one_standard_error(data, term, options):
    result = fv.fit(f"y ~ {term}", data, **options)
    line, at = result.term(), [1.0, 9.0]
    assert_allclose(line.segments[["se", "pvalue"]], result.tidy()[["se", "pvalue"]][1:])
    frame = result.get_prediction({"x": at}).summary_frame()
    assert_allclose(line.curve(at)[["se", "lower"]], frame[["mean_se", "mean_ci_lower"]])
    if "at" in term:
        assert_allclose(result.validate(["robust_line"]).pvalue, line.slope_changes()["pvalue"])


def test_known_breaks_are_tested_as_statsmodels_does(data):
    stock = smf.ols("y ~ x + np.maximum(x - 3, 0) + np.maximum(x - 7, 0)", data).fit()
    result = fv.fit("y ~ pwl(x, at=[3, 7])", data, cov_type="nonrobust")
    assert_allclose(result.validate(["robust_line"]).pvalue, stock.f_test(np.eye(4)[2:]).pvalue)
