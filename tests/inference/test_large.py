"""What replaces a slow method on large data gives that method's answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulavalid as fv
from formulavalid.fitting.mixed import variance_search
from formulavalid.inference import permutation
from formulavalid.numerics import linalg, progress
from formulavalid.numerics.compiled import one_analysis

ROWS = permutation.MOST_PERMUTED + 1


@pytest.mark.parametrize(
    "term, noise, weighted",
    [
        ("pwl(x)", "normal", False),
        ("pwl(x) + z", "lognormal", True),
        ("pwl(x, flat='right')", "exponential", False),
        ("pwl(x, at=[2])", "lognormal", False),
        ("pwl(x, breaks=2)", "exponential", False),
    ],
)
def test_the_limit_agrees_with_permutations_where_it_takes_over(
    rng, monkeypatch, term, noise, weighted
):
    data = {"x": rng.lognormal(0.5, 0.6, ROWS), "z": rng.normal(size=ROWS)}
    data["y"] = getattr(rng, noise)(size=ROWS)
    result = fv.fit(f"y ~ {term}", data, weights=rng.uniform(1, 4, ROWS) if weighted else None)
    name = "independence" if "flat" in term else "least_squares_line"
    limit = result.validate([name], 1_999, rng=0)[name]
    monkeypatch.setattr(permutation, "MOST_PERMUTED", ROWS)
    exact = result.validate([name], 1_999, rng=0)[name]
    assert "limit" in limit.note and "limit" not in exact.note
    assert limit.statistic == exact.statistic
    assert stats.ks_2samp(limit.null_distribution, exact.null_distribution).pvalue > 1e-3
    critical = np.quantile(limit.null_distribution, 0.05)
    assert 0.03 < np.mean(exact.null_distribution <= critical) < 0.07


def test_many_rows_resolve_small_pvalues_in_any_order(rng):
    x = rng.uniform(0, 10, 30_000)
    data = pd.DataFrame({"x": x, "y": x + rng.exponential(size=len(x))})
    first, second = (
        [own.pvalue for own in fv.fit("y ~ pwl(x)", rows).validate(rng=0)]
        for rows in (data, data.sample(frac=1, random_state=0))
    )
    assert first[0] == 1e-4
    assert_allclose(first, second, 1e-6)


@pytest.mark.parametrize("gap", [1.0, 1e-7])
def test_a_wide_triangle_is_that_of_householder(rng, gap):
    levels, x = np.eye(80)[rng.integers(80, size=900)], rng.normal(size=(900, 1))
    columns = np.hstack([levels, x, x + gap * rng.normal(size=(900, 1))])
    expected = np.linalg.qr(columns, mode="r")
    assert_allclose(np.abs(np.diag(linalg.triangle([columns]))), np.abs(np.diag(expected)), 1e-7)
    basis = linalg.orthonormalise(columns)[0]
    assert_allclose(basis.T @ basis, np.eye(82), atol=1e-9)


@pytest.mark.parametrize("spread", [0.0, 0.3])
def test_starting_from_some_subjects_reaches_the_same_optimum(rng, monkeypatch, spread):
    s, x = np.repeat(np.arange(9_000), 4), rng.uniform(0, 5, 36_000)
    y = rng.normal(size=9_000)[s] + rng.normal(0, spread, 9_000)[s] * x + rng.normal(size=len(x))
    quick = fv.fit("y ~ x + ranef(s, slope=x)", {"s": s, "x": x, "y": y})
    monkeypatch.setattr(variance_search, "_SOME_SUBJECTS", 10**6)
    plain = fv.fit("y ~ x + ranef(s, slope=x)", {"s": s, "x": x, "y": y})
    assert quick.llf == pytest.approx(plain.llf, abs=1e-5)


@pytest.mark.parametrize("term", ["pwl(x)", "ps(x)", "x + ranef(g, slope=x)"])
def test_python_and_numba_run_the_kernels_alike(toy, term):
    def numbers():
        result = fv.fit(f"y ~ {term}", toy.assign(g=np.arange(20) % 4))
        return [*result.bse, *(own.pvalue for own in result.validate(n_resamples=999, rng=0))]

    with one_analysis():
        interpreted = numbers()
    assert_allclose(interpreted, numbers(), 1e-6)


def test_groups_stop_resampling_once_they_are_settled(rng):
    x, g = np.tile(np.arange(30.0), 12), np.repeat(np.arange(12), 30)
    y = rng.normal(size=len(x)) + (g == 0) * np.abs(x - 15)
    table = fv.fit_groups("y ~ pwl(x)", {"x": x, "g": g, "y": y}, "g", rng=0).table
    assert table["n_resamples"][0] == 9_999
    stopped = table[table["n_resamples"] == 199]
    assert len(stopped) and stopped["pvalue"].min() >= 0.15


def test_a_long_step_shows_its_seconds(monkeypatch, capsys):
    monkeypatch.setenv("JPY_PARENT_PID", "1")
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    shown = ""
    with progress.waiting("outer"), progress.waiting("inner"):
        for _ in range(10_000):
            progress.time.sleep(0.001)
            if "outer: " in (shown := shown + capsys.readouterr().err):
                break
    assert "outer: " in shown and "inner" not in shown
