"""Data as analysts hold it, and formulas as they mistype them."""

import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formulavalid as fv
from formulavalid import poly, ps, pwl  # noqa: F401  (patsy looks them up here)

FORMULA = "y ~ pwl(x) + n + g + flag"


@pytest.fixture
def frame(rng):
    x = rng.uniform(0, 10, 60).round(2)
    columns = {
        "x": x,
        "n": rng.integers(100, size=60),
        "g": rng.choice(list("abc"), 60),
        "flag": rng.random(60) < 0.5,
    }
    return pd.DataFrame(columns | {"y": (np.minimum(x, 5) + rng.normal(0, 0.5, 60)).round(3)})


def with_holes(frame):
    holes = pd.DataFrame([frame.iloc[0].to_dict() | {name: None} for name in frame], dtype=object)
    return pd.concat([frame.astype(object), holes], ignore_index=True)


STORAGE = {
    "nullable": lambda d: with_holes(d).convert_dtypes(),
    "arrow": lambda d: with_holes(d).convert_dtypes(dtype_backend="pyarrow"),
    "objects": with_holes,
    "decimals": lambda d: d.assign(x=[decimal.Decimal(str(v)) for v in d["x"]]),
    "numbers as text": lambda d: d.astype({"x": str, "n": "string", "y": str}),
    "small integers": lambda d: d.astype({"n": "int8"}),
    "sparse": lambda d: d.astype({"n": pd.SparseDtype(int)}),
    "unused levels": lambda d: d.assign(g=pd.Categorical(d["g"], ["unused", "a", "b", "c"])),
    "stray spaces": lambda d: d.assign(g=d["g"] + np.where(d["flag"], " ", "")),
    "polars": lambda d: pl.DataFrame(with_holes(d).to_dict("list")),
    "polars enum": lambda d: pl.DataFrame(d.to_dict("list")).with_columns(
        pl.col("g").cast(pl.Enum(list("abcd")))
    ),
    "dict": lambda d: d.to_dict("list"),
    "records": lambda d: d.to_records(index=False),
    "repeated index": lambda d: d.set_axis(["same"] * len(d)),
    "columns in the index": lambda d: d.set_index(["g", "x"]),
}


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_change_the_answer(frame, storage):
    plain, data = fv.fit(FORMULA, frame), STORAGE[storage](frame)
    before, result = pickle.dumps(data), fv.fit(FORMULA, data)
    pd.testing.assert_series_equal(result.params, plain.params)
    assert_allclose(result.predict(data).dropna()[:60], plain.fittedvalues)
    assert (
        result.validate(["robust_line"], 99, rng=0).pvalue
        == plain.validate(["robust_line"], 99, rng=0).pvalue
    )
    assert repr(pickle.loads(before)) == repr(data)


def test_results_do_not_follow_later_edits(frame):
    result = fv.fit("y ~ ps(x)", frame)
    frame.loc[:, ["x", "y"]] = 0.0
    assert result.validate(["rlrt"]).pvalue < 0.01 and result.resid.abs().max() < 2


def test_integer_powers_do_not_overflow(frame):
    small, large = (
        fv.fit("y ~ I(n**2)", frame.astype({"n": kind})).params for kind in ("int8", float)
    )
    assert_allclose(small, large)


@pytest.mark.parametrize(
    "stored",
    [
        lambda d: d,
        lambda d: d.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda d: d.dt.date,
        lambda d: d.dt.to_period("D"),
        lambda d: d.astype("timestamp[s][pyarrow]"),
        lambda d: d.astype("datetime64[ns]"),
    ],
)
def test_dates(toy, stored):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(toy["x"], "D")
    data = toy.assign(day=stored(days.where(toy["x"] != 20)))
    result, plain = fv.fit("y ~ pwl(day)", data), fv.fit("y ~ pwl(x)", toy[:19])
    assert_allclose(result.term().segments["slope"], plain.term().segments["slope"], atol=1e-11)
    assert str(result.term().breakpoints[0]).startswith("2020-01-11")
    assert "2020-01-11" in result.validate().verdict and "per day" in result.summary().as_html()
    assert_allclose(result.predict({"day": ["2020-01-06"]}), plain.predict({"x": [5]}))
    assert_allclose(
        fv.fit("y ~ pwl(day, at=['2020-01-11'])", data).ssr,
        fv.fit("y ~ pwl(x, at=10)", toy[:19]).ssr,
    )


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("vitamin D", "`vitamin D`"),
        ("25(OH)D", "`25(OH)D`"),
        ("25(OH)D", 'Q("25(OH)D")'),
        ("витамин", "витамин"),
        ("µg", "µg"),
        ("µg", "μg"),
        ("C", "C"),
        ("I", "I"),
        ("Q", "Q"),
        ("log", "log"),
        ("np", "np"),
        ("yield", "yield"),
        ("pwl", "pwl"),
        ("a ~ b # c", "`a ~ b # c`"),
        (7, "`7`"),
        ("__import__('sys').exit()", "`__import__('sys').exit()`"),
    ],
)
def test_any_column_name(frame, name, written):
    template = "log(y + 9) ~ pwl({}) + C(g) + I(np.sqrt(n))"
    data = frame.rename(columns={"x": name})
    result = fv.fit(template.format(written), data)
    assert_allclose(result.predict(data), fv.fit(template.format("x"), frame).fittedvalues)
    assert result.term(str(name)).breakpoints == result.term(f"pwl({written})").breakpoints


def test_missing_rows_are_dropped_first_and_counted(frame):
    holed = frame.assign(
        y=frame["y"].where(frame["x"] < 9), n=frame["n"].where(frame.index > 2), other=np.nan
    )
    result, complete = (
        fv.fit("y ~ poly(x, 3) + center(n)", data)
        for data in (holed, holed.dropna(subset=["y", "n"]))
    )
    assert_allclose(result.params, complete.params)
    assert f"y missing: {holed['y'].isna().sum()}; n missing: 3" in result.summary().as_html()
    with pytest.raises(fv.FormulaValidError, match="'y' is missing"):
        fv.fit("y ~ x", holed, missing="raise")


def test_ordinary_terms_match_statsmodels(frame):
    knots, extra = [3, 6], np.arange(60.0) ** 2  # noqa: F841  (the formula uses them)
    for terms in (
        "C(g, Treatment('b')) * x + flag",
        "0 + g + x:n",
        "bs(x, knots=knots) + C(g, Sum) + extra",
        "0 + x",
        "C(n > 50, levels=[True, False])",
        "1",
    ):
        ours = fv.fit(f"y ~ {terms}", frame, weights=frame["n"] + 1, cov_type="nonrobust")
        theirs = smf.wls(f"y ~ {terms}", frame, weights=frame["n"] + 1).fit()
        for name in ("params", "bse", "tvalues", "pvalues", "resid"):
            pd.testing.assert_series_equal(
                getattr(ours, name), getattr(theirs, name), check_names=False
            )
        for name in (
            "ssr",
            "scale",
            "rsquared",
            "llf",
            "aic",
            "bic",
            "df_resid",
            "df_model",
            "nobs",
        ):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
        assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1))
        assert_allclose(ours.cov_params(), theirs.cov_params(), atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 3)",
        "pwl(x, at=[4, 6])",
        "pwl(x, at=[4], flat='left')",
        "poly(x, 2) * g",
        "0 + g + pwl(x, at=[5])",
    ],
)
def test_transforms_in_statsmodels(frame, terms):
    ours, theirs = fv.fit(f"y ~ {terms}", frame), smf.ols(f"y ~ {terms}", frame).fit()
    assert_allclose(theirs.predict(frame[:5]), ours.predict(frame[:5]))
    assert ours.df_resid == theirs.df_resid


def test_ps_in_patsy_is_the_unpenalised_basis(frame):
    holed = frame.assign(x=frame["x"].where(frame.index > 0))
    assert_allclose(
        smf.ols("y ~ ps(x, k=7)", holed).fit().fittedvalues,
        fv.fit("y ~ ps(x, k=7, lam=0)", holed).fittedvalues,
        atol=1e-6,
    )


def test_a_dotted_call_is_right_here_and_refused_in_patsy(frame):
    assert_allclose(
        fv.fit("y ~ fv.poly(x, 3)", frame).predict(frame[:5]),
        fv.fit("y ~ poly(x, 3)", frame).fittedvalues[:5],
    )
    with pytest.raises(patsy.PatsyError, match="from formulavalid import poly"):
        patsy.dmatrix("fv.poly(x, 3)", frame)


@pytest.mark.slow
def test_results_pickle_into_a_new_process(frame, tmp_path):
    formulas = [
        "y ~ pwl(x) + C(g, Sum) + np.log1p(n) + center(n)",
        "y ~ ps(x, by=flag) + ranef(g)",
        "y ~ poly(x, 2) * flag + bs(n, 4) + C(g, Treatment(1))",
    ]
    results = [fv.fit(formula, frame) for formula in formulas]
    for result in results:
        assert result.summary(n_resamples=9).as_html() and (
            result.mixedlm is None or result.mixedlm.converged
        )
    (tmp_path / "fits").write_bytes(pickle.dumps((results, frame)))
    code = (
        "import pickle; fits, d = pickle.load(open('fits', 'rb')); "
        "print(*(r.get_prediction(d[:9]).se_mean.sum() + r.predict(d[:9]).sum() for r in fits))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert_allclose(
        np.array(printed.split(), float),
        [r.get_prediction(frame[:9]).se_mean.sum() + r.predict(frame[:9]).sum() for r in results],
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ pwl(flg)", {}, "Did you mean 'flag'"),
        ("y ~ pwl(x, brakes=2)", {}, "Did you mean 'breaks'"),
        ("y ~ x", {"weight": "n"}, "Did you mean 'weights'"),
        ("y ~ pwl(x", {}, "cannot be read"),
        ("pwl(x)", {}, "needs a '~'"),
        ("y ~ id", {}, "no column 'id'"),
        ("y ~ pwl('x')", {}, "without quotes"),
        ("y ~ infinite", {}, "'infinite' is infinite in row 4"),
        ("log(zero) ~ x", {}, r"'log\(zero\)' is infinite in row 7"),
        ("log(y - 3) ~ x", {}, "undefined in"),
        ("y ~ x", {"weights": np.arange(60) - 1}, "negative in row 0"),
        ("y ~ x", {"weights": [1, 2]}, "2 values"),
        ("y ~ censored", {}, "'<5' in row 2"),
        ("y ~ log(censored)", {}, "'<5' in row 2"),
        ("censored ~ x", {}, "'<5' in row 2"),
        ("y ~ pwl(g)", {}, "must hold numbers"),
        ("y ~ x + I(2 * x)", {}, r"I\(2 \* x\) is collinear with 'x'"),
        ("y ~ x + ps(x)", {}, r"ps\(x\) is collinear with 'x'"),
        ("y ~ x + pwl(x)", {}, r"pwl\(x\) is collinear with 'x'"),
        ("y ~ C(x) + poly(n, 9)", {}, "too few rows"),
        ("y ~ poly(flag, 2)", {}, r"poly\(flag, 2\) needs at least 3 distinct"),
        ("y ~ ps(flag)", {}, r"ps\(flag\) needs at least 3 distinct"),
        ("y ~ pwl(x, at=[99])", {}, "outside the data"),
        ("y ~ 0 + ps(x)", {}, "intercept"),
        ("y ~ 0 + step(x)", {}, "intercept"),
        ("y ~ 0 + pwl(x, jump=True)", {}, "intercept"),
        ("y ~ 0 + pwl(x, flat='right')", {}, "takes no flat"),
        ("y ~ 0 + pwl(I(x - 5))", {}, "zero or more"),
        ("y ~ 0", {}, "intercept"),
        ("y ~ x + ranef(g) + ranef(g, slope=x)", {}, "repeats the random intercept"),
        ("y ~ poly(x, 10**9)", {}, "limit"),
        ("y ~ ps(x, k=10**9)", {}, "limit"),
        ("y ~ ps(x, n, k=400)", {}, "limit"),
        ("y ~ pwl(x, breaks=10**9)", {}, "limit"),
        ("y ~ x" + " + x" * 20_000, {}, "limit"),
        ("y ~ " + "*".join(f"I(x + {j})" for j in range(40)), {}, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_cause(frame, formula, options, message):
    data = frame.assign(
        infinite=frame["x"].where(frame.index != 4, np.inf),
        zero=frame.index != 7,
        censored=frame["x"].astype(str).where(frame.index != 2, "<5"),
    )
    with pytest.raises(fv.FormulaValidError, match=message):
        fv.fit(formula, data.astype({"zero": float}), **options)


def test_bad_validation_options(frame):
    result = fv.fit("y ~ pwl(x) + ps(n)", frame)
    for options, message in (
        ({"n_resamples": 10**12}, "limit"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"rng": -1}, "seed"),
        ({"tests": ["robust"]}, "robust_line"),
        ({"n_jobs": 0}, "n_jobs"),
    ):
        with pytest.raises(fv.FormulaValidError, match=message):
            result.validate(**options)
    for ambiguous in (
        result.term,
        lambda: result.validate(n_resamples=9).pvalue,
        lambda: result.validate(n_resamples=9)["robust_line"],
    ):
        with pytest.raises(fv.FormulaValidError, match=r"pwl\(x\)"):
            ambiguous()


def test_a_formula_sees_the_caller_s_lazy_imports(toy):
    script = "lazy from numpy import cbrt\nresult = fv.fit('y ~ cbrt(x)', toy)"
    exec(script, names := {"fv": fv, "toy": toy})
    restored = pickle.loads(pickle.dumps(names["result"]))
    expected = np.polyval(np.polyfit(np.cbrt(toy["x"]), toy["y"], 1), 2)
    assert restored.predict({"x": [8]}).item() == pytest.approx(expected)
