"""Text tables from which no row may be lost, invented or merged."""

import bz2
import gzip
import json
import lzma
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulavalid as fv
from formulavalid.cli.main import main

from .test_tables import CLEAN, read

PEOPLE = "name,x,y\nAda,1,2.5\nBo,4,3.5\nCy,2,9\nDi,5,1\n"
LONG = 10**16


@pytest.mark.parametrize(
    "ids",
    [
        ["1.1", "1.10", "1.2", "1.20"],
        ["-99.9", "1.1", "1.10", "007"],
        ["01", "1", "02", "2"],
        [str(LONG + 1), str(LONG), str(LONG + 3), ""],
    ],
)
def test_identifiers_keep_their_text(rng, ids):
    rows = [f"{name},{x},{rng.normal() + 5 * i}" for i, name in enumerate(ids) for x in range(5)]
    data = read("\n".join(["id,x,y", *rows]))
    assert set(fv.fit("y ~ x + ranef(id)", data).term().effects.index) == set(ids) - {""}
    assert set(fv.fit_groups("y ~ x", data, "id")) == set(ids) - {""}


def test_long_identifiers_in_typed_formats(tmp_path):
    import polars as pl

    frame = pl.DataFrame({"id": [LONG, LONG + 1, None] * 3, "y": np.arange(9.0) ** 2})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_json(tmp_path / "t.json")
    for data in (frame, *(fv.read_table(tmp_path / name) for name in ("t.parquet", "t.json"))):
        assert len(fv.fit("y ~ C(id)", data).params) == 2


def test_measurements_kept_as_text_are_still_numbers(tmp_path, capsys):
    text = "x;y\n1,5;2\n1,50;3\n2,5;5\n3;4\n4,25;9\n10;11\n"
    data, x = read(text), np.array([1.5, 1.5, 2.5, 3, 4.25, 10])
    for formula in ("y ~ x", "y ~ log(x) + I(x > 2.6)", "log(x) ~ y", "y ~ poly(center(x), 2)"):
        assert_allclose(fv.fit(formula, data).params, fv.fit(formula, data.assign(x=x)).params)
    assert fv.fit("y ~ I(x == '1.50')", data).params.iloc[1] == pytest.approx(3 - 31 / 5)
    (tmp_path / "t.csv").write_text(text)
    assert main(["fit", "y ~ x", str(tmp_path / "t.csv"), "--query", "x < 5"]) == 0
    assert "5 of 6 rows" in capsys.readouterr().out
    assert list(read("x\n5\n5.0\n0.5\n.5\n1e1\n10")["x"]) == [5, 5, 0.5, 0.5, 10, 10]


def test_new_rows_find_their_level_or_are_refused():
    data = {"id": ["1.1", "1.10", "07"] * 2, "y": [1, 5, 9, 1, 5, 9.5]}
    result = fv.fit("y ~ C(id)", data)
    assert_allclose(result.predict(read("id\n1.10\n", labels=["id"])), 5)
    assert_allclose(result.predict({"id": [7]}), 9.25)
    with pytest.raises(fv.FormulaValidError, match=r"could be '1\.1', '1\.10'"):
        result.predict(read("id\n1.10\n"))


@pytest.mark.parametrize(
    "foot",
    [
        "Mean,3,4",
        "SD,1.83,3.49",
        "Min,1,1",
        "Max,5,9\nN,4,4",
        "Mean,3.0,4.0\nS.D.,1.8,3.5\nMin,1,1\nMax,5,9",
        "\nTOTAL:,12,16\n\nSource: a survey",
        "Mean (SD),3 (1.8),4 (3.5)",
        "Total,99,99",
        "Average score,3,4",
        ",12,16",
    ],
)
def test_summaries_below_the_table(foot):
    with pytest.warns(fv.FormulaValidWarning, match="line [67]"):
        pd.testing.assert_frame_equal(read(PEOPLE + foot), read(PEOPLE))


@pytest.mark.parametrize(
    "text",
    [
        "g,x\na,1\na,2\nTotal,3\nb,3\nb,4\nTotal,7\n",
        "g,x\na,1\na,2\na Total,3\nb,3\nb,4\nb Total,7\nGrand Total,10\n",
        "g,x\na,1\na,2\nMean,1.5\nSD,0.71\nb,3\nb,4\nMean,3.5\nSD,0.71\n",
        "g,x\n7,1\n8,2\nSubtotal,30\n9,3\n10,4\n",
        "Total,10\ng,x\na,1\na,2\nb,3\nb,4\nTotal,10\n",
    ],
)
def test_summaries_inside_the_table(text):
    with pytest.warns(fv.FormulaValidWarning, match="summary_rows='keep'"):
        assert list(read(text, ["x"])["x"]) == [1, 2, 3, 4]
    assert len(read(text, ["x"], summary_rows="keep")) > 4


@pytest.mark.parametrize(
    "text",
    [
        PEOPLE + "Max,3,7\n",
        PEOPLE + "Total hip replacement,3,7\n",
        "state,x\nND,1\nSD,8\nTX,3\nSE,4\n",
        "rating,x\nGood,1\nAverage,8\nPoor,3\nAverage,4\n",
        "answer,x\nY,1\nY,5\nN,2\nY,3\nN,9\n",
        "sex,rate\nF,1.0\nM,3.0\nTotal,1.8\nF,2.0\nM,5.0\nTotal,3.1\n",
    ],
)
def test_observations_with_a_summarys_word_are_kept(text):
    with warnings.catch_warnings(action="error"):
        assert len(read(text)) == text.count("\n") - 1


def test_a_doubtful_row_is_refused_with_its_line():
    text = "g,x\na,1\nb,2\nMean,7\nc,3\n"
    with pytest.raises(fv.FormulaValidError, match=r"line 4 .*summary_rows"):
        read(text)
    with pytest.warns(fv.FormulaValidWarning):
        assert list(read(text, summary_rows="drop")["x"]) == [1, 2, 3]


@pytest.mark.parametrize("columns", [None, ["x", "site"]])
@pytest.mark.parametrize(
    "text",
    [
        '"x"\t"site"\n"1"\t1.5\t"a b"\n"2"\t2\t"c"\n"3"\tNA\t"c"\n',
        '"x" "site"\n"1" 1.5 "a b"\n"2" 2 "c"\n"3" NA "c"\n',
        '"x","site"\n"Mazda RX4",1.5,"a b"\n"Fiat",2,"c"\n"Volvo",NA,"c"\n',
        "x\tsite\n1\t1.5\ta b\n2\t2\tc\n3\tNA\tc\n",
        '  x    site\n  1.5  "a b" \n  2    c\n  NA   c\n',
    ],
)
def test_r_tables_and_columns_split_by_spaces(text, columns):
    table = read(text, columns)
    assert_allclose(table["x"], [1.5, 2, np.nan])
    assert list(table["site"]) == ["a b", "c", "c"]


def test_what_only_looks_like_an_r_table():
    assert list(read("body weight\n1\n2\n")) == ["body weight"]
    assert list(read("x\n1,5\n2,5\n")["x"]) == [1.5, 2.5]
    with pytest.raises(fv.FormulaValidError, match="decimal commas"):
        read("x,y\n1,5,2\n2,5,3\n")
    with pytest.raises(fv.FormulaValidError, match="no header"):
        read("1,2\n3,4\n")


def zipped(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("inner.csv", content)


WRITERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.to_csv().encode())),
    "csv.bz2": lambda path: path.write_bytes(bz2.compress(CLEAN.to_csv().encode())),
    "tsv.xz": lambda path: path.write_bytes(lzma.compress(CLEAN.to_csv(sep="\t").encode())),
    "zip": lambda path: zipped(path, CLEAN.to_csv()),
    "csv.tar.gz": CLEAN.to_csv,
    "dta.gz": CLEAN.to_stata,
    "feather": CLEAN.to_feather,
    "ods": CLEAN.to_excel,
    "json": lambda path: CLEAN.to_json(path, orient="records", date_format="iso"),
    "columns.json": lambda path: CLEAN.to_json(path, date_format="iso"),
    "split.json": lambda path: CLEAN.to_json(path, orient="split", date_format="iso"),
    "jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats_and_compressions(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"t.{suffix}")
    pd.testing.assert_frame_equal(fv.read_table(path, list(CLEAN)), CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.rds", gzip.compress(b"X\n", mtime=0), r"\.rds files are not read"),
        ("t.csv.gz", b"x,y\n1,2\n", "Not a gzipped file"),
        ("t.csv", gzip.compress(b"x,y\n1,2\n", mtime=0), "compressed, give it that suffix"),
        ("t.json", json.dumps({"a": {"b": [1]}}).encode(), "list of records"),
    ],
)
def test_a_refusal_names_the_true_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(fv.FormulaValidError, match=message):
        fv.read_table(tmp_path / name)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "cp1252") for word in ("año", "Genève", "Tromsø", "Zürich")]
    + [("Łódź", "cp1250"), ("Plzeň", "cp1250"), ("год", "cp1251")],
)
def test_letters_are_right_or_the_message_names_the_option(word, encoding, rows):
    content = ("place,x\n" + f"{word},1.5\n" * rows).encode(encoding)
    assert read(content, encoding=encoding)["place"][0] == word
    try:
        assert read(content)["place"][0] == word
    except fv.FormulaValidError as error:
        assert "encoding=" in str(error)


def test_tiny_numbers_and_early_dates():
    table = read("x,day,old\n0.000000000000000009,1659-01-01,3 Feb 1659\n1,1700-06-30,1 May 1700\n")
    assert table["x"][0] == 9e-18 and str(table["day"][0].date()) == "1659-01-01"
    assert str(table["old"][0].date()) == "1659-02-03"
    result = fv.fit("x ~ day", table)
    assert_allclose(result.predict({"day": ["1659-01-01"]}), 0, atol=1e-12)
    as_text = {"x": ["0.000000000000000009", "0.000000000000000003"], "y": [3, 1]}
    assert_allclose(fv.fit("y ~ x", as_text).params["x"], 1 / 3e-18)
    dates = {"day": [stamp.date() for stamp in table["day"]], "x": [0, 1]}
    assert_allclose(fv.fit("x ~ day", dates).params, result.params)


def test_labels_that_may_be_one_are_joined_or_named():
    assert read("g,x\nZoe\u0308,1\nZo\u00eb,2\n")["g"].nunique() == 1
    with pytest.warns(fv.FormulaValidWarning, match="both 'north' and 'North.'"):
        read("g,x\nnorth,1\nNorth.,2\n")
    with pytest.warns(fv.FormulaValidWarning, match="day numbers"):
        read("date,x\n43850,1\n43851,2\n")
