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
    plain,
    scatter,
    style,
)
from formulavalid.terms.ps.surface_findings import SurfaceFindings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 120


def _heat_map(
    ax: "Axes", found: SurfaceFindings, x: Array, z: Array, values: Array, label: str, centred: bool
) -> None:
    look: dict[str, Any] = {"cmap": "viridis"}
    if centred:
        reach = float(np.nanquantile(np.abs(values), 0.99)) or 1.0
        look = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    first, second = found.term.variables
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


def _on_grid(found: SurfaceFindings, derivative: int) -> tuple[Array, Array, Array]:
    x, z = (found.grid(axis=i, size=80) for i in range(2))
    return x, z, found.values(found.points(size=80), derivative).reshape(len(x), len(z))


def draw_surface(ax: "Axes", found: SurfaceFindings, alpha: float) -> None:
    _heat_map(ax, found, *_on_grid(found, 0), response_label(found), centred=False)


def draw_improvement(ax: "Axes", found: SurfaceFindings) -> None:
    x, z, slopes = _on_grid(found, 1)
    label = f"fall per {found.term.variables[1].label}, %"
    _heat_map(ax, found, x, z, found.percent_fall(slopes), label, centred=True)


def _cells(values: Array) -> tuple[Array, Array]:
    """Each row's cell and the cells' centres: the distinct values, if there are few."""
    centres = np.unique(values)
    centres = centres if len(centres) <= _CELLS else np.linspace(centres[0], centres[-1], 30)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, values), centres


def draw_surface_residuals(ax: "Axes", found: SurfaceFindings) -> None:
    (rows, x), (columns, z) = (
        _cells(found.fit.problem.points[v.key]) for v in found.term.variables
    )
    cells = rows * len(z) + columns
    sums, counts = (np.bincount(cells, own, len(x) * len(z)) for own in (found.fit.pearson, None))
    values = sums / np.sqrt(np.where(counts > 0, counts, np.nan))
    _heat_map(ax, found, x, z, values.reshape(len(x), len(z)), "Pearson residual", centred=True)


def _slice(found: SurfaceFindings, at: float, z: Array) -> tuple[Array, Array | None]:
    first, second = found.term.variables
    return found.rows({first.key: np.full(len(z), at), second.key: z}, 0)


def _slice_data(ax: "Axes", found: SurfaceFindings, at: float, colour: str) -> None:
    (first, second), points = found.term.variables, found.fit.problem.points
    rows = points[first.key] == at
    if rows.sum() > 2:
        scatter(
            ax,
            axis_values(second, points[second.key][rows]),
            found.adjusted_response()[rows],
            colour,
        )


def slice_positions(found: SurfaceFindings) -> Array:
    x = found.fit.problem.points[found.term.variables[0].key]
    return np.unique(np.quantile(x, [0.15, 0.4, 0.65, 0.9], method="nearest"))


def _position(found: SurfaceFindings, at: float) -> str:
    return formats.position(found.term.variables[0].to_user(at), float(np.ptp(found.grid(size=2))))


def draw_slices(ax: "Axes", found: SurfaceFindings, alpha: float) -> None:
    (first, second), z, lines = found.term.variables, found.grid(axis=1, size=80), []
    for i, at in enumerate(positions := slice_positions(found)):
        _slice_data(ax, found, at, style(i)["color"])
        lines.append(
            band(
                ax,
                axis_values(second, z),
                found.bands(_slice(found, at, z)[0], alpha, joint=False),
                i,
            )
        )
    ax.margins(x=0.02)
    legend(
        ax, lines[::-1], [_position(found, at) for at in positions[::-1]], first.label, outside=True
    )
    label_axes(ax, second.label, response_label(found))


def draw_fan(ax: "Axes", found: SurfaceFindings) -> None:
    (first, second), (low, high) = found.term.variables, found.grid(axis=1, size=2)
    at, z = slice_positions(found)[-2:][0], np.linspace(low, high + (high - low) / 2, 120)
    rows, future = _slice(found, at, z)
    _slice_data(ax, found, at, GREY)
    x, fans = axis_values(second, z), []
    for alpha, opacity in ((0.05, 0.15), (0.2, 0.25), (0.5, 0.4)):
        frame = found.bands(rows, alpha, future, joint=False)
        fans.append(
            ax.fill_between(x, frame["lower"], frame["upper"], color=BLUE, alpha=opacity, lw=0)
        )
    ax.plot(x, frame["estimate"], color=BLUE)
    ax.axvline(axis_values(second, high), color=GREY, lw=0.8, ls="--")
    legend(ax, fans, ["95%", "80%", "50%"], f"{first.label} {_position(found, at)}")
    label_axes(ax, second.label, response_label(found))
