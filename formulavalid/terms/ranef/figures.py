"""The figure of a random term."""

lazy from matplotlib.axes import Axes

from formulavalid.reporting.canvas import GREY, label_axes
from formulavalid.terms.ranef.fitted import FittedSubjects


def draw_intercepts(ax: Axes, fitted: FittedSubjects, alpha: float) -> None:
    ax.hist(fitted.effects["intercept"], bins=30, color=GREY)
    label_axes(ax, f"intercept of each {fitted.term.group.label}", "count")
