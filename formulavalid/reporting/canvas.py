"""The look that all figures share, and their export."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy import matplotlib
lazy from matplotlib import pyplot, ticker
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.dates import AutoDateLocator
lazy from matplotlib.figure import Figure
lazy from matplotlib.layout_engine import TightLayoutEngine

from formulavalid.data.formula.variables import Number
from formulavalid.numerics.arrays import Array

type Drawing = Callable[[Axes], None]
type Drawable = Drawing | Figure

# Okabe and Ito's colours, which stay distinct under colour blindness; dashes differ as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#6b7480"
_STYLE: Any = {
    "font.size": 10,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 7),
    "date.converter": "concise",
    "text.usetex": False,
    "svg.hashsalt": "formulavalid",
    "pdf.fonttype": 42,
}
_MOST_MARKERS, _MOST_VECTORS = 20_000, 600
_RUG, _LETTERS_PER_INCH = 400, 14
# The width of a legend's key, and the most lines that a legend has above the axes.
_KEY_LETTERS, _LEGEND_LINES = 6, 2
# The share of the range of x below which three quarters of the rows count as crowded.
_CROWDED = 0.2
_lock = threading.Lock()


def plain(text: object, longest: int = 60) -> str:
    """Text that matplotlib will not read as mathematics. Long labels often differ only at their
    ends, so the middle is what goes."""
    line = " ".join(str(text).split())
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[len(line) - (longest - 1) // 2 :]}"
    return line.replace("$", r"\$")


def style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def axis_values(variable: Number, values: Array | float) -> Array:
    """Dates as dates, and logarithms undone. Durations stay in days."""
    return np.asarray(
        variable.to_user(values) if variable.kind == "date" else variable.shown(values)
    )


def mark_position(ax: Axes, variable: Number, at: float, **look: Any) -> None:
    """A vertical line."""
    ax.axvline(variable.to_user(at) if variable.kind == "date" else variable.shown(at), **look)


def _letters(ax: Axes) -> tuple[int, int]:
    """About how many fit along each axis."""
    per_dot = _LETTERS_PER_INCH / ax.figure.dpi
    return max(int(ax.bbox.width * per_dot), 4), max(int(ax.bbox.height * per_dot), 4)


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(plain(x))
    ax.set_ylabel(textwrap.fill(plain(y, 72), _letters(ax)[1], break_long_words=False))


def _log_ticks(low: float, high: float) -> Any:
    if high <= 4 * low:
        return ticker.MaxNLocator(6)
    return ticker.LogLocator(
        subs=(1,) if high > 400 * low else (1, 2, 5) if high > 12 * low else (1, 2, 3, 5, 7)
    )


def log_scale(ax: Axes, low: float, high: float) -> None:
    """For the y axis, labelled with plain numbers."""
    ax.set_yscale("log")
    ax.set_ylim(low, high)
    ax.yaxis.set_major_locator(_log_ticks(low, high))
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def legend(
    ax: Axes,
    handles: Sequence[Artist],
    labels: Sequence[object],
    title: str | None = None,
) -> None:
    """Outside the axes, where it can cover nothing: above them, or beside if it has many lines."""
    if len(handles) > 12:
        return
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    texts, room = [" " + plain(label, 30) for label in labels], _letters(ax)[0]
    widths = [len(text) + _KEY_LETTERS for text in texts]
    columns = len(texts) if sum(widths) <= room else max(room // max(widths), 1)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
    if len(texts) > _LEGEND_LINES * columns:
        texts = [" " + plain(label, min(room // 2, 30)) for label in labels]
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    place |= {"frameon": False, "fontsize": 9, "title_fontsize": 9, "alignment": "left"}
    ax.legend(handles, texts, title=title and plain(title), columnspacing=1.2, **place)


def rug(ax: Axes, variable: Number, values: Array) -> None:
    """A tick along the foot for each row, or for evenly spaced ranks of many."""
    ranks = np.linspace(0, len(values) - 1, min(len(values), _RUG)).round().astype(int)
    ticks = axis_values(variable, np.unique(np.sort(values)[ranks]))
    ax.vlines(ticks, 0, 0.025, GREY, alpha=0.5, lw=0.6, transform=ax.get_xaxis_transform())


def scale_x(ax: Axes, variable: Number, values: Array) -> None:
    """A log scale for a logarithm, or where most rows would crowd at the left; with zeros, a
    square-root one."""
    low, most, high = variable.shown(np.quantile(values, [0, 0.75, 1]))
    # A narrow range is spread no better by any such scale.
    is_crowded = low >= 0 and high >= 5 * low and most - low <= _CROWDED * (high - low)
    if variable.kind != "number" or not (is_crowded or variable.log_unit):
        return
    if low > 0:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(_log_ticks(low, high))
    else:
        roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
        ax.set_xscale("function", functions=roots)
        ticks = np.array([float(f"{at:.1g}") for at in high * np.linspace(0, 0.95, 6) ** 2])
        # Rounding can bring two together.
        ax.set_xticks(ticks[np.diff(np.sqrt(ticks / high), append=np.inf) > 0.12])
        ax.set_xlim(-high / 2_000, 1.05 * high)
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.6g}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.set_xlabel(f"{ax.get_xlabel()} ({'log' if low > 0 else 'square-root'} scale)")


def scatter(ax: Axes, x: Array, y: Array, colour: str = GREY) -> None:
    """Every point. In a large cloud, points that share a pixel are drawn once."""
    if len(x) > _MOST_MARKERS:
        cells = np.zeros(len(x), np.int64)
        for values in (x.astype(float), y):
            low = values.min()
            cells = cells * 200 + (
                (values - low) * (199.9 / max(values.max() - low, 1e-300))
            ).astype(np.int64)
        last = np.full(200 * 200, -1)
        last[cells] = np.arange(len(x))
        x, y = x[last[last >= 0]], y[last[last >= 0]]
    size = np.interp(np.log10(len(x)), [1, 2, 4], [6, 4, 2])
    opacity = np.interp(np.log10(len(x)), [1, 2, 4], [0.9, 0.55, 0.2])
    ax.plot(
        x,
        y,
        "o",
        ms=size,
        mew=0,
        color=colour,
        alpha=opacity,
        zorder=1,
        rasterized=len(x) > _MOST_VECTORS,
    )


def on_axes(ax: Axes | None, draw: Drawing) -> Axes:
    """Draw on `ax`, or on a new pyplot figure."""
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    draw(ax)
    return ax


def export(draw: Drawable, size: tuple[float, float], kind: str, dpi: int) -> bytes:
    """A drawing as the bytes of an "svg", "png" or "pdf" file, without touching pyplot."""
    buffer = io.BytesIO()
    # The caller's own style must not reach a report. Setting the backend would load pyplot.
    look: Any = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"} | _STYLE
    with _lock, matplotlib.rc_context(look), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw if isinstance(draw, Figure) else Figure(figsize=size)
        if not isinstance(draw, Figure):
            draw(ax := figure.subplots())
            if isinstance(locator := ax.xaxis.get_major_locator(), AutoDateLocator):
                # Labels would otherwise run together in a small figure.
                locator.maxticks = dict.fromkeys(locator.maxticks, int(1.6 * size[0]))
                locator.minticks = 3
            # A figure that keeps a layout engine is drawn twice when it is saved.
            TightLayoutEngine().execute(figure)
        undated = {
            "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
            "pdf": {"CreationDate": None},
        }
        box = "tight" if figure is draw else None  # A user's legend may lie off the figure.
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated.get(kind), bbox_inches=box)
    return buffer.getvalue()
