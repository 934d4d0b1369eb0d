"""The figure of each level's broken line."""

lazy from matplotlib.axes import Axes

from formulavalid.effects.figure import draw_curve
from formulavalid.families.link import Link
from formulavalid.reporting.canvas import style
from formulavalid.terms.pwl.figures import mark_breaks
from formulavalid.terms.pwl_by.fitted import FittedLines


def draw_lines(ax: Axes, fitted: FittedLines, alpha: float, link: Link | None = None) -> None:
    draw_curve(ax, fitted, alpha, link)
    for code, line in enumerate(fitted.lines):
        if line.term.known or line.supported(alpha):
            mark_breaks(ax, line, alpha, style(code)["color"])
