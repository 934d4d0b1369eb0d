"""Survey designs against R's survey; frequencies and subsets against the rows themselves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulavalid as fv
from formulavalid.cli.main import main

DESIGN = {"sampling_weights": "w", "strata": "h", "cluster": "psu"}
pytestmark = pytest.mark.filterwarnings("ignore:Only one PSU")


@pytest.fixture
def sample(from_r):
    return pd.DataFrame(from_r["sample"])


@pytest.fixture
def nhanes(shared):
    data = pd.read_csv(shared / "nhanes_vitd_pth.csv")
    return data.assign(w=data["wtmec2yr"] / 2, h=data["stratum"])


def test_nhanes_hormone(nhanes):
    result = fv.fit(
        "log(pth) ~ pwl(vitd, at=[38]) + age + C(sex)", nhanes, subset="age >= 20", **DESIGN
    )
    assert result.nobs == 8_944 and result.cov_type == "design-based"
    assert_allclose(result.params[-3:], [0.006917985, -0.015463354, -0.0049212], rtol=1e-6)
    assert_allclose(result.bse[-3:], [0.000285406, 0.00186574, 0.000274587], rtol=1e-5)
    assert_allclose(result.pvalues, 2 * stats.t.sf(np.abs(result.tvalues), 30))


def test_nhanes_high_hormone(nhanes):
    formula = "I(pth > 65) ~ pwl(vitd, at=[50]) + age + C(sex)"
    table = fv.fit(formula, nhanes, family="binomial", subset="age >= 20", **DESIGN).tidy()
    expected = [[-0.03113107, 0.070219956], [-0.04842364, 0.005651402], [-0.01949992, 0.004054452]]
    assert_allclose(table.iloc[[1, 3, 4], :2], expected, rtol=1e-5)


def test_weights_on_single_trials_are_ambiguous(sample):
    with pytest.raises(fv.FormulaValidError, match=r"sampling_weights.*freq_weights"):
        fv.fit("ill ~ pwl(x)", sample, family="binomial", weights="w")


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("gaussian", "y ~ z + pwl(x, at=[5])", DESIGN),
        ("domain", "ill ~ z + x", DESIGN | {"family": "binomial", "subset": "inside"}),
        ("poisson", "count ~ z + step(x, at=[4])", DESIGN | {"family": "poisson"}),
        ("rows", "y ~ z + x", {"sampling_weights": "w"}),
        ("cox", "Surv(time, died) ~ z + x", DESIGN | {"subset": "inside"}),
    ],
)
def test_against_r(from_r, sample, name, formula, options):
    result, expected = fv.fit(formula, sample, **options), from_r["surveys"][name]
    assert_allclose(result.params, expected["coef"], rtol=1e-6)
    assert_allclose(result.bse, expected["se"], rtol=1e-6)
    assert_allclose(result.pvalues, 2 * stats.t.sf(np.abs(result.tvalues), expected["df"]))


def test_indicators_against_r(from_r, sample):
    found = fv.indicators("ill ~ z", sample, subset="inside", **DESIGN)
    row, expected = found.table.loc["z"], from_r["indicator"]
    assert_allclose(row["pvalue"], expected["pvalue"], rtol=1e-6)
    for name in ("odds_ratio", "relative_risk", "ppv"):
        ours = row[[name, f"{name}_lower", f"{name}_upper"]].astype(float)
        assert_allclose(ours, expected[name], rtol=1e-6)
    assert row["nobs"] == sample["inside"].sum()
    assert "Rao" in str(found.summary()) and "exact" not in str(found.summary())


@pytest.mark.parametrize("term", ["pwl(x)", "step(x)", "poly(x, 3)", "ps(x)", "ps(x, by=z)"])
@pytest.mark.parametrize(
    ("left", "family"),
    [("y", None), ("ill", "binomial"), ("count", "negativebinomial"), ("Surv(time, died)", None)],
)
@pytest.mark.slow
def test_no_result_depends_on_the_weights_scale(sample, term, left, family):
    first, second = (
        fv.fit(f"{left} ~ {term}", sample.assign(w=sample["w"] * size), family=family, **DESIGN)
        for size in (1, 1e5)
    )
    assert_allclose(first.tidy(), second.tidy(), rtol=1e-4)
    assert_allclose(
        *(own.get_prediction().conf_int(obs=True) for own in (first, second)), atol=1e-3
    )
    assert (
        first.validate(n_resamples=199, rng=0).verdict
        == second.validate(n_resamples=199, rng=0).verdict
    )
    text = " ".join(str(first.summary(n_resamples=199, rng=0)).split())
    assert "26 PSUs in 12 strata (14 degrees of freedom)" in text and np.isnan(first.aic)


def test_a_lonely_psu_is_named(sample):
    with pytest.warns(fv.FormulaValidWarning, match="one PSU was drawn in stratum 12"):
        fv.fit("y ~ x", sample, **DESIGN)


def test_groups_and_missing_values_are_domains(sample):
    domain = fv.fit("y ~ x", sample, subset="inside", **DESIGN)
    blanked = fv.fit("y ~ x", sample.assign(y=sample["y"].where(sample["inside"])), **DESIGN)
    weightless = fv.fit("y ~ x", sample.assign(w=sample["w"] * sample["inside"]), **DESIGN)
    group = fv.fit_groups("y ~ x", sample, "inside", **DESIGN)[True]
    for other in (blanked, weightless, group, pickle.loads(pickle.dumps(domain))):
        assert_allclose(other.bse, domain.bse)
    cut = fv.fit("y ~ x", sample[sample["inside"]], **DESIGN)
    assert not np.allclose(cut.bse, domain.bse, rtol=1e-3)


def test_a_curve_is_held_at_the_populations_means(sample):
    result = fv.fit("y ~ pwl(x) + z", sample, **DESIGN)
    typical = {"x": [3.0], "z": [np.average(sample["z"], weights=sample["w"])]}
    assert_allclose(result.term().curve([3.0])["estimate"], result.predict(typical))


def test_the_design_reaches_every_interface(sample, tmp_path, capsys):
    options = DESIGN | {"subset": "x > 1"}
    assert (
        "survey" in fv.compare("y ~ x", "y ~ pwl(x)", sample, rng=0, **options)["robust_line"].note
    )
    shapes = fv.shapes("y ~ x + z", sample, rng=0, **options)
    assert not shapes.table.loc["flat", "plausible"] and "AIC" not in str(shapes.summary())
    sample.to_csv(path := tmp_path / "survey.csv", index=False)
    flags = [str(path), "--sampling-weights", "w", "--strata", "h", "--cluster", "psu"]
    for command in (["fit", "y ~ pwl(x)"], ["shapes", "y ~ x"], ["indicators", "ill ~ z"]):
        assert main([*command, *flags, "--subset", "x > 1"]) == 0
        assert "design-based" in capsys.readouterr().out
    assert main(["fit", "y ~ x", *flags, "--query", "x > 1"]) == 2
    assert "Use --subset" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"sampling_weights": "y"}, "'y' is negative in"),
        ("y ~ x", {"strata": "h", "cluster": "h"}, "No stratum has two PSUs"),
        ("y ~ x + ranef(h)", {"sampling_weights": "w"}, "cluster="),
        ("y ~ x", {"sampling_weights": "w", "freq_weights": "count"}, "cannot go with"),
        ("y ~ x", {"freq_weights": "w"}, "not a whole number in"),
        ("y ~ x", {"freq_weights": np.full(500, 10**6)}, "past the limit"),
        ("y ~ x", {"subset": "x"}, "True or False"),
        ("y ~ x", {"subset": "xx > 1"}, "Did you mean"),
        ("y ~ x", {"subset": "x > 99"}, "no rows"),
    ],
)
def test_errors_name_their_cause(sample, formula, options, cause):
    with pytest.raises(fv.FormulaValidError, match=cause):
        fv.fit(formula, sample, **options)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ pwl(x)", None), ("ill ~ ps(x)", "binomial"), ("Surv(time, died) ~ step(x)", None)],
)
def test_frequencies_equal_repeated_rows(sample, formula, family):
    counted = fv.fit(formula, sample, family=family, freq_weights="count")
    repeated = fv.fit(formula, sample.loc[sample.index.repeat(sample["count"])], family=family)
    assert_allclose(counted.tidy(), repeated.tidy())
    assert counted.nobs == repeated.nobs == sample["count"].sum()
    assert (
        counted.validate(n_resamples=199, rng=0).pvalue
        == repeated.validate(n_resamples=199, rng=0).pvalue
    )
    used = sample.index[sample["count"] > 0]
    assert counted.resid.index.equals(used) and counted.augment().index.equals(used)
    assert_allclose(counted.predict(), counted.fittedvalues)


def test_indicators_with_frequencies(sample):
    cells = sample.groupby(["ill", "z", "died"]).size().reset_index(name="n")
    counted = fv.indicators("ill ~ .", cells, freq_weights="n")
    pd.testing.assert_frame_equal(counted.table, fv.indicators("ill ~ z + died", sample).table)


def test_a_subset_is_a_query_or_a_mask(sample):
    limit = 2
    expected = fv.fit("y ~ x", sample[sample["x"] > limit]).tidy()
    for subset in ("x > 2", "x > @limit", sample["x"] > 2, (sample["x"] > 2).to_numpy()):
        assert_allclose(fv.fit("y ~ x", sample, subset=subset).tidy(), expected)
    groups = fv.fit_groups("y ~ x", sample, "z", subset="x > 2")
    assert_allclose(groups[1].params, fv.fit("y ~ x", sample.query("x > 2 and z == 1")).params)
