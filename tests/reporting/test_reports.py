import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.style
import numpy as np
import pandas as pd
import pytest

import formulavalid as fv
from formulavalid.cli.demo import demo_report
from formulavalid.reporting import formats

NASTY = r"<b>$x_1$ 5% | {{ 7*7 }} \bad & #[a](b) ~^ Жук λ 漢"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def demo():
    return demo_report(1)


@pytest.fixture(scope="module")
def nasty():
    """Every kind of report, with markup in its names, labels and title."""
    growth, q = fv.datasets.growth(24), f"`{NASTY}`"
    data = growth.assign(
        g=growth["treatment"].replace({"A": "_" + NASTY}),
        tall=growth["height"] > 140,
        u=np.arange(len(growth)) % 7,
    ).rename(columns={"age": NASTY})
    results = [
        fv.fit(f"log(height) ~ {terms}", data)
        for terms in (
            f"pwl({q}) + g",
            f"poly({q}, 3)",
            f"ps({q}, by=g) + ranef(child)",
            f"ps({q}, u)",
        )
    ]
    results += [
        fv.indicators("tall ~ .", data.assign(**{NASTY: data[NASTY] > 9})),
        fv.fit_groups(f"height ~ pwl({q})", data, "g"),
        fv.compare("height ~ 1", f"height ~ {q}", data),
    ]
    return fv.report(results, title=NASTY, n_resamples=99, rng=0)


def test_the_order_of_a_report(demo):
    text = " ".join(str(demo).split())
    parts = [
        "Contents",
        "Verdict: The relation with vitd is not a straight line",
        "95% interval",
        "Simulated data",
        "Segments",
        "Assumptions",
        "Details of the tests",
        "Methods",
        "Senko OV",
        "rows used",
        "Monte Carlo standard error",
        "Seed: 1",
        "Versions",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert all(method in text for method in ("F-tests", "rlrt", "closest_line", "J scores"))


def test_text_fits_80_columns_and_numbers_are_tidy(demo, nasty):
    for report in (demo, nasty):
        assert max(map(len, report.as_text().splitlines())) <= 80
        assert not re.search(r"\bnan\b|\b0\.0000?\b", report.as_text(), re.IGNORECASE)


@pytest.mark.parametrize(
    ("p", "resamples", "text"),
    [
        (1e-4, 9999, "≤ 0.0001"),
        (1 / 300, 299, "≤ 0.0034"),
        (2e-4, 9999, "0.0002"),
        (0.0, 0, "< 1e-300"),
        (3e-9, 0, "3.0e-09"),
        (0.5, 0, "0.500"),
        (np.nan, 0, "–"),
    ],
)
def test_pvalues(p, resamples, text):
    assert formats.pvalue(p, resamples) == text


def test_html_is_one_offline_file_with_alt_text(demo):
    page = Page(demo.as_html())
    images = [attrs for tag, attrs in page.tags if tag == "img"]
    assert len(images) > 10 and all(
        len(own["alt"]) > 20 and own["src"].startswith("data:") for own in images
    )
    ids = {attrs["id"] for _, attrs in page.tags if "id" in attrs}
    assert {attrs["href"] for _, attrs in page.tags if "href" in attrs} == {
        f"#{name}" for name in ids
    }
    assert "url(" not in page.text and not any(tag in ("script", "link") for tag, _ in page.tags)


def test_a_notebook_keeps_its_own_style(toy):
    result = fv.fit("y ~ pwl(x)", toy)
    for html in (
        result._repr_html_(),
        result.validate()._repr_html_(),
        result.summary()._repr_html_(),
    ):
        css = re.sub(r"@media[^{]*\{", "", re.search(r"<style>(.*)</style>", html, re.DOTALL)[1])
        selectors = [
            each.strip() for group in re.findall(r"([^{}]+)\{", css) for each in group.split(",")
        ]
        assert (
            "<body" not in html
            and selectors
            and all(each.startswith(".fv-report") for each in selectors)
        )


def test_users_text_stays_text(nasty):
    page = Page(nasty.as_html())
    assert NASTY in page.text and "b" not in [tag for tag, _ in page.tags]
    assert json.loads(nasty.as_json())["title"] == NASTY and NASTY in nasty.as_text()
    markdown = nasty.as_markdown()
    assert not re.search(r"<b>|\$|\{\{|(?<!\\)\[a\]", markdown)
    for table in re.findall(r"(?:^\|.*\n)+", markdown, re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1


def test_dollars_in_a_figure_are_not_mathematics(toy):
    ax = fv.fit(r"y ~ ps(`$\bad$`)", toy.rename(columns={"x": r"$\bad$"})).plot()
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"\$\bad\$"


def test_json_is_strict_and_unrounded(demo):
    document = json.loads(demo.as_json(), parse_constant=pytest.fail)
    tables = [
        block for own in document["analyses"] for block in own["blocks"] if block["kind"] == "table"
    ]
    values = {
        (table["caption"], column["key"]): column["values"]
        for table in tables
        for column in table["columns"]
    }
    expected = fv.fit("log(pth) ~ pwl(vitd)", fv.datasets.vitamin_d()).term().breakpoints
    assert values["Breaks, with 95% intervals", "estimate"] == list(expected)
    assert document["analyses"][0]["seed"] == 1 and '"Infinity"' in demo.as_json()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("name", ["demo", "nasty"])
@pytest.mark.slow
def test_latex_compiles(request, tmp_path, name):
    report = request.getfixturevalue(name)
    report.save(tmp_path / "with figures.tex")
    (tmp_path / "alone.tex").write_text(report.as_latex(), encoding="utf-8")
    for stem in ("with figures", "alone"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", f"{stem}.tex"],
            cwd=tmp_path,
            capture_output=True,
            encoding="latin-1",
        )
        assert done.returncode == 0, done.stdout[-1500:]


def test_saved_markdown_has_its_figures(toy, tmp_path):
    fv.fit("y ~ pwl(x)", toy).summary().save(tmp_path / "r.md")
    links = re.findall(r"\]\((\S+\.png)\)", (tmp_path / "r.md").read_text(encoding="utf-8"))
    assert len(links) == 5 and all((tmp_path / link).stat().st_size > 1_000 for link in links)


def test_a_template_folder_overrides_one_block(toy, tmp_path):
    (tmp_path / "report.html.j2").write_text(
        '{% extends "base/report.html.j2" %}{% block verdict %}<aside>{{ item.paragraphs[0] '
        "}}</aside>{% endblock %}"
    )
    report = fv.fit("y ~ pwl(x)", toy).summary(template_dir=tmp_path)
    assert (
        "<aside>The relation with" in report.as_html()
        and "Segments" in report.as_html()
        and "Verdict" in report.as_text()
    )


def test_saving_spares_the_input_and_leaves_no_half_file(toy, tmp_path, monkeypatch):
    toy.to_csv(source := tmp_path / "data.txt")
    (earlier := tmp_path / "r.html").write_text("earlier")
    report = fv.fit("y ~ x", fv.read_table(source)).summary()
    for path, message in (
        (source, "is the input"),
        (tmp_path / "r.pptx", "no report format"),
        (tmp_path / "no" / "r.txt", "does not exist"),
    ):
        with pytest.raises(fv.FormulaValidError, match=message):
            report.save(path)

    def full_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(fv.FormulaValidError, match="No space"):
        report.save(earlier)
    assert earlier.read_text() == "earlier" and sorted(tmp_path.iterdir()) == [source, earlier]


def test_figures_of_many_points_stay_small(rng):
    x = rng.normal(size=300_000)
    assert (
        len(
            fv.fit("y ~ poly(x, 2)", pd.DataFrame({"x": x, "y": x + rng.normal(size=len(x))}))
            .summary()
            .as_html()
        )
        < 1e6
    )


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [1200, 360])
@pytest.mark.slow
def test_the_demo_in_a_browser(demo, tmp_path, width):
    """A frame sets the width, since a headless window cannot be as narrow as a phone."""
    probe = (
        "const page = frames[0].document; document.title = JSON.stringify({spill: "
        "page.documentElement.scrollWidth - frames[0].innerWidth,"
        "drawn: [...page.images].map(i => i.naturalWidth > 0 && i.width > 250), verdicts: "
        "page.querySelectorAll('.fv-verdict').length})"
    )
    demo.save(tmp_path / "demo.html")
    (tmp_path / "frame.html").write_text(
        f'<iframe src="demo.html" width="{width}" onload="{probe}"></iframe>'
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files"
    )
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *flags.split(),
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "frame.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(re.search(r"<title>(.*)</title>", dom)[1])
    assert (
        seen["spill"] <= 0
        and seen["verdicts"] == 6
        and len(seen["drawn"]) > 10
        and all(seen["drawn"])
    )


def test_the_callers_style_does_not_reach_a_report(toy):
    result = fv.fit("y ~ pwl(x)", toy)
    plain = result.summary(rng=1).as_html()
    with matplotlib.style.context(["dark_background", "ggplot", {"lines.linewidth": 9}]):
        assert result.summary(rng=1).as_html() == plain
