"""Figures of a surface. The first variable is age-like, and the second time-like."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from scipy.spatial import KDTree

from formulavalid.data.formula.variables import Points
from formulavalid.effects.figure import WIDE, band, fit_to_means, is_sparse, response_label
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import (
    BLUE,
    GREY,
    axis_values,
    label_axes,
    legend,
    mark_position,
    plain,
    scatter,
    style,
)
from formulavalid.terms.ps.fitted import FittedSurface

_CELLS = 120


def _heat_map(
    ax: Axes, fitted: FittedSurface, x: Array, z: Array, values: Array, label: str, centred: bool
) -> None:
    look: dict[str, Any] = {"cmap": "viridis"}
    if not centred and np.nanmax(values) > WIDE * np.nanmin(values) > 0:
        look["norm"] = "log"
    if centred:
        reach = float(np.nanquantile(np.abs(values), 0.99)) or 1.0
        look = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    first, second = fitted.term.variables
    mesh = ax.pcolormesh(
        axis_values(second, z),
        axis_values(first, x),
        values,
        shading="nearest",
        rasterized=True,
        **look,
    )
    ax.figure.colorbar(mesh, ax=ax, label=plain(label, 40))
    label_axes(ax, second.label, first.label)


def _is_near_data(fitted: FittedSurface, points: Points) -> Array:
    """Within a tenth of the square's side of some row, or half a step of a coarse lattice."""
    rows, places = [], []
    for x in fitted.term.variables:
        values = fitted.fit.problem.points[x.key]
        reach = max(np.ptp(values) / 10, 0.75 * float(np.median(np.diff(np.unique(values)))))
        rows.append(np.round(values / reach, 1))
        places.append(points[x.key] / reach)
    tree = KDTree(np.unique(np.column_stack(rows), axis=0))
    return np.asarray(tree.query(np.column_stack(places))[0] <= 1)


def _on_grid(fitted: FittedSurface, derivative: int) -> tuple[Array, Array, Array]:
    x, z = (fitted.grid(axis=i, size=80) for i in range(2))
    points = fitted.points(size=80)
    values = np.where(_is_near_data(fitted, points), fitted.values(points, derivative), np.nan)
    return x, z, values.reshape(len(x), len(z))


def draw_surface(ax: Axes, fitted: FittedSurface, alpha: float) -> None:
    (x, z, predictor), link = _on_grid(fitted, 0), fitted.fit.problem.family.link
    _heat_map(ax, fitted, x, z, link.mean(predictor), response_label(fitted, link), centred=False)


def draw_improvement(ax: Axes, fitted: FittedSurface) -> None:
    x, z, slopes = _on_grid(fitted, 1)
    label = f"fall per {fitted.term.variables[1].label}, %"
    _heat_map(ax, fitted, x, z, fitted.percent_fall(slopes), label, centred=True)


def _cells(values: Array) -> tuple[Array, Array]:
    """Each row's cell and the cells' centres: the distinct values, if there are few."""
    centres = np.unique(values)
    centres = centres if len(centres) <= _CELLS else np.linspace(centres[0], centres[-1], 30)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, values), centres


def draw_surface_residuals(ax: Axes, fitted: FittedSurface) -> None:
    (rows, x), (columns, z) = (
        _cells(fitted.fit.problem.points[v.key]) for v in fitted.term.variables
    )
    cells = rows * len(z) + columns
    sums, counts = (np.bincount(cells, own, len(x) * len(z)) for own in (fitted.fit.pearson, None))
    values = sums / np.sqrt(np.where(counts > 0, counts, np.nan))
    label = "residual" if fitted.fit.problem.family.is_normal else "Pearson residual"
    _heat_map(ax, fitted, x, z, values.reshape(len(x), len(z)), label, centred=True)


def _slice(fitted: FittedSurface, at: float, z: Array) -> tuple[Array, Array | None]:
    first, second = fitted.term.variables
    return fitted.rows({first.key: np.full(len(z), at), second.key: z}, 0)


def _slice_data(ax: Axes, fitted: FittedSurface, at: float, colour: str) -> None:
    (first, second), points = fitted.term.variables, fitted.fit.problem.points
    rows = points[first.key] == at
    if rows.sum() > 2 and not is_sparse(fitted.fit):
        resid, link = fitted.fit.solution.resid[rows], fitted.fit.problem.family.link
        predictor = fitted.adjusted_response()[rows] - resid
        y = link.mean(predictor) + link.slope(predictor) * resid
        scatter(ax, axis_values(second, points[second.key][rows]), y, colour)


def slice_positions(fitted: FittedSurface) -> Array:
    x = fitted.fit.problem.points[fitted.term.variables[0].key]
    return np.unique(np.quantile(x, [0.15, 0.4, 0.65, 0.9], method="nearest"))


def _position(fitted: FittedSurface, at: float) -> str:
    return formats.position(
        fitted.term.variables[0].to_user(at), float(np.ptp(fitted.grid(size=2)))
    )


def draw_slices(ax: Axes, fitted: FittedSurface, alpha: float) -> None:
    (first, second), z, lines = fitted.term.variables, fitted.grid(axis=1, size=80), []
    link = fitted.fit.problem.family.link
    for i, at in enumerate(positions := slice_positions(fitted)):
        _slice_data(ax, fitted, at, style(i)["color"])
        frame = link.bands(fitted.bands(_slice(fitted, at, z)[0], alpha, joint=False))
        frame[~_is_near_data(fitted, {first.key: np.full(len(z), at), second.key: z})] = np.nan
        lines.append(band(ax, axis_values(second, z), frame, i))
    ax.margins(x=0.02)
    legend(
        ax,
        lines[::-1],
        [_position(fitted, at) for at in positions[::-1]],
        first.label,
    )
    fit_to_means(ax, fitted, link, second)


def draw_fan(ax: Axes, fitted: FittedSurface) -> None:
    (first, second), (low, high) = fitted.term.variables, fitted.grid(axis=1, size=2)
    at, z = slice_positions(fitted)[-2:][0], np.linspace(low, high + (high - low) / 2, 120)
    (rows, future), link = _slice(fitted, at, z), fitted.fit.problem.family.link
    _slice_data(ax, fitted, at, GREY)
    x, fans = axis_values(second, z), []
    for alpha, opacity in ((0.05, 0.15), (0.2, 0.25), (0.5, 0.4)):
        frame = link.bands(fitted.bands(rows, alpha, future, joint=False))
        fans.append(
            ax.fill_between(x, frame["lower"], frame["upper"], color=BLUE, alpha=opacity, lw=0)
        )
    ax.plot(x, frame["estimate"], color=BLUE)
    mark_position(ax, second, high, color=GREY, lw=0.8, ls="--")
    legend(ax, fans, ["95%", "80%", "50%"], f"{first.label} {_position(fitted, at)}")
    fit_to_means(ax, fitted, link, second)
