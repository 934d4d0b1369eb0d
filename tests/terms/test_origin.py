"""Polynomials and broken lines through the origin."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import formulavalid as fv


@pytest.mark.parametrize(
    "x, y, certified",
    [
        (range(60, 71), range(130, 141), [2.07438016528926, 0.0165289256198347, 0.999365492298663]),
        ([4, 5, 6], [3, 4, 4], [0.727272727272727, 0.0420827318078432, 0.993348115299335]),
    ],
)
def test_nist_problems_without_an_intercept(x, y, certified):
    result = fv.fit("y ~ 0 + poly(x, 1)", {"x": [*x], "y": [*y]}, cov_type="nonrobust")
    found = [result.term().power_coefficients[1], result.term().power_bse[1], result.rsquared]
    assert_allclose(found, certified, 1e-13)


@pytest.mark.parametrize("low", [-3, 2])
def test_each_degree_is_tested_as_by_nested_fits(rng, low):
    x, weights = rng.uniform(low, 10, 50), rng.uniform(1, 2, 50)
    y = x - 0.05 * x**2 + rng.normal(size=50)
    result = fv.fit("y ~ 0 + poly(x, 4)", {"x": x, "y": y}, weights=weights, cov_type="nonrobust")
    stock = [sm.WLS(y, x[:, None] ** np.arange(1, k + 1), weights).fit() for k in range(1, 5)]
    assert_allclose(result.term().table["F"][1:], [own.tvalues[-1] ** 2 for own in stock])
    assert_allclose(result.term().power_coefficients, [0, *stock[-1].params])
    assert_allclose(result.term().power_bse[1:], stock[-1].bse)


@pytest.mark.parametrize("seed", range(8))
def test_the_break_is_the_best_through_the_origin(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(2, 10, 40)
    y = np.minimum(x, 5) + seed % 3 + rng.normal(size=40)
    result = fv.fit("y ~ 0 + pwl(x)", {"x": x, "y": y})
    places = np.append(np.linspace(*np.sort(x)[[2, -3]], 1_500), np.sort(x)[2:-2])
    best = min(np.linalg.lstsq(np.c_[x, np.maximum(x - at, 0)], y)[1][0] for at in places)
    assert best - 1e-3 < result.ssr <= best + 1e-9
    assert result.term().curve([0.0])["estimate"].item() == 0


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.parametrize("term", ["poly(x, 3)", "pwl(x)", "pwl(x, breaks='auto') + ranef(g)"])
def test_a_response_without_a_shape_has_a_report(rng, term, family):
    data = pd.DataFrame({"x": rng.uniform(0, 9, 90), "g": np.arange(90) % 9})
    data["y"] = rng.poisson(1, 90) if family else rng.normal(size=90)
    result = fv.fit(f"y ~ 0 + {term}", data, family=family)
    assert "origin" in result.summary(n_resamples=99, rng=0)._repr_html_()
