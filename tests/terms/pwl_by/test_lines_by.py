"""`pwl(x, by=g)` against brute force and separate fits."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulavalid as fv


def lines(breaks=(3, 7), lift=0.0, rows=160):
    rng = np.random.default_rng(0)
    x, z, second = rng.uniform(0, 10, rows).round(), rng.normal(size=rows), np.arange(rows) % 2
    y = np.minimum(x, np.take(breaks, second)) + lift * second + z + rng.normal(0, 0.4, rows)
    return pd.DataFrame({"x": x, "z": z + 0.1 * x, "g": np.take(["a", "b"], second), "y": y})


def test_shared_covariates_by_brute_force():
    data = lines()
    result = fv.fit("y ~ pwl(x, by=g) + z", data)

    def rss(breaks):
        columns = [data["z"]]
        for level, at in zip("ab", breaks, strict=True):
            own = data["g"] == level
            columns += [own, own * data["x"], own * np.maximum(data["x"] - at, 0)]
        return np.linalg.lstsq(np.column_stack(columns).astype(float), data["y"])[1][0]

    found = [own[0] for own in result.term().breakpoints.values()]
    assert_allclose(np.sum(result.resid**2), rss(found))
    assert rss(found) <= min(map(rss, product(np.arange(1.05, 9, 0.15), repeat=2)))


def test_without_covariates_each_level_has_its_own_fit():
    data = lines()
    together = fv.fit("y ~ pwl(x, by=g)", data).term()
    for level, own in data.groupby("g"):
        alone = fv.fit("y ~ pwl(x)", own).term()
        assert_allclose(together.breakpoints[level], alone.breakpoints, rtol=1e-6)
        assert_allclose(together.segments.loc[level, "slope"], alone.segments["slope"], rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("option", ["", ", flat='left'", ", within=(2.05, 6.05)"])
def test_thousands_of_distinct_x_give_each_level_its_own_break(family, option):
    rng = np.random.default_rng(0)
    x, level = rng.uniform(0, 10, 6_600), rng.integers(3, size=6_600)
    counts = rng.poisson(np.exp(1 + 0.2 * np.maximum(x - 3 - 2 * level, 0)))
    data = pd.DataFrame({"x": x, "g": level, "y": counts})
    together = fv.fit(f"y ~ pwl(x, by=g{option})", data, family=family).term()
    for code, own in data.groupby("g"):
        alone = fv.fit(f"y ~ pwl(x{option})", own, family=family).term()
        assert_allclose(together.breakpoints[code], alone.breakpoints, rtol=1e-4)


@pytest.mark.parametrize(
    ("data", "rejected"),
    [
        (lines(), [True, True, True]),
        (lines((5, 5), lift=2), [False, False, True]),
        (lines((5, 5)), [False, False, False]),
    ],
)
def test_the_three_comparisons(data, rejected):
    validation = fv.fit("y ~ pwl(x, by=g) + z", data).validate(rng=0, n_resamples=499)
    names = ["equal_breaks", "parallel", "equal_curves"]
    assert [validation[name].pvalue <= 0.05 for name in names] == rejected
    assert validation.conclusion == "supported"


def test_the_difference_between_breaks():
    term = fv.fit("y ~ pwl(x, by=g) + z", lines()).term()
    one, other = (term.break_difference(*levels).iloc[0] for levels in ("ba", "ab"))
    assert 3 < one["lower"] < 4 < one["upper"] < 5
    assert_allclose(one, -other[["estimate", "upper", "lower"]])
    with pytest.raises(fv.FormulaValidError, match="no level 'c'"):
        term.break_difference("a", "c")


def test_the_difference_between_aapcs():
    term = fv.fit("log(rate) ~ pwl(x, by=g) + z", lines().eval("rate = exp(y / 50)")).term()
    each, gap = term.average_percent_change()["aapc"], term.aapc_difference("b", "a")
    assert_allclose(gap["estimate"], each["b"] - each["a"])
    assert gap["lower"] < 100 * (np.exp(7 / 500) - np.exp(3 / 500)) < gap["upper"]


def test_predictions_reports_and_pickles():
    data = lines()
    result = pickle.loads(pickle.dumps(fv.fit("y ~ pwl(x, by=g) + z", data)))
    assert_allclose(result.predict(data), result.fittedvalues)
    assert "the breaks differ by g" in result.summary(rng=0, n_resamples=199).as_html()


@pytest.mark.parametrize(
    ("term", "cause"), [("pwl(x, by=g, jump=True)", "jump=True"), ("pwl(x, by=one)", "from 2")]
)
def test_refusals(term, cause):
    with pytest.raises(fv.FormulaValidError, match=cause):
        fv.fit(f"y ~ {term}", lines().assign(one="a"))
