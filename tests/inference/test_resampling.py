"""Permutation and sign-flip tests, against enumeration."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import formulavalid as fv
from formulavalid.inference import null_model
from formulavalid.inference.resampling import Settings
from formulavalid.numerics import draws
from tests import oracles

MANY = 200_000


def assert_estimates(test, exact):
    assert abs(test.pvalue - exact) < 4 * np.sqrt(exact * (1 - exact) / test.n_resamples) + 1e-5


@pytest.mark.parametrize("grid", [None, "midpoints"])
def test_the_papers_tests_against_all_permutations(grid):
    x, y = np.array([0, 1, 2.5, 3, 4.2, 7]), np.array([0.1, 1.4, 2.2, 3.3, 2.9, 3.6])
    result = fv.fit(f"y ~ pwl(x, grid={grid!r}, min_size=2)", {"x": x, "y": y})
    dense = (np.arange(100_000) + 0.5) * 7 / 100_000
    simple = {
        "independence": np.full(6, y.mean()),
        "least_squares_line": np.polyval(np.polyfit(x, y, 1), x),
        "closest_line": np.polyval(np.polyfit(dense, result.predict({"x": dense}), 1), x),
    }

    def minimal(values):
        if grid is None:
            return oracles.best_rss(x, values, 1, 2)
        return min(
            oracles.rss(np.column_stack([x**0, oracles.hinges(x, [at])]), values)
            for at in (1.75, 2.75, 3.6)
        )

    validation = result.validate(list(simple), MANY, rng=0)
    for name, line in simple.items():
        every = np.array([minimal(line + resid) for resid in permutations(y - line)])
        assert_allclose(validation[name].statistic, result.ssr)
        assert_estimates(validation[name], np.mean(every <= result.ssr * (1 + 1e-7)))


@pytest.mark.parametrize("clustered", [False, True])
def test_robust_line_against_all_sign_patterns(rng, clustered):
    units = np.repeat(np.arange(10), 3) if clustered else np.arange(12)
    x = rng.uniform(0, 10, len(units)).round(1)
    z = rng.normal(size=len(units))
    w = rng.uniform(1, 2, len(units))
    y, root = np.minimum(x, 5) + rng.normal(size=len(x)), np.sqrt(w)
    result = fv.fit(
        "y ~ pwl(x, min_size=3) + z",
        {"x": x, "y": y, "z": z},
        weights=w,
        cluster=units if clustered else None,
    )
    null = np.column_stack([x**0, x, z]) * root[:, None]
    rest = np.eye(len(x)) - null @ np.linalg.pinv(null)
    knots = [at for at in np.unique(x) if oracles.allowed(x, [at], 3)]
    columns = rest @ (np.maximum(x[:, None] - knots, 0) * root[:, None])
    member = np.eye(units.max() + 1)[units]

    def statistic(resid):
        scores = member.T @ (columns * resid[:, None])
        return np.max(scores.sum(axis=0) ** 2 / np.sum(scores**2, axis=0))

    resid = rest @ (y * root)
    patterns = product((-1, 1), repeat=member.shape[1])
    every = np.array(
        [statistic(rest @ (member @ signs * resid / np.sqrt(np.diag(rest)))) for signs in patterns]
    )
    test = result.validate(["robust_line"], MANY, rng=0)["robust_line"]
    assert_allclose(test.statistic, statistic(resid))
    assert_estimates(test, np.mean(every >= statistic(resid)))


def test_compare_against_all_permutations():
    x, y = np.array([0, 1, 2.5, 3, 4.2, 7, 8]), np.array([0.1, 1.4, 2.2, 3.3, 2.9, 3.6, 3.1])
    line, cubic = np.polyval(np.polyfit(x, y, 1), x), np.vander(x, 4)
    every = np.array([oracles.rss(cubic, line + resid) for resid in permutations(y - line)])
    test = fv.compare(
        "y ~ x", "y ~ poly(x, 3)", {"x": x, "y": y}, ["least_squares_line"], MANY, rng=0
    )["least_squares_line"]
    assert_estimates(test, np.mean(every <= oracles.rss(cubic, y) * (1 + 1e-9)))


def test_permutations_are_uniform_and_signs_are_fair():
    shuffled = draws.permutations(np.arange(4.0), 5, 0, 48_000)
    counts = np.unique(shuffled.T @ [64, 16, 4, 1], return_counts=True)[1]
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 1e-3
    signs = draws.sign_flips(np.ones(5), 0, 5, 0, 48_000)
    assert (
        stats.chisquare(np.unique(signs.T @ 2 ** np.arange(5), return_counts=True)[1]).pvalue > 1e-3
    )


def test_a_draw_depends_only_on_its_number():
    values = np.arange(30.0)
    assert_array_equal(
        draws.permutations(values, 1, 0, 150)[:, 70:], draws.permutations(values, 1, 70, 80)
    )
    assert_array_equal(
        draws.sign_flips(values, 0, 1, 0, 150)[10:, 70:],
        draws.sign_flips(values[10:], 10, 1, 70, 80),
    )


@pytest.mark.parametrize(
    "terms",
    ["pwl(x) + z", "pwl(x, breaks=2)", "ps(x) + g", "ps(x, by=g) + ps(x, subject=s)", "ps(x, z)"],
)
def test_one_seed_gives_one_answer(rng, terms):
    x, s = rng.uniform(0, 10, 160).round(), np.arange(160) // 8
    data = pd.DataFrame({"x": x, "z": rng.normal(size=160), "s": s, "g": np.where(s % 2, "a", "b")})
    data["y"] = (x + rng.normal(size=20)[s] + rng.normal(size=160)).round()
    first = fv.fit(f"y ~ {terms}", data).validate(n_resamples=3_000, rng=7, n_jobs=1)
    other = fv.fit(f"y ~ {terms}", data.sample(frac=1, random_state=1)).validate(
        n_resamples=3_000, rng=7, n_jobs=2
    )
    assert_allclose(other.table["pvalue"], first.table["pvalue"], rtol=1e-8)


def test_threads_do_not_change_a_long_run(toy):
    result = fv.fit("y ~ pwl(x)", toy.assign(y=np.sin(toy["x"] ** 2)))
    one, many = (result.validate(n_resamples=400_000, rng=3, n_jobs=jobs).table for jobs in (1, 3))
    pd.testing.assert_frame_equal(one, many, check_exact=True)


def test_a_drawn_seed_is_recorded(toy):
    result = fv.fit("y ~ pwl(x)", toy.assign(y=np.sin(toy["x"] ** 2)))
    first = result.validate()
    assert first.seed != result.validate(["plateau"]).seed
    alone = result.validate(["closest_line"], rng=first.seed)
    assert (
        list(alone.table.index) == ["closest_line"]
        and alone.pvalue == first["x", "closest_line"].pvalue
    )


@pytest.mark.parametrize("formula", ["y ~ ps(x)", "y ~ pwl(x)"])
def test_remaking_columns_in_chunks_changes_nothing(rng, monkeypatch, formula):
    x = np.arange(9_000.0)
    result = fv.fit(
        formula, {"x": x, "y": x + np.convolve(rng.normal(size=9_001), [1, 0.5], "valid")}
    )
    held = result.validate(n_resamples=99, rng=0)
    monkeypatch.setattr(null_model, "_HELD_CELLS", 0)
    assert "serial" in held["robust_line"].note
    numbers = ["statistic", "pvalue"]
    assert_allclose(
        result.validate(n_resamples=99, rng=0).table[numbers], held.table[numbers], atol=1e-7
    )


def test_default_resamples_fall_with_size_but_not_below_199():
    assert [Settings(0).resamples(n) for n in (139, 10**5, 10**6, 10**8)] == [9_999, 499, 199, 199]
    assert Settings(0, alpha=0.001).resamples(10**8) == 4_999


def test_rlrt_is_the_gain_in_restricted_likelihood(mcycle):
    result = fv.fit("accel ~ ps(times, k=20)", mcycle)
    at_zero, at_best = oracles.restricted_loglike(
        mcycle["accel"].to_numpy(), *result.mixed_form(), [0, 1 / result.term().lam]
    )
    assert_allclose(result.validate(["rlrt"])["rlrt"].statistic, 2 * (at_best - at_zero), atol=1e-4)


def test_a_disagreement_is_explained():
    x = np.linspace(0.2, 10, 100).repeat(2)
    y = x + np.tile([1, -1], 100) * 0.1
    y[:4] += 3
    text = " ".join(str(fv.fit("y ~ pwl(x)", {"x": x, "y": y}).summary(rng=0)).split())
    assert (
        "do not support a break" in text and "assume independent errors of equal variance" in text
    )


def test_too_few_clusters_give_a_reason(toy):
    with pytest.raises(fv.FormulaValidError, match="at least 6 clusters"):
        fv.fit("y ~ pwl(x)", toy, cluster=np.arange(20) % 3)
    validation = fv.fit("y ~ pwl(x) + ranef(g)", toy.assign(g=np.arange(20) % 3)).validate()
    assert np.isnan(validation.pvalue) and "3 clusters are too few" in validation.verdict
