"""Word documents, read back with python-docx."""

import io
import zipfile

import docx
import matplotlib.image
import pytest

import formulavalid as fv
from tests.reporting.test_reports import NASTY


@pytest.fixture(scope="module")
def report():
    return fv.fit("log(pth) ~ pwl(vitd) + age", fv.datasets.vitamin_d()).summary(rng=1)


def pictures(path):
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.startswith("word/media/"))
        return [matplotlib.image.imread(io.BytesIO(archive.read(name))) for name in names]


def test_every_table_is_a_real_one(report, tmp_path):
    report.save(path := tmp_path / "report.docx")
    document, blocks = docx.Document(path), report.analyses[0].blocks
    tables = [block for block in blocks if block.kind == "table"]
    written = [[tuple(c.text for c in row.cells) for row in own.rows] for own in document.tables]
    assert [rows[1:] for rows in written] == [list(map(tuple, own.rows)) for own in tables]
    assert blocks[0].paragraphs[0] in [own.text.replace("−", "-") for own in document.paragraphs]
    assert len(document.inline_shapes) == sum(block.kind == "figure" for block in blocks)
    assert all(sum(c.width.inches for c in own.columns) < 6.51 for own in document.tables)


@pytest.mark.parametrize(("dpi", "expected"), [(None, 300), (100, 100)])
def test_figures_have_the_resolution_asked_for(report, tmp_path, dpi, expected):
    report.save(path := tmp_path / "report.docx", dpi=dpi)
    inches = docx.Document(path).inline_shapes[0].width.inches
    assert pictures(path)[0].shape[1] / inches == pytest.approx(expected, rel=0.01)


def test_users_text_stays_text(toy, tmp_path):
    data = toy.assign(g=[NASTY, "a\x07b"] * (len(toy) // 2) + ["c"] * (len(toy) % 2))
    fv.fit("y ~ x + g", data).summary(title=NASTY).save(path := tmp_path / "report.docx")
    document = docx.Document(path)
    assert document.paragraphs[0].text == NASTY
    cells = [cell.text for table in document.tables for row in table.rows for cell in row.cells]
    assert "g[T.a\ufffdb]" in cells


def test_a_bad_resolution_is_refused(report, tmp_path):
    with pytest.raises(fv.FormulaValidError, match="dpi"):
        report.save(tmp_path / "report.docx", dpi=0)
    assert not list(tmp_path.iterdir())


def test_a_user_s_own_table_and_figure(report, tmp_path):
    result = fv.fit("log(pth) ~ ps(vitd)", fv.datasets.vitamin_d())
    ax, effects = result.plot(), result.term().effect([10, 30], reference=20)
    joined = fv.report([("Effects", effects), ("Curve", ax)])
    for suffix in ("docx", "html", "md", "tex", "txt", "json"):
        joined.save(tmp_path / f"own.{suffix}")
    assert joined.tables[0]["estimate"].tolist() == effects["estimate"].tolist()
    assert len(docx.Document(tmp_path / "own.docx").tables) == 1
    assert pictures(tmp_path / "own.docx")[0].shape[1] == pytest.approx(
        300 * ax.figure.get_figwidth(), rel=0.05
    )
    with pytest.raises(fv.FormulaValidError, match="DataFrame"):
        fv.report([("Effects", 3)])
