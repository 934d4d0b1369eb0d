"""A report as a Word document, with real tables."""

import io
import re
from collections.abc import Sequence
from typing import Any

lazy from docx.enum.style import WD_STYLE_TYPE
lazy from docx.enum.text import WD_ALIGN_PARAGRAPH
lazy from docx.oxml import OxmlElement, parse_xml
lazy from docx.oxml.ns import nsdecls
lazy from docx.shared import Inches, Pt, RGBColor

from formulavalid.errors import FormulaValidError
from formulavalid.reporting.blocks import Element, Figure, Heading, Note, Table, Verdict

# XML has no way to hold these.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A line may break after a hyphen, and leave the number looking positive.
_NEGATIVE = re.compile(r"(?<=[ (])-(?=\d)")
# A bound stays with its sign, and an interval in brackets stays whole.
_WORD = re.compile(r"\(\S+ to \S+\)|(?:[≤<>] )?\S+")
_STYLES = {"text": "Normal", "warning": "Warning", "small": "Small", "code": "Code"}
# In inches: the text's width, and that of a letter in a table and of a cell's margins.
_WIDTH, _LETTER, _MARGINS = 6.5, 0.08, 0.18
# Two pictures of this width fit on a line, with the padding that LibreOffice gives them.
_HALF_WIDTH = 2.95
_PROSE_LETTERS, _CELL_POINTS = 34, 8.5


def _text(text: str) -> str:
    return _UNWRITABLE.sub("\ufffd", text)


def _new_document() -> Any:
    try:
        import docx
    except ImportError:
        raise FormulaValidError(
            ".docx reports need the 'word' extra: install formulavalid[word]."
        ) from None
    document = docx.Document()
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(1)
    styles = document.styles
    styles["Normal"].font.name, styles["Normal"].font.size = "Arial", Pt(10)
    styles["Title"].font.size, styles["Caption"].font.color.rgb = Pt(18), RGBColor(0, 0, 0)
    for name, size in (("Warning", 10), ("Small", 8), ("Code", 9), ("Cell", _CELL_POINTS)):
        style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = styles["Normal"], Pt(size)
    styles["Warning"].font.bold, styles["Code"].font.name = True, "Consolas"
    styles["Cell"].paragraph_format.space_after = Pt(1)
    styles["Small"].paragraph_format.space_before = Pt(3)
    styles["Small"].paragraph_format.space_after = Pt(3)
    styles["Caption"].paragraph_format.space_before = Pt(8)
    styles["Caption"].paragraph_format.space_after = Pt(4)
    return document


def _rule(cell: Any, *sides: str) -> None:
    lines = "".join(f'<w:{side} w:val="single" w:sz="6" w:color="000000"/>' for side in sides)
    cell._tc.get_or_add_tcPr().append(
        parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>")
    )


def _layout(table: Table) -> tuple[list[float], float]:
    """Room for each column's longest word, and then as much as is left for whole cells. If the
    words do not fit, the type shrinks by the factor that is also returned."""
    least, whole = [], []
    for own in table.columns:
        words = [word for text in own.cells for word in _WORD.findall(text)]
        words += [f"{word} " for word in own.label.split()]  # Bold letters are wider.
        least.append(min(max(map(len, words), default=1), _PROSE_LETTERS))
        longest = max(map(len, [f"{own.label} ", *own.cells]))
        whole.append(max(least[-1], min(longest, _PROSE_LETTERS)))
    letters = max(_WIDTH - _MARGINS * len(least), 1) / _LETTER
    shrink = min(letters / sum(least), 1)
    share = min(max(letters - sum(least), 0) / max(sum(whole) - sum(least), 1), 1)
    counts = [a + share * (b - a) for a, b in zip(least, whole, strict=True)]
    return [_MARGINS + _LETTER * shrink * count for count in counts], max(shrink, 0.5)


def _add_table(document: Any, table: Table) -> None:
    """With rules above and below its head and at its foot, as journals set them."""
    document.add_paragraph(_text(table.caption), "Caption").paragraph_format.keep_with_next = True
    inches, shrink = _layout(table)
    widths = [Inches(own) for own in inches]
    rows = [tuple(own.label for own in table.columns), *table.rows]
    grid = document.add_table(len(rows), len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = width
    grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    style = document.styles["Cell"].style_id
    for i, (row, texts) in enumerate(zip(grid.rows, rows, strict=True)):
        row._tr.get_or_add_trPr().insert(0, OxmlElement("w:cantSplit"))
        for cell, text, column, width in zip(row.cells, texts, table.columns, widths, strict=True):
            cell.width, paragraph = width, cell.paragraphs[0]
            paragraph._p.style = style
            run = paragraph.add_run(_text(text))
            run.bold = not i or i - 1 in table.marked
            if shrink < 1:
                run.font.size = Pt(int(2 * _CELL_POINTS * shrink) / 2)
            paragraph.paragraph_format.keep_with_next = len(rows) < 30 and i < len(rows) - 1
            if column.role == "number":
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if i in (0, len(rows) - 1):
                _rule(cell, *["top"] * (not i), "bottom")
    for note in table.notes or [""]:  # Word would join two tables that touch.
        document.add_paragraph(_text(note), "Small")


def _add_figures(document: Any, figures: Sequence[Figure], dpi: int) -> None:
    """One, or two side by side."""
    paragraph, captions = document.add_paragraph(), [own.caption for own in figures]
    paragraph.paragraph_format.keep_with_next = True
    for figure in figures:
        width = min(figure.size[0], _HALF_WIDTH if len(figures) > 1 else _WIDTH)
        image = io.BytesIO(figure.image("png", dpi))
        picture = paragraph.add_run().add_picture(image, Inches(width))
        picture._inline.docPr.set("descr", _text(figure.alt))
    caption = "Left: {}\nRight: {}".format(*captions) if len(figures) > 1 else captions[0]
    document.add_paragraph(_text(caption), "Small")


def _add_run(document: Any, run: list[Element], level: int, dpi: int) -> None:
    block, figures = run[0], [own for own in run if isinstance(own, Figure)]
    if isinstance(block, Verdict):
        document.add_heading("Verdict", level)
        for paragraph in block.paragraphs:
            document.add_paragraph(_text(_NEGATIVE.sub("−", paragraph)))
    elif isinstance(block, Heading):
        document.add_heading(_text(block.text), level)
    elif isinstance(block, Note):
        document.add_paragraph(_text(block.text), _STYLES[block.role])
    elif isinstance(block, Table):
        _add_table(document, block)
    for start in range(0, len(figures), 2):
        _add_figures(document, figures[start : start + 2], dpi)


def as_word(title: str, analyses: Sequence[tuple[str, list[list[Element]]]], dpi: int) -> bytes:
    """Each analysis is given as its title and its runs of blocks."""
    document, is_several = _new_document(), len(analyses) > 1
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _text(title)[:255], "", ""
    document.add_heading(_text(title), 0)
    for number, (name, runs) in enumerate(analyses, 1):
        if is_several:
            document.add_heading(_text(f"{number}. {name}"), 1)
        elif name != title:
            document.add_paragraph(_text(name), "Code")
        for run in runs:
            _add_run(document, run, 1 + is_several, dpi)
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()
