"""Figures of a polynomial."""

import numpy as np
lazy from matplotlib.axes import Axes

from formulavalid.effects.figure import along_x, draw_curve, draw_data, response_label
from formulavalid.families.link import Link
from formulavalid.reporting.canvas import GREY, axis_values, label_axes, legend, style
from formulavalid.terms.poly.fitted import FittedPolynomial


def draw_polynomial(
    ax: Axes, fitted: FittedPolynomial, alpha: float, link: Link | None = None
) -> None:
    draw_curve(ax, fitted.lowered(fitted.tests.drawn(alpha)), alpha, link)


def draw_degrees(ax: Axes, fitted: FittedPolynomial) -> None:
    variable, (low, high) = fitted.term.x, fitted.grid(size=2)
    x = np.linspace(low, high + (high - low) / 4, 200)
    draw_data(ax, fitted, Link())
    bottom, top = ax.get_ylim()
    degrees, lines = fitted.compared_degrees, []
    for i, degree in enumerate(degrees):
        own = fitted.lowered(degree)
        lines += ax.plot(
            axis_values(variable, x), own.estimate(own.contrasts({variable.key: x})), **style(i)
        )
    ax.axvspan(*axis_values(variable, x[[0, -1]].clip(high)), color=GREY, alpha=0.1, lw=0)
    ax.set_ylim(bottom - 0.5 * (top - bottom), top + 0.8 * (top - bottom))
    legend(ax, lines, [f"degree {degree}" for degree in degrees])
    label_axes(ax, variable.name, response_label(fitted))
    along_x(ax, fitted, variable)
