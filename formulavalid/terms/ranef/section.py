"""The report of a random term."""

from typing import TYPE_CHECKING

from formulavalid.reporting import formats
from formulavalid.reporting.analysis import Section
from formulavalid.reporting.blocks import Element, Note
from formulavalid.reporting.canvas import GREY, label_axes
from formulavalid.terms.ranef.findings import SubjectFindings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _draw(ax: "Axes", found: SubjectFindings, alpha: float) -> None:
    ax.hist(found.effects["intercept"], bins=30, color=GREY)
    label_axes(ax, f"intercept of each {found.term.group.label}", "count")


def _blocks(found: SubjectFindings, alpha: float) -> list[Element]:
    text = f"{found.term.group.label} has {found.term.count:,} levels."
    if found.term.x and abs(found.correlation) <= 1:
        text += (
            f" Their intercepts (at {found.term.x.label} = 0) and slopes have correlation "
            f"{found.correlation:.2f}."
        )
    return [Note(text)]


def _methods(found: SubjectFindings) -> str:
    term = found.term
    parts = (
        f"a correlated random intercept and slope in {term.x.label}"
        if term.x
        else "a random intercept"
    )
    curve = (
        f", and a penalised curve with {formats.plural(term.margin.k, 'basis function')}"
        if term.margin
        else ""
    )
    return f"Each level of {term.group.label} had {parts}{curve}."


SUBJECT_SECTION = Section(_draw, lambda found, alpha: "", _blocks, _methods)
