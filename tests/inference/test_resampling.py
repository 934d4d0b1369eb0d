"""Resampling tests, against enumeration."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import formulavalid as fv
from formulavalid.inference import directions, null_draws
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


def hinge_ratio(x, z, w, y):
    """The projection off the null model, and the largest likelihood ratio of any hinge."""
    root = np.sqrt(w)[:, None]
    null = np.column_stack([x**0, x, z]) * root
    rest = np.eye(len(x)) - null @ np.linalg.pinv(null)
    knots = [at for at in np.unique(x) if oracles.allowed(x, [at], 3)]
    columns = rest @ (np.maximum(x[:, None] - knots, 0) * root)
    columns /= np.linalg.norm(columns, axis=0)

    def ratio(samples):
        shares = (samples @ columns) ** 2 / np.sum((samples @ rest) ** 2, axis=-1, keepdims=True)
        return -(len(x) - 3) * np.log1p(-shares.max(axis=-1))

    return rest, rest @ (y * root[:, 0]), ratio, columns


def test_robust_line_against_all_permutations(rng):
    x, z, w = np.array([0, 1, 2.5, 3, 4.2, 7, 8, 9.5]), rng.normal(size=8), rng.uniform(1, 2, 8)
    y = np.minimum(x, 5) + rng.normal(size=8)
    rest, resid, ratio, _ = hinge_ratio(x, z, w, y)
    pool = resid / np.sqrt(np.diag(rest))
    every = ratio(np.array(list(permutations(pool - pool.mean()))))
    result = fv.fit("y ~ pwl(x, min_size=3) + z", {"x": x, "y": y, "z": z}, weights=w)
    test = result.validate(["robust_line"], MANY, rng=0)["robust_line"]
    assert_allclose(test.statistic, ratio(resid))
    assert_estimates(test, np.mean(every >= ratio(resid)))


def test_robust_line_against_a_wild_cluster_bootstrap_by_hand(rng):
    units = np.repeat(np.arange(10), 3)
    x, z, w = rng.uniform(0, 10, 30).round(1), rng.normal(size=30), rng.uniform(1, 2, 30)
    y = np.minimum(x, 8) + rng.normal(size=30)
    rest, resid, ratio, hinges = hinge_ratio(x, z, w, y)
    restored = linalg.inv(linalg.sqrtm(rest * (units[:, None] == units))) @ resid
    left = resid
    for _ in range(2):
        best = hinges[:, np.argmax(np.abs(left @ hinges))]
        left = left - best * (best @ left)
    before, after = (np.sum(own.reshape(10, 3) ** 2, axis=1) for own in (resid, left))
    excess = np.maximum(np.sqrt(before / np.maximum(after, after.mean())) / 1.5, 1)
    scores = (hinges * restored[:, None]).reshape(10, 3, -1).sum(axis=1)
    bearing = np.sum(scores**2, axis=1) / np.sum(restored.reshape(10, 3) ** 2, axis=1)
    dealt = rng.choice(excess, (2 * MANY, 10), p=bearing / bearing.sum())
    draws = rng.normal(size=dealt.shape) * dealt / excess
    sizes = np.sum((hinges @ (resid @ hinges)).reshape(10, 3) ** 2, axis=1)
    every = np.max((draws @ scores) ** 2, axis=1) / (draws**2 @ sizes / sizes.sum())
    result = fv.fit(
        "y ~ pwl(x, min_size=3) + z", {"x": x, "y": y, "z": z}, weights=w, cluster=units
    )
    test = result.validate(["robust_line"], MANY // 10, rng=0)["robust_line"]
    assert_allclose(test.statistic, ratio(resid))
    assert_estimates(test, np.mean(every >= np.max((resid @ hinges) ** 2)))


def test_compare_against_all_permutations():
    x, y = np.array([0, 1, 2.5, 3, 4.2, 7, 8]), np.array([0.1, 1.4, 2.2, 3.3, 2.9, 3.6, 3.1])
    line, cubic = np.polyval(np.polyfit(x, y, 1), x), np.vander(x, 4)
    every = np.array([oracles.rss(cubic, line + resid) for resid in permutations(y - line)])
    test = fv.compare(
        "y ~ x", "y ~ poly(x, 3)", {"x": x, "y": y}, ["least_squares_line"], MANY, rng=0
    )["least_squares_line"]
    assert_estimates(test, np.mean(every <= oracles.rss(cubic, y) * (1 + 1e-9)))


def test_permutations_are_uniform():
    shuffled = draws.permutations(np.arange(4.0), 5, 0, 48_000)
    counts = np.unique(shuffled.T @ [64, 16, 4, 1], return_counts=True)[1]
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 1e-3


def test_a_draw_depends_only_on_its_number():
    values = np.arange(30.0)
    assert_array_equal(
        draws.permutations(values, 1, 0, 150)[:, 70:], draws.permutations(values, 1, 70, 80)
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


@pytest.mark.slow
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
def test_sparse_columns_change_nothing(rng, monkeypatch, formula):
    x = rng.uniform(0, 10, 3_000)
    result = fv.fit(formula, {"x": x, "y": x + rng.normal(size=3_000) * (1 + x / 5)})
    sparse = result.validate(n_resamples=999, rng=0)
    monkeypatch.setattr(directions, "_FEW_ROWS", 3_000)
    held = result.validate(n_resamples=999, rng=0)
    assert_allclose(sparse.table["statistic"], held.table["statistic"], atol=1e-6)
    assert_allclose(sparse.table["pvalue"], held.table["pvalue"], atol=0.005)


@pytest.mark.parametrize("cluster", [None, "g"])
def test_a_normal_sum_stands_in_for_the_lighter_rows(rng, monkeypatch, cluster):
    x = rng.lognormal(size=900)
    data = {"x": x, "y": x + rng.standard_t(3, 900), "g": np.arange(900) // 2}
    result = fv.fit("y ~ pwl(x)", data, cluster=cluster)
    levels = [0.5, 0.9, 0.95]
    whole = np.quantile(
        result.validate(["robust_line"], rng=0)["robust_line"].null_distribution, levels
    )
    monkeypatch.setattr(null_draws, "RESAMPLED_ROWS", 150)
    part = np.quantile(
        result.validate(["robust_line"], rng=1)["robust_line"].null_distribution, levels
    )
    assert_allclose(part, whole, rtol=0.08)


def test_default_resamples_fall_with_size_but_not_below_199():
    assert [Settings(0).resamples(n) for n in (139, 10**5, 10**6, 10**8)] == [9_999, 499, 199, 199]
    assert Settings(0, alpha=0.001).resamples(10**8) == 4_999


def test_rlrt_is_the_gain_in_restricted_likelihood(mcycle):
    result = fv.fit("accel ~ ps(times, k=20)", mcycle, cov_type="nonrobust")
    at_zero, at_best = oracles.restricted_loglike(
        mcycle["accel"].to_numpy(), *result.mixed_form(), [0, 1 / result.term().lam]
    )
    assert_allclose(result.validate(["rlrt"])["rlrt"].statistic, 2 * (at_best - at_zero), atol=1e-4)


def test_a_disagreement_is_explained(rng):
    g = np.repeat(np.arange(8), 25)
    x = g + rng.uniform(size=200)
    y = x + 2 * np.array([1, 1, -1, -1, 1, -1, 1, 1])[g] + rng.normal(size=200)
    text = " ".join(str(fv.fit("y ~ pwl(x)", {"x": x, "y": y}, cluster=g).summary(rng=0)).split())
    assert "is inconclusive" in text and "assume independent errors of equal variance" in text
