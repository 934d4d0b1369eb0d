"""Files as people save them."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

import formulavalid as fv

CLEAN = pd.DataFrame(
    {
        "day": pd.to_datetime(["2020-01-05", "2020-03-14", "2020-11-30", "2021-02-01"]).as_unit(
            "us"
        ),
        "dose": [1250.5, -0.25, np.nan, 3.125],
        "count": [3, 14, 1500, 0],
        "site": ["north", "south, east", "north", "west"],
    }
)


def read(content, columns=None, **options):
    return fv.read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), columns, **options
    )


def saved(rng):
    """CLEAN in a random dialect."""
    sep, decimal = [
        (",", "."),
        (";", ","),
        (";", "."),
        ("\t", "."),
        ("\t", ","),
        (",", ","),
        ("|", "."),
    ][rng.integers(7)]
    dates = rng.choice(
        [
            "%Y-%m-%d",
            "%d.%m.%Y",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y/%m/%d %H:%M",
            "%d-%b-%y",
        ]
    )
    names = [rng.choice([name, name.upper(), f" {name.title()} "]) for name in CLEAN]
    missing = rng.choice(["", "NA", "n/a", "#N/A", ".", "NULL", "-", "?"])
    lines = CLEAN.to_csv(
        sep=sep,
        decimal=decimal,
        index=False,
        header=names,
        date_format=str(dates),
        na_rep=str(missing),
    ).splitlines()
    if rng.random() < 0.3:
        lines = [line.replace(sep, sep + " ") if '"' not in line else line for line in lines]
    if rng.random() < 0.3:
        lines = [line + sep * 2 for line in lines]
    if rng.random() < 0.5:
        lines.insert(rng.integers(1, 5), rng.choice(["", sep * 3]))
    lines = [[], ["Dose by site, 2020", ""], [f"Étude{sep * 3}"], [f"sep={sep}"]][
        rng.integers(4)
    ] + lines
    return (
        rng.choice(["\n", "\r\n", "\r"])
        .join([*lines, *[""] * rng.integers(3)])
        .encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    )


@pytest.mark.parametrize("seed", range(150))
def test_the_dialect_does_not_change_the_table(seed):
    pd.testing.assert_frame_equal(read(saved(np.random.default_rng(seed)), list(CLEAN)), CLEAN)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("возраст;рост;пол\n12;150,5;жен\n13;155,5;муж\n", "cp1251"),
        ("größe;µg;région\n12;150,5;Zoë\n13;155,5;José\n", "cp1252"),
        ("âge;poids;ville\n12;150,5;Orléans\n13;155,5;Besançon\n", "cp1252"),
    ],
)
def test_windows_code_pages(text, encoding):
    pd.testing.assert_frame_equal(read(text.encode(encoding)), read(text))
    pd.testing.assert_frame_equal(read(text.encode(encoding), encoding=encoding), read(text))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('x,y\n"1,234.5",a\n"12,000",b', [1234.5, 12000]),
        ("x;y\n1.234,5;a\n7;b", [1234.5, 7]),
        ("x;y\n1.234;0,5\n7;1,5", [1234, 7]),
        ("x;y\n1 234,5;a\n−2;b", [1234.5, -2]),
        ("x,y\n(1.5),a\n2.5-,b", [-1.5, -2.5]),
        ("x,y\n1.234,a\n2.500,b", [1.234, 2.5]),
        ("x,y\nTRUE,a\nfalse,b", [True, False]),
        ("x,y\nNA,1\nEU,2\nAS,3", ["NA", "EU", "AS"]),
        ("x,y\n+,1\n-,2", ["+", "-"]),
        ("x,y\nNone,1\nlow,2", ["None", "low"]),
        ("x,y\n<5,1\n7,2", ["<5", "7"]),
        ("x,y\n1,a\nx,y\n2,b", [1, 2]),
        ("x\n1\n2", [1, 2]),
        (",x\n0,5\n1,6", [5, 6]),
    ],
)
def test_values(text, values):
    assert list(read(text)["x"]) == values


@pytest.mark.parametrize(
    ("text", "message", "option", "first"),
    [
        ('x,y\n"1,234",1\n"2,500",2', "--decimal", {"decimal": "."}, 1234),
        ("x;y\n1,234;1\n2,500;2", "--decimal", {"decimal": ","}, 1.234),
        (
            "x,y\n03/04/2020,1\n05/06/2020,2",
            "--dayfirst",
            {"dayfirst": True},
            pd.Timestamp("2020-04-03"),
        ),
        (
            "x,y\n03/04/2020,1\n05/06/2020,2",
            "'03/04/2020'",
            {"dayfirst": False},
            pd.Timestamp("2020-03-04"),
        ),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(text, message, option, first):
    with pytest.raises(fv.FormulaValidError, match=message):
        read(text)
    assert read(text, **option)["x"][0] == first and list(read(text, ["y"])["y"]) == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n3,4,5\n6,7", "Line 3 has 3 fields"),
        ("x,y,z\n1,2,3\n4,5\n6,7,8", "Line 3 has 2 fields"),
        ("x,y\n" + "1,2\n" * 300 + "3,4,5\n", "Line 302"),
        ('x,y\n1,"open\n2,b', "quote"),
        ("x;y\n1,5;1\n2.5;2", "decimal mark"),
        ("x,y\n13/01/2020,1\n01/13/2020,2", "one order"),
        ("x,y\n2020-02-30,1", "not a valid date"),
        ("xx,y\n1,2", "Did you mean 'xx'"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_files(content, message):
    with pytest.raises(fv.FormulaValidError, match=message):
        read(content, ["x", "y"])


def test_totals_and_notes_are_left_out_with_a_warning():
    with pytest.warns(fv.FormulaValidWarning, match="line 4 .'Total 3'.*line 6 .'Source: a"):
        table = read("name,x\na,1\nb,2\nTotal,3\n\nSource: a survey\n")
    assert list(table["x"]) == [1, 2]


def test_binary_formats(tmp_path):
    import pyreadstat

    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="read me")
        CLEAN.rename(columns=str.upper).to_excel(
            book, sheet_name="data", startrow=2, startcol=1, index=False
        )
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_stata(tmp_path / "t.dta", write_index=False)
    pyreadstat.write_sav(CLEAN, tmp_path / "t.sav")
    for suffix in ("xlsx", "parquet", "dta", "sav"):
        pd.testing.assert_frame_equal(
            fv.read_table(tmp_path / f"t.{suffix}", list(CLEAN)), CLEAN, check_dtype=False
        )
    numbers = pd.concat([CLEAN[["dose", "count"]]] * 5, ignore_index=True)
    pyreadstat.write_xport(numbers, tmp_path / "t.xpt", file_format_version=5)
    pd.testing.assert_frame_equal(
        fv.read_table(tmp_path / "t.xpt", list(numbers)), numbers, check_dtype=False, atol=0
    )


def test_two_likely_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, rows in (("one", 2), ("two", 3)):
            CLEAN[:rows].to_excel(book, sheet_name=name, index=False)
    with pytest.raises(fv.FormulaValidError, match="--sheet"):
        fv.read_table(tmp_path / "t.xlsx", ["dose"])
    assert len(fv.read_table(tmp_path / "t.xlsx", sheet="two")) == 3


def test_a_missing_extra_a_damaged_file_and_no_file(tmp_path, monkeypatch):
    for name in ("t.sav", "t.parquet"):
        (tmp_path / name).write_text("not that")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    for name, message in (
        ("t.parquet", r"formulavalid\[parquet\]"),
        ("t.sav", "cannot be read as"),
        ("none.csv", "No such file"),
    ):
        with pytest.raises(fv.FormulaValidError, match=message):
            fv.read_table(tmp_path / name)
