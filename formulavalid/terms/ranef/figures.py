"""The figure of a random term."""

from typing import TYPE_CHECKING

from formulavalid.reporting.canvas import GREY, label_axes
from formulavalid.terms.ranef.fitted import FittedSubjects

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_intercepts(ax: "Axes", fitted: FittedSubjects, alpha: float) -> None:
    ax.hist(fitted.effects["intercept"], bins=30, color=GREY)
    label_axes(ax, f"intercept of each {fitted.term.group.label}", "count")
