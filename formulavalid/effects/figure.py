"""A term's curve over the data, and other curves with bands."""

from collections.abc import Callable

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D

from formulavalid.data.formula.variables import Number, Points
from formulavalid.design.term import Term
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.effects.landmarks import without_tails
from formulavalid.families.link import Link
from formulavalid.families.response import event_name
from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.reporting.canvas import (
    GREY,
    axis_values,
    label_axes,
    legend,
    log_scale,
    rug,
    scale_x,
    scatter,
    style,
)

_BINS, _MOST_SUBJECTS, _MOST_COLOURS = 30, 300, 12
# The ratio of the largest mean to the smallest from which an axis is logarithmic.
WIDE = 20
AVERAGE_ROW = "Hazard ratios are against the average row."


def band(ax: Axes, x: Array, frame: pd.DataFrame, index: int = 0, prefix: str = "") -> Line2D:
    """A curve with its band; returns the line."""
    look = style(index)
    ax.fill_between(
        x,
        frame[f"{prefix}lower"],
        frame[f"{prefix}upper"],
        color=look["color"],
        alpha=0.2,
        lw=0,
        zorder=2,
    )
    return ax.plot(x, frame["estimate"], lw=1.8, zorder=3, **look)[0]


def response_label(fitted: FittedTerm[Term], link: Link | None = None) -> str:
    """On the predictor's scale, unless the `link` is the family's own."""
    model, family = fitted.model, fitted.fit.problem.family
    name = model.response.label
    if "exposure" in model.data.options:
        name = f"{name} / {model.data.column_name('exposure') or 'exposure'}"
    if link is family.link and family.mean_range[1] == 1:
        return f"probability of {event_name(model.data, model.response)}"
    return family.mean_label(name) if link is family.link else family.predictor_label(name)


def is_sparse(fit: Fit) -> bool:
    """Small counts say little one by one, so figures average them in bins."""
    return fit.problem.family.is_sparse(fit.solution.weights)


def draw_data(
    ax: Axes,
    fitted: FittedTerm[Term],
    link: Link,
    rows: Array | slice = slice(None),
    colour: str = GREY,
) -> None:
    """The adjusted response on the scale that `link` leads to, as points or a line per subject."""
    variable, solution = fitted.term.axes[0], fitted.fit.solution
    x, resid = fitted.fit.problem.points[variable.key][rows], solution.resid[rows]
    predictor, subject = fitted.adjusted_response()[rows] - resid, solution.design.subject
    if is_binned := is_sparse(fitted.fit):
        edges = np.quantile(x, np.linspace(0, 1, min(_BINS, len(x) // 8 + 2))[1:-1])
        bins = np.searchsorted(edges, x)
        # Ties can leave a bin with a few rows, which then join the one before.
        is_full = np.bincount(bins) >= len(x) / (3 * len(edges) + 3)
        bins = np.maximum(np.cumsum(is_full) - 1, 0)[bins]
        # Only the residuals are weighted, or subjects with even odds would count the most.
        x, predictor = (np.bincount(bins, own) / np.bincount(bins) for own in (x, predictor))
        resid = np.bincount(bins, solution.weights[rows] * resid) / np.bincount(
            bins, solution.weights[rows]
        )
    y = link.mean(predictor) + link.slope(predictor) * resid
    if link is fitted.fit.problem.family.link:
        y = np.clip(y, *fitted.fit.problem.family.mean_range)
    if is_binned or subject is None or subject.levels > _MOST_SUBJECTS:
        scatter(ax, axis_values(variable, x), y, colour)
        return
    codes = subject.codes[rows]
    order = np.lexsort((x, codes))
    ends = np.flatnonzero(np.diff(codes[order])) + 1
    x, y = np.insert(x[order], ends, x[order][ends]), np.insert(y[order], ends, np.nan)
    ax.plot(axis_values(variable, x), y, lw=0.5, color=colour, alpha=0.3, zorder=1, rasterized=True)


def drawn_range(fitted: FittedCurve[Term], code: int) -> Array:
    """A few small counts say next to nothing, yet their curve would set the scale of both axes. So
    a long tail of them is left out, unless it holds a corner."""
    ends = fitted.grid(None, fitted.level_rows(code), size=2)
    if not is_sparse(fitted.fit):
        return ends
    inner, corners = without_tails(fitted, code), fitted.corners(code)
    return np.where([np.any(corners <= inner[0]), np.any(corners >= inner[1])], ends, inner)


def is_drawn(fitted: FittedCurve[Term]) -> Array:
    """For each row, whether figures of the curve reach it."""
    x, ends = (
        fitted.fit.problem.points[fitted.x.key],
        [drawn_range(fitted, j) for j in fitted.codes],
    )
    return np.asarray((np.min(ends) <= x) & (x <= np.max(ends)))


def draw_levels(
    ax: Axes, fitted: FittedCurve[Term], make: Callable[[Points], pd.DataFrame]
) -> None:
    """A band for each level, from the frame that `make` gives at its points."""
    lines = []
    for code in fitted.codes:
        x = np.unique(fitted.nodes(code).clip(*drawn_range(fitted, code)))
        lines.append(band(ax, axis_values(fitted.x, x), make(fitted.points_at(x, code)), code))
    if fitted.by is not None:
        legend(ax, lines, fitted.levels, fitted.by.label)


def along_x(ax: Axes, fitted: FittedTerm[Term], x: Number) -> None:
    """Show where the rows lie, on a scale that spreads them. A time keeps its own, and so does a
    figure that shows the origin."""
    values = fitted.fit.problem.points[x.key]
    if isinstance(fitted, FittedCurve) and x is fitted.x:
        values = values[is_drawn(fitted)]
    rug(ax, x, values)
    if x.log_unit or not (fitted.is_time(x) or fitted.fit.problem.ordinary.constant is None):
        scale_x(ax, x, values)


def fit_to_means(ax: Axes, fitted: FittedTerm[Term], link: Link, x: Number | None = None) -> None:
    """Label the axes. Hazard ratios get a log scale, as do means that span orders of magnitude. A
    band that soars where there are no data is cut off."""
    x = x or fitted.term.axes[0]
    adjusted = ", adjusted" * bool(fitted.model.adjusted_for(fitted.term))
    label_axes(ax, x.name, response_label(fitted, link) + adjusted)
    along_x(ax, fitted, x)
    if link.is_identity:
        return
    drawn = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    low, high = np.nanmin(drawn), np.nanmax(drawn)
    bottom, top = ax.get_ylim()
    if link.is_log and low > 0 and (high > WIDE * low or fitted.fit.baseline):
        log_scale(ax, max(bottom, low / 2), min(top, high * 2))
    else:
        ax.set_ylim(max(bottom, -0.05 * high), min(top, 2 * high))


def draw_curve(ax: Axes, fitted: FittedCurve[Term], alpha: float, link: Link | None = None) -> None:
    """By default, on the response's scale."""
    link = link or fitted.fit.problem.family.link
    if 0 < len(fitted.levels) <= _MOST_COLOURS:
        for code in fitted.codes:
            draw_data(ax, fitted, link, fitted.level_rows(code), style(code)["color"])
    else:
        draw_data(ax, fitted, link)
    draw_levels(ax, fitted, lambda points: link.bands(fitted.band(points, alpha)))
    if fitted.fit.problem.ordinary.constant is None:  # The origin is part of the claim.
        ax.plot(axis_values(fitted.x, 0.0), link.mean(np.zeros(1)), "+", color=GREY)
    fit_to_means(ax, fitted, link)


def draw_effect(ax: Axes, fitted: FittedCurve[Term], reference: float, alpha: float) -> None:
    ratio, x = fitted.fit.problem.family.ratio, fitted.x
    draw_levels(ax, fitted, lambda points: fitted.effect(points, reference, alpha))
    if ratio:
        drawn = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
        bottom, top = ax.dataLim.intervaly
        log_scale(ax, max(bottom, drawn.min() / 5) / 1.1, min(top, drawn.max() * 5) * 1.1)
    ax.axhline(1 if ratio else 0, color=GREY, lw=0.8)
    ax.plot(axis_values(x, reference), 1 if ratio else 0, "o", color=GREY, ms=4, zorder=4)
    name = ratio or f"change in {response_label(fitted)}"
    label_axes(ax, x.name, f"{name} against {fitted.places()(x.to_user(reference))}")
    along_x(ax, fitted, x)
