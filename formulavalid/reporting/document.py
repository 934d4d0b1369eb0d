"""A report, in each of its formats."""

import base64
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from pandas.api.types import is_scalar

from formulavalid.errors import FormulaValidError, whole_number
from formulavalid.numerics.progress import waiting
from formulavalid.reporting import escapes, formats, layout
from formulavalid.reporting.blocks import PRESENTED, Element, Figure, Table, each
from formulavalid.reporting.files import check_destination, write_whole
from formulavalid.reporting.json_values import json_block, json_value
from formulavalid.reporting.word import as_word

PathLike = str | os.PathLike[str]
JSON_VERSION = 1
_SCREEN_DPI, _PRINT_DPI, _MOST_DPI = 150, 300, 1_200


@dataclass(frozen=True)
class Analysis:
    """One model's blocks. `record` holds its seed, rows and versions as values, and `source` the
    file that its data came from."""

    title: str
    blocks: list[Element]
    record: dict[str, object] = field(default_factory=dict)
    source: str | None = None

    def to_report(self, title: str | None = None, template_dir: PathLike | None = None) -> Report:
        return Report([self], title, template_dir)

    @property
    def runs(self) -> list[list[Element]]:
        """The blocks one by one, but with neighbouring small figures together."""
        groups = groupby(self.blocks, lambda block: isinstance(block, Figure) and block.small)
        return [
            run for small, own in groups for run in ([list(own)] if small else [[b] for b in own])
        ]


@lru_cache(maxsize=8)
def _environment(template_dir: str | None) -> jinja2.Environment:
    built_in = jinja2.PackageLoader("formulavalid_templates", "")
    own = [jinja2.FileSystemLoader(template_dir)] if template_dir else []
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*own, jinja2.PrefixLoader({"base": built_in}), built_in]),
        autoescape=jinja2.select_autoescape(["html", "html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        wrap=layout.wrap,
        text_table=layout.text_table,
        panels=layout.panels,
        md=escapes.markdown,
        tex=escapes.latex,
    )
    return environment


def _data_uri(figure: Figure, dpi: int = _SCREEN_DPI) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figure.image("svg", dpi)).decode()


class Report:
    """One or more analyses as a document. ``print(report)`` gives the text.

    Attributes
    ----------
    title : str
    """

    def __init__(
        self,
        analyses: list[Analysis],
        title: str | None = None,
        template_dir: PathLike | None = None,
    ) -> None:
        if template_dir is not None and not Path(template_dir).is_dir():
            raise FormulaValidError(f"The template folder {str(template_dir)!r} does not exist.")
        self.analyses, self.template_dir = analyses, template_dir and os.path.abspath(template_dir)
        self.title = str(title) if title else analyses[0].title if len(analyses) == 1 else "Report"

    @waiting("reporting")
    def _render(
        self, suffix: str, image: Callable[[Figure], str | None], fragment: bool = False
    ) -> str:
        try:
            template = _environment(self.template_dir or None).get_template(f"report.{suffix}.j2")
            # In a notebook, several reports share one page, and so need their own anchors.
            anchor = f"fv-{secrets.token_hex(3)}" if fragment else "analysis"
            return template.render(
                title=self.title,
                analyses=self.analyses,
                image=image,
                fragment=fragment,
                anchor=anchor,
            )
        except jinja2.TemplateError as error:
            raise FormulaValidError(f"The template report.{suffix}.j2 failed: {error}") from None

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The tables in order, unrounded. Each frame's `attrs` has its `caption` and `notes`."""
        blocks = (block for analysis in self.analyses for block in analysis.blocks)
        return [block.to_frame() for block in blocks if isinstance(block, Table)]

    def as_text(self) -> str:
        """Plain text within 80 columns, without figures."""
        return self._render("txt", lambda figure: None)

    def as_html(self) -> str:
        """One self-contained page."""
        return self._render("html", _data_uri)

    def as_markdown(self) -> str:
        """Markdown with pipe tables. Figures are described; `save` also writes them."""
        return self._render("md", lambda figure: None)

    def as_latex(self) -> str:
        """A whole LaTeX document. Figures are described; `save` also writes them."""
        return self._render("tex", lambda figure: None)

    def as_json(self) -> str:
        """Strict JSON, with the tables' values unrounded."""
        analyses = [
            {
                "title": own.title,
                **own.record,
                "blocks": [json_block(block) for block in own.blocks],
            }
            for own in self.analyses
        ]
        document = {"format_version": JSON_VERSION, "title": self.title, "analyses": analyses}
        return json.dumps(json_value(document), indent=1, ensure_ascii=False, allow_nan=False)

    @waiting("reporting")
    def save(self, path: PathLike, dpi: int | None = None) -> None:
        """Write the report, in the format that the suffix names.

        Parameters
        ----------
        path : path
            Ending in .html, .docx, .txt, .md, .tex or .json. For .md and .tex, the figures go in a
            folder beside it. The data's own file is never overwritten, and a failure leaves any
            earlier report as it was.
        dpi : int, optional
            The resolution of whatever is not drawn as vectors: 150 for .html, and otherwise 300.
        """
        path = Path(path).expanduser()
        suffix = check_destination(path, [own.source for own in self.analyses if own.source])
        dpi = (_SCREEN_DPI if suffix == "html" else _PRINT_DPI) if dpi is None else dpi
        resolution, files = whole_number("dpi", dpi, 10, _MOST_DPI), dict[Path, bytes]()

        def beside(figure: Figure) -> str:
            kind = "pdf" if suffix == "tex" else "png"
            folder = re.sub(r"[^\w-]", "_", path.stem) + "_figures"
            name = f"{folder}/figure{len(files) + 1}.{kind}"
            files[path.parent / name] = figure.image(kind, resolution)
            return name

        if suffix == "docx":
            parts = [(own.title, own.runs) for own in self.analyses]
            content = as_word(self.title, parts, resolution)
        elif suffix == "json":
            content = self.as_json().encode()
        elif suffix == "txt":
            content = self.as_text().encode()
        elif suffix == "html":
            content = self._render(suffix, partial(_data_uri, dpi=resolution)).encode()
        else:
            content = self._render(suffix, beside).encode()
        write_whole(files | {path: content})

    def __str__(self) -> str:
        return self.as_text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._render("html", _data_uri, fragment=True)


def _own_table(caption: str, frame: pd.DataFrame, look: dict[str, Any]) -> Table:
    """Rows that are merely counted are not numbered. `look` is what `presented` left."""
    headings, hidden = look.get("labels", {}), look.get("hidden", [])
    if all(name in frame for name in (*headings, *hidden)):
        shown = [*headings, *(name for name in frame if name not in (*headings, *hidden))]
    else:
        shown = [*frame]
    labels = {name: headings.get(name, str(name)) for name in shown}
    dates = frame.select_dtypes("datetime") if look.get("span") else ()
    cells = dict.fromkeys(dates, each(lambda own: formats.position(own, look["span"])))
    table = Table.of(caption, frame, labels or None, cells, look.get("notes", ()))
    is_counted = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    return replace(table, columns=table.columns[1:]) if is_counted and len(labels) > 1 else table


def _own_block(caption: str, item: Any) -> Element:
    """A user's table, or a figure as it was drawn."""
    if isinstance(item, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(item)
        if not frame.columns.is_unique:
            raise FormulaValidError(f"The table {caption!r} has two columns of one name.")
        return _own_table(
            caption,
            frame.map(lambda own: own if is_scalar(own) else str(own)),
            item.attrs.get(PRESENTED, {}),
        )
    if not hasattr(getattr(item, "figure", None), "savefig"):
        raise FormulaValidError(f"{caption!r} must go with a DataFrame, or with matplotlib's axes.")
    return Figure(caption, caption, item.figure, tuple(item.figure.get_size_inches()))


def report(
    results: Iterable[object],
    title: str | None = None,
    template_dir: PathLike | None = None,
    **options: Any,
) -> Report:
    """Join several analyses in one document, with a table of contents.

    Parameters
    ----------
    results : list
        Reports, or anything with a ``summary()``: fits, validations, indicators and groups. A
        pair ``(caption, item)`` adds a DataFrame or matplotlib axes of your own, at the end.
    title : str, optional
        The document's title.
    template_dir : path, optional
        A folder of templates that override the built-in ones.
    **options
        `summary`'s, such as `rng` and `alpha`, for the fits that are still to be validated.

    Returns
    -------
    Report
    """
    analyses, added = list[Analysis](), list[Element]()
    for item in (
        [results] if hasattr(results, "summary") or isinstance(results, Report) else results
    ):
        if isinstance(item, tuple) and len(item) == 2:
            added.append(_own_block(str(item[0]), item[1]))
            continue
        if (
            not isinstance(item, Report)
            and type(item).__module__.startswith("formulavalid")
            and hasattr(item, "summary")
        ):
            item = item.summary(**options) if hasattr(item, "validate") else item.summary()
        if not isinstance(item, Report):
            raise FormulaValidError(
                f"A report cannot be made from {type(item).__name__}. Give a table or a figure of "
                "your own as (caption, item)."
            )
        alone = len(item.analyses) == 1
        analyses += [replace(own, title=item.title) if alone else own for own in item.analyses]
    if added:
        analyses.append(Analysis("Tables and figures", added, {"seed": None, "versions": {}}))
    if not analyses:
        raise FormulaValidError("A report needs at least one result.")
    return Report(analyses, title, template_dir)
