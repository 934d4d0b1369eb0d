"""Outcomes that are all but certain over a part of x. The data are simulated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import formulavalid as fv
from tests.simulations.rare_outcomes import SETTINGS

pytestmark = pytest.mark.filterwarnings("ignore:.*upper limit")


def deviance(predictor, y, family):
    if family == "binomial":
        return 2 * np.sum(np.logaddexp(0, predictor) - y * predictor)
    return 2 * np.sum(np.exp(np.minimum(predictor, 30)) - y * predictor + special.xlogy(y, y) - y)


@pytest.mark.parametrize("name", ["binary, skewed x", "counts that die out"])
def test_a_polynomial_that_plunges_among_far_rows_is_not_separation(rng, name):
    setting = SETTINGS[name]
    for _ in range(6):
        x = setting.positions(rng)
        y = setting.draw(rng, setting.intercept + setting.slope * x) * 1.0
        result = fv.fit("y ~ poly(x, 4)", {"x": x, "y": y}, family=setting.family)
        powers = np.vander(x, 5, increasing=True)
        best = optimize.minimize(
            lambda coef, powers=powers, y=y: deviance(powers @ coef, y, setting.family),
            [setting.intercept, setting.slope, 0, 0, 0],
        )
        assert result.converged
        assert_allclose(result.deviance, best.fun, atol=1e-3)


@pytest.mark.parametrize("term", ["pwl(x)", "ps(x)"])
@pytest.mark.parametrize("name", ["binary, skewed x", "overdispersed, as Poisson"])
def test_rows_that_a_line_finds_impossible_do_not_hide_a_plateau(rng, name, term):
    result, _ = SETTINGS[name].fit(rng, term, is_bent=True)
    assert result.validate(["robust_line"], 199, rng=0).conclusion == "supported"


def test_one_miscoded_row_is_no_curve(rng):
    x = np.append(9.9, rng.uniform(0, 10, 299))
    y = np.append(False, rng.random(299) < special.expit(2 * x[1:] - 10))
    result = fv.fit("y ~ ps(x)", {"x": x, "y": y}, family="binomial")
    assert result.validate(["robust_line"], 199, rng=0).conclusion == "inconclusive"
    assert 0 in result.influential


def test_short_runs_of_rare_events_are_not_separation():
    switches = [62, 63, 71, 72, 82, 83, 131, 132, 133, 135, 137, 138, 142, 147, 148, 150, 152, 153]
    switches += [155, 156, 158, 159, 161, 165, 166, 168, 170, 171, 172, 177, 178, 188, 189, 191]
    switches += [194, 198, 203, 297, 298]
    y = np.searchsorted(switches, np.arange(300), "right") % 2
    result = fv.fit("y ~ ps(x)", {"x": np.linspace(0, 10, 300), "y": y}, family="binomial")
    assert result.converged and result.edf < 10


def test_rows_without_events_do_not_narrow_the_intervals(rng):
    """Overdispersed counts cannot be more precise than Poisson's."""
    setting = SETTINGS["overdispersed, as Poisson"]
    for _ in range(4):
        x = setting.positions(rng)
        data = {"x": x, "y": setting.draw(rng, setting.intercept + setting.slope * x)}
        ours, textbook = (
            fv.fit("y ~ poly(x, 2)", data, family="poisson", **options).bse
            for options in ({}, {"scale": 1, "cov_type": "nonrobust"})
        )
        assert np.all(ours > 0.9 * textbook)


@pytest.mark.filterwarnings("error:k = .* may be too small")
def test_stretches_without_events_do_not_ask_for_a_larger_basis(rng):
    x = rng.uniform(0, 10, 2_000)
    y = stats.bernoulli.rvs(special.expit(0.4 * x - 6), random_state=rng)
    assert fv.fit("y ~ ps(x, k=10)", {"x": x, "y": y}, family="binomial").converged
