import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulavalid as fv


@pytest.fixture
def data(rng):
    x, z, g = rng.uniform(0, 10, 200), rng.normal(size=200), np.arange(200) % 20
    y = np.abs(x - 3) - 2 * np.abs(x - 7) + z + rng.normal(size=20)[g] + rng.normal(0, 0.5, 200)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "noise": rng.normal(size=200)})


def test_a_line_against_a_break_is_validate(data):
    pair = fv.compare("noise ~ x + z", "noise ~ pwl(x) + z", data, rng=5).table
    own = fv.fit("noise ~ pwl(x) + z", data).validate(rng=5).table
    same = ["least_squares_line", "closest_line", "robust_line"]
    assert_allclose(pair.loc[same, ["statistic", "pvalue"]], own.loc[same, ["statistic", "pvalue"]])


@pytest.mark.parametrize(
    ("simple", "complex_"),
    [
        ("x", "poly(x, 3)"),
        ("x", "x + I(x**2)"),
        ("pwl(x)", "pwl(x, breaks=2)"),
        ("1", "pwl(x)"),
        ("pwl(x)", "pwl(x) + z"),
        ("x", "ps(x)"),
        ("poly(x, 2)", "ps(x)"),
        ("ps(x)", "ps(x) + z"),
        ("pwl(x, at=[2])", "pwl(x)"),
        ("ps(x) + z", "ps(x) + z + ranef(g)"),
        ("x + ranef(g)", "ps(x) + ranef(g)"),
    ],
)
def test_a_real_addition_is_found(data, simple, complex_):
    validation = fv.compare(f"y ~ {simple}", f"y ~ {complex_}", data, n_resamples=499, rng=0)
    assert validation.pvalue < 0.01 and "is rejected" in validation.verdict
    assert "ranef" in complex_ or validation["least_squares_line"].pvalue < 0.01


def test_both_models_use_the_same_rows(data):
    holed = data.assign(z=data["z"].where(data["x"] < 8))
    first, second = (
        fv.compare("noise ~ x", "noise ~ x + z", own, rng=1) for own in (holed, holed.dropna())
    )
    pd.testing.assert_frame_equal(first.table, second.table)
    assert "z missing" in str(first)


@pytest.mark.parametrize(
    ("simple", "complex_", "reason"),
    [
        ("y ~ z", "y ~ pwl(x)", "stand for z"),
        ("y ~ poly(x, 2)", "y ~ pwl(x)", r"stand for poly\(x, 2\)"),
        ("y ~ pwl(x)", "y ~ ps(x)", "needs a pwl term"),
        ("y ~ x", "y ~ pwl(x, flat='left')", "stand for x"),
        ("y ~ ps(x)", "y ~ x", "simple model first"),
        ("y ~ x", "y ~ poly(x, 1)", "adds nothing"),
        ("z ~ x", "y ~ ps(x)", "responses differ"),
    ],
)
def test_a_pair_that_is_not_nested_says_why(data, simple, complex_, reason):
    with pytest.raises(fv.FormulaValidError, match=reason):
        fv.compare(simple, complex_, data)
