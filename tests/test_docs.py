"""Every example in the README, the manual and the docstrings runs."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from formulavalid.analyses import model, shapes
from formulavalid.cli.main import main
from formulavalid.screening import j_scores

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OUTSIDE = "ew_male_mortality.csv"
pytestmark = pytest.mark.filterwarnings("ignore::formulavalid.FormulaValidWarning")


def blocks(page):
    return re.findall(
        r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def run(examples, capsys):
    """A `text` block must be what the example before it printed, but for line breaks."""
    names = {}
    for language, code in examples:
        if language == "text":
            assert " ".join(code.split()) in " ".join(capsys.readouterr().out.split())
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                assert (
                    not line.startswith("formulavalid ")
                    or main(shlex.split(line, comments=True)[1:]) == 0
                )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
@pytest.mark.slow
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run([block for block in blocks(page) if OUTSIDE not in block[1]], capsys)


@pytest.mark.slow
def test_the_england_and_wales_example(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = [code for page in PAGES for _, code in blocks(page) if OUTSIDE in code]
    run([("python", example.replace(OUTSIDE, (shared / OUTSIDE).as_posix()))], capsys)
    assert "2050" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", [model, shapes, j_scores])
def test_docstrings(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
