"""A forest plot of odds ratios."""

import numpy as np
import pandas as pd
lazy from matplotlib import ticker
lazy from matplotlib.axes import Axes

from formulavalid.reporting import formats
from formulavalid.reporting.canvas import BLUE, GREY, plain

MOST_ROWS = 25


def with_value(name: object, value: object) -> str:
    """Such as "smoker = yes", or "cut(age) > 60"."""
    sign = "" if str(value)[:2] in ("≤ ", "> ") else "= "
    return str(name) if value is None else f"{name} {sign}{value}"


def draw_forest(ax: Axes, table: pd.DataFrame, alpha: float) -> None:
    """The best-ranked indicators. An arrow marks a limit of 0 or ∞, and a filled dot support."""
    table = table[table["pvalue"].notna()].head(MOST_ROWS)
    values = table[["odds_ratio_lower", "odds_ratio", "odds_ratio_upper"]].to_numpy(float)
    finite = np.append(values[(values > 0) & np.isfinite(values)], 1.0)
    low, high = finite.min() / 2, finite.max() * 2
    for row, (supported, own) in enumerate(zip(table["supported"], values, strict=True)):
        colour, shown = BLUE if supported else GREY, np.clip(own, low, high)
        ax.plot(shown[[0, 2]], [row, row], color=colour)
        if low < shown[1] < high:
            ax.plot(shown[1], row, "o", color=colour, mfc=colour if supported else "white")
        for end, marker in ((0, "<"), (2, ">")):
            if own[end] != shown[end]:
                ax.plot(shown[end], row, marker, color=colour)
    ax.axvline(1, color=GREY, lw=0.8, ls="--")
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    if high / low >= 12:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,)))
    ax.xaxis.set_minor_formatter("{x:g}" if high / low < 12 else "")
    names = [with_value(plain(name, 24), plain(own, 14)) for name, own in table["positive"].items()]
    ax.set_yticks(range(len(table)), names)
    ax.set_ylim(max(len(table), 1) - 0.4, -0.6)
    ax.set_xlabel(f"odds ratio, with exact {formats.percent(1 - alpha)} interval")
