"""Arbitrary frames and formulas give a result or a FormulaValidError, and nothing else."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest

import formulavalid as fv

TERMS = [
    "{0}",
    "C({0})",
    "{0}:{1}",
    "log({0})",
    "I({0} > 1)",
    "center({0})",
    "pwl({0})",
    "pwl({0})",
    "pwl({0}, breaks=2)",
    "pwl({0}, breaks=4)",
    "pwl({0}, breaks='auto', max_breaks=2)",
    "pwl({0}, flat='left')",
    "pwl({0}, at=[1])",
    "pwl({0}, grid='midpoints', min_size=1)",
    "poly({0}, 1)",
    "poly({0}, 5)",
    "poly({0}, 0)",
    "ps({0})",
    "ps({0})",
    "ps({0}, k=6, order=3)",
    "ps({0}, basis='cyclic')",
    "ps({0}, basis='radial')",
    "ps({0}, degree=0, order=1)",
    "ps({0}, lam=0)",
    "ps({0}, by={2})",
    "ps({0}, {1})",
    "ps({0}, subject={2})",
    "ranef({2})",
    "ranef({2}, slope={0})",
]
SAMPLES = int(os.environ.get("ARBITRARY_SAMPLES", "300"))
pytestmark = pytest.mark.filterwarnings("ignore::formulavalid.FormulaValidWarning")


def column(rng, n):
    usual = [
        rng.normal(size=n),
        rng.lognormal(0, 2, n),
        np.arange(n),
        rng.poisson(3, n),
        rng.uniform(0, 3, n),
    ]
    odd = [
        np.ones(n),
        rng.random(n) < 0.3,
        rng.choice(["a", "b", None], n),
        rng.normal(size=n) * 1e12,
        rng.normal(size=n) * 1e-12,
        1e9 + rng.integers(9, size=n),
        pd.date_range("2020", periods=n),
        pd.to_timedelta(rng.integers(99, size=n), "h"),
        np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
        np.append(np.zeros(n - 1), 1),
        [[1]] * n,
        np.full(n, np.inf),
    ]
    choices = usual if rng.random() < 0.75 else odd
    return choices[rng.integers(len(choices))]


def problem(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 3, 5, 8, 14, 30, 30, 80, 80])
    data = pd.DataFrame(
        {name: column(rng, n) for name in "yabc"} | {"g": rng.integers(rng.integers(2, 9), size=n)}
    )
    terms = [
        rng.choice(TERMS).format(*rng.permutation(list("abc"))[:2], "g")
        for _ in range(rng.choice([1, 1, 2, 3]))
    ]
    options = [
        {},
        {},
        {},
        {"weights": rng.lognormal(size=n)},
        {"cluster": "g"},
        {"reml": False},
        {"family": "poisson"},
        {"family": "binomial"},
        {"family": "gamma"},
    ][rng.integers(9)]
    if options.get("family") == "binomial":
        data["y"] = rng.random(n) < 0.4
    return data, terms, options


@pytest.mark.parametrize("seed", range(SAMPLES))
@pytest.mark.slow
def test_a_result_or_a_clear_error(seed):
    data, terms, options = problem(seed)
    formula = "y ~ " + " + ".join(terms)
    try:
        result = fv.fit(formula, data, **options)
    except fv.FormulaValidError as error:
        assert len(str(error)) > 20
        return
    assert np.isfinite(result.fittedvalues).all()
    rows = result.fittedvalues.index
    np.testing.assert_allclose(
        result.get_prediction(data.loc[rows]).summary_frame()["mean"],
        result.fittedvalues,
        rtol=1e-6,
        atol=1e-6 * result.fittedvalues.abs().max(),
    )
    report = result.summary(n_resamples=19, rng=0)
    assert not re.search(r"\bnan\b|p = 0\.000\b", str(report), re.IGNORECASE)
    assert max(map(len, str(report).splitlines())) <= 80 and json.loads(report.as_json())
    if seed % 10 == 0:
        assert report.as_html()
    try:
        assert (
            not fv.compare(
                "y ~ " + " + ".join(["1", *terms[1:]]), formula, data, n_resamples=19, **options
            )
            .table["pvalue"]
            .gt(1)
            .any()
        )
    except fv.FormulaValidError as error:
        assert len(str(error)) > 20


@pytest.mark.parametrize("seed", range(300))
def test_arbitrary_text_as_a_formula(toy, seed):
    rng = np.random.default_rng(seed)
    pieces = [
        "x",
        "y",
        "~",
        "+",
        "-",
        "*",
        "**",
        ":",
        "/",
        "(",
        ")",
        "pwl(",
        "ps(",
        "poly(",
        "C(",
        "I(",
        "Q(",
        ",",
        "2",
        "0",
        "`",
        "'",
        ".",
        "=",
        "[",
        "]",
        " ",
        "\n",
        "|",
        "^",
        "None",
        "é",
        "\\",
        "k",
        "lambda",
    ]
    formula = "y ~ " * (seed % 4 > 0) + "".join(rng.choice(pieces, rng.integers(1, 7)))
    for entry in (fv.fit, fv.indicators):
        try:
            assert entry(formula, toy) is not None
        except fv.FormulaValidError as error:
            assert str(error)
