"""Numbers as text. Every report and verdict formats them here."""

import math
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Number

ABSENT = "–"


def _date(value: object, within: float | None = None) -> str:
    """A date, with the time of day only where it matters."""
    stamp = pd.Timestamp(value)
    if stamp == stamp.normalize() or (within is not None and within > 0.5):
        return str(stamp.round("D").date())
    return str(stamp.round("s"))


def number(value: object, digits: int = 4) -> str:
    """A value to about `digits` significant digits; whole parts are never rounded away."""
    if value is None or pd.isna(value):
        return ABSENT
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return _date(value)
    if isinstance(value, np.timedelta64 | pd.Timedelta):
        return str(pd.Timedelta(value).round("s"))
    if isinstance(value, int | np.integer):
        return f"{value:,}" if abs(int(value)) >= 10_000 else str(value)
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{min(digits - 1, 16)}e}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    return f"{value:{',' if abs(value) >= 10_000 else ''}.{decimals}f}"


def _is_finite(value: object) -> TypeGuard[float]:
    return (
        isinstance(value, int | float | np.number)
        and not isinstance(value, bool)
        and math.isfinite(value)
    )


def column(values: Sequence[object], digits: int = 4) -> list[str]:
    """Values with a common number of decimals, where their sizes are close enough for that."""
    floats = [float(v) for v in values if isinstance(v, float | np.floating) and math.isfinite(v)]
    sizes = [abs(v) for v in floats if v]
    whole = [
        float(v) for v in values if isinstance(v, int | np.integer) and not isinstance(v, bool)
    ]
    if (floats or whole) and all(v % 1 == 0 and abs(v) < 1e15 for v in floats):
        spec = "," if max(map(abs, floats + whole)) >= 10_000 else ""
        return [format(int(v), spec) if _is_finite(v) else number(v) for v in values]
    if not sizes or min(sizes) < 1e-4 or max(sizes) > min(1e3 * min(sizes), 1e15):
        return [number(v, digits) for v in values]
    top, bottom = (math.floor(math.log10(size)) for size in (max(sizes), min(sizes)))
    spec = f"{',' if top >= 4 else ''}.{max(digits - 1 - top, digits - 2 - bottom, 0)}f"
    return [format(v + 0.0, spec) if _is_finite(v) else number(v) for v in values]


def position(value: object, span: float) -> str:
    """A place on an axis, to about a thousandth of the axis's `span` (days, for dates)."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return _date(value, span / 20)
    if not isinstance(value, float | np.floating) or not math.isfinite(value) or not value:
        return number(value)
    digits = math.floor(math.log10(abs(float(value)))) - math.floor(math.log10(span / 3)) + 3
    text = number(value, min(max(digits, 2), 17))
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def place(x: Number, at: object, span: float) -> str:
    """A position on x in the caller's terms, as a reader is shown it."""
    shown = x.shown(at)
    # Along a logarithm, equal steps are equal ratios.
    return position(shown, min(span * x.log_unit, 3) * shown if x.log_unit else span)


def is_floor(p: float, n_resamples: int) -> bool:
    """Whether no resample was as extreme as the data."""
    return n_resamples > 0 and p * (n_resamples + 1) < 1.5


def pvalue(p: float, n_resamples: int = 0) -> str:
    """A p-value; at the floor that resampling sets, a bound."""
    if math.isnan(p):
        return ABSENT
    if is_floor(p, n_resamples):
        step = 10.0 ** (math.floor(math.log10(p)) - 1)
        return "≤ " + np.format_float_positional(
            math.ceil(p / step - 1e-9) * step, 2, False, False, "-"
        )
    if p < 1e-300:
        return "< 1e-300"
    if p < 1e-4:
        return f"{p:.1e}"
    return f"{p:.4f}" if p < 0.01 else f"{p:.3f}"


def log_pvalue(log10_p: float) -> str:
    """A p-value from its logarithm, however small."""
    if not log10_p < -300:
        return pvalue(10.0**log10_p)
    return f"{10 ** (log10_p % 1):.1f}e{math.floor(log10_p)}"


def p_equals(p: float, n_resamples: int = 0) -> str:
    """'p = 0.031' or 'p ≤ 0.0001'."""
    text = pvalue(p, n_resamples)
    return f"p {text}" if text[0] in "≤<" else f"p = {text}"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def series(items: Sequence[str]) -> str:
    """'a, b and c'."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def label(value: object) -> str:
    """A level's name, or a position that names a row."""
    if isinstance(value, float):
        return f"{value:.12g}"
    return _date(value) if isinstance(value, np.datetime64 | pd.Timestamp) else str(value)
