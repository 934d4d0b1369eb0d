"""SPSS, Stata and SAS files are read by their codes."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formulavalid as fv


@pytest.fixture(params=["sav", "dta"])
def saved(request, tmp_path):
    def save(frame, labels, **options):
        path = tmp_path / f"t.{request.param}"
        getattr(pyreadstat, f"write_{request.param}")(frame, path, variable_value_labels=labels)
        return fv.read_table(path, **options)

    return save


@pytest.mark.parametrize("words", [("No disease", "Disease"), ("Dead", "Alive")])
def test_the_codes_decide_the_event_and_the_reference(rng, saved, words):
    x, dose = rng.normal(size=300), rng.integers(1, 4, 300)
    codes = pd.DataFrame({"x": x, "dose": dose, "y": 1 * (rng.logistic(size=300) < x + dose - 2)})
    data = saved(codes, {"y": dict(enumerate(words)), "dose": {1: "low", 2: "mid", 3: "high"}})
    for right in ("x + C(dose)", "x + C(dose, Poly)"):
        ours = fv.fit(f"y ~ {right}", data, family="binomial")
        assert_allclose(ours.params, smf.logit(f"y ~ {right}", codes).fit(disp=0).params, 1e-6)
    assert list(data["dose"].cat.categories) == ["low", "mid", "high"]
    assert fv.indicators("y ~ I(x > 0)", data).positive == words[1]


def test_yes_coded_one_and_no_coded_two(saved):
    data = saved(pd.DataFrame({"y": [1, 2, 1, 2], "z": [0, 1, 0, 1]}), {"y": {1: "Yes", 2: "No"}})
    assert fv.indicators("y ~ z", data).positive == "Yes"


def test_partly_labelled_columns_are_numbers(saved):
    frame = pd.DataFrame({"pain": range(11), "visits": [0, 1, 2, 3, 99] * 2 + [4]})
    labels = {"pain": {0: "none", 10: "worst"}, "visits": {99: "Refused"}}
    with pytest.warns(fv.FormulaValidWarning, match=r"'visits'.*99 \('Refused'\)") as caught:
        pd.testing.assert_frame_equal(saved(frame, labels), frame, check_dtype=False)
    assert len(caught) == 1
    for mark in (99, "99", "Refused"):
        assert_allclose(saved(frame, labels, na_values=[mark])["visits"][3:6], [3, np.nan, 0])


def test_repeated_labels_keep_their_codes_apart(saved):
    data = saved(pd.DataFrame({"g": [1, 2, 3]}), {"g": {1: "Other", 2: "Main", 3: "Other"}})
    assert list(data["g"]) == ["Other (1)", "Main", "Other (3)"]


@pytest.mark.parametrize("unit", ["ty", "th", "tq", "tm", "tw", "td", "tc"])
def test_stata_times(tmp_path, unit):
    dates = pd.to_datetime(["1955-01-01", "2001-07-02", None, "2020-10-07"])
    frame = pd.DataFrame({"t": dates})
    frame.to_stata(tmp_path / "t.dta", convert_dates={"t": unit}, write_index=False)
    expected = frame["t"].dt.year if unit == "ty" else pd.read_stata(tmp_path / "t.dta")["t"]
    found = fv.read_table(tmp_path / "t.dta")["t"]
    assert list(found.dropna()) == list(expected.dropna()) and list(found.isna()) == [0, 0, 1, 0]


@pytest.mark.parametrize("version", [5, 8])
def test_a_narrow_transport_file_keeps_every_row(tmp_path, version):
    frame = pd.DataFrame({"x": np.arange(100.0), "note": ["see text"] + [""] * 99})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", file_format_version=version)
    table = fv.read_table(tmp_path / "t.xpt", ["x", "note"])
    assert list(table["x"]) == list(range(100)) and table["note"].count() == 1


def test_spss_portable_files_and_declared_missing_codes(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2, -9]})
    pyreadstat.write_por(frame, tmp_path / "t.por")
    pyreadstat.write_sav(frame, tmp_path / "t.sav", missing_ranges={"x": [-9]})
    assert_allclose(fv.read_table(tmp_path / "t.por", ["x"])["x"], frame["x"])
    assert_allclose(fv.read_table(tmp_path / "t.sav")["x"], [1.5, 2, np.nan])
