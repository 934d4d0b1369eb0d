"""Figures of a surface. The first variable is age-like, and the second time-like."""

from typing import TYPE_CHECKING, Any

import numpy as np

from formulavalid.effects.figure import band, response_label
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

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 120


def _heat_map(
    ax: "Axes", fitted: FittedSurface, x: Array, z: Array, values: Array, label: str, centred: bool
) -> None:
    look: dict[str, Any] = {"cmap": "viridis"}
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


def _on_grid(fitted: FittedSurface, derivative: int) -> tuple[Array, Array, Array]:
    x, z = (fitted.grid(axis=i, size=80) for i in range(2))
    return x, z, fitted.values(fitted.points(size=80), derivative).reshape(len(x), len(z))


def draw_surface(ax: "Axes", fitted: FittedSurface, alpha: float) -> None:
    _heat_map(ax, fitted, *_on_grid(fitted, 0), response_label(fitted), centred=False)


def draw_improvement(ax: "Axes", fitted: FittedSurface) -> None:
    x, z, slopes = _on_grid(fitted, 1)
    label = f"fall per {fitted.term.variables[1].label}, %"
    _heat_map(ax, fitted, x, z, fitted.percent_fall(slopes), label, centred=True)


def _cells(values: Array) -> tuple[Array, Array]:
    """Each row's cell and the cells' centres: the distinct values, if there are few."""
    centres = np.unique(values)
    centres = centres if len(centres) <= _CELLS else np.linspace(centres[0], centres[-1], 30)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, values), centres


def draw_surface_residuals(ax: "Axes", fitted: FittedSurface) -> None:
    (rows, x), (columns, z) = (
        _cells(fitted.fit.problem.points[v.key]) for v in fitted.term.variables
    )
    cells = rows * len(z) + columns
    sums, counts = (np.bincount(cells, own, len(x) * len(z)) for own in (fitted.fit.pearson, None))
    values = sums / np.sqrt(np.where(counts > 0, counts, np.nan))
    _heat_map(ax, fitted, x, z, values.reshape(len(x), len(z)), "Pearson residual", centred=True)


def _slice(fitted: FittedSurface, at: float, z: Array) -> tuple[Array, Array | None]:
    first, second = fitted.term.variables
    return fitted.rows({first.key: np.full(len(z), at), second.key: z}, 0)


def _slice_data(ax: "Axes", fitted: FittedSurface, at: float, colour: str) -> None:
    (first, second), points = fitted.term.variables, fitted.fit.problem.points
    rows = points[first.key] == at
    if rows.sum() > 2:
        scatter(
            ax,
            axis_values(second, points[second.key][rows]),
            fitted.adjusted_response()[rows],
            colour,
        )


def slice_positions(fitted: FittedSurface) -> Array:
    x = fitted.fit.problem.points[fitted.term.variables[0].key]
    return np.unique(np.quantile(x, [0.15, 0.4, 0.65, 0.9], method="nearest"))


def _position(fitted: FittedSurface, at: float) -> str:
    return formats.position(
        fitted.term.variables[0].to_user(at), float(np.ptp(fitted.grid(size=2)))
    )


def draw_slices(ax: "Axes", fitted: FittedSurface, alpha: float) -> None:
    (first, second), z, lines = fitted.term.variables, fitted.grid(axis=1, size=80), []
    for i, at in enumerate(positions := slice_positions(fitted)):
        _slice_data(ax, fitted, at, style(i)["color"])
        lines.append(
            band(
                ax,
                axis_values(second, z),
                fitted.bands(_slice(fitted, at, z)[0], alpha, joint=False),
                i,
            )
        )
    ax.margins(x=0.02)
    legend(
        ax,
        lines[::-1],
        [_position(fitted, at) for at in positions[::-1]],
        first.label,
        outside=True,
    )
    label_axes(ax, second.label, response_label(fitted))


def draw_fan(ax: "Axes", fitted: FittedSurface) -> None:
    (first, second), (low, high) = fitted.term.variables, fitted.grid(axis=1, size=2)
    at, z = slice_positions(fitted)[-2:][0], np.linspace(low, high + (high - low) / 2, 120)
    rows, future = _slice(fitted, at, z)
    _slice_data(ax, fitted, at, GREY)
    x, fans = axis_values(second, z), []
    for alpha, opacity in ((0.05, 0.15), (0.2, 0.25), (0.5, 0.4)):
        frame = fitted.bands(rows, alpha, future, joint=False)
        fans.append(
            ax.fill_between(x, frame["lower"], frame["upper"], color=BLUE, alpha=opacity, lw=0)
        )
    ax.plot(x, frame["estimate"], color=BLUE)
    mark_position(ax, second, high, color=GREY, lw=0.8, ls="--")
    legend(ax, fans, ["95%", "80%", "50%"], f"{first.label} {_position(fitted, at)}")
    label_axes(ax, second.label, response_label(fitted))
