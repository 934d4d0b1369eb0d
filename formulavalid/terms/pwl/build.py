"""From the options of `pwl` and `step` to a term."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulavalid import limits
from formulavalid.data.formula.variables import Number, Positions
from formulavalid.design.context import Context
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, flag, listing, one_of, whole_number
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.sorting import Sorting
from formulavalid.reporting import formats
from formulavalid.terms.pwl.axis import BreakAxis, JumpAxis
from formulavalid.terms.pwl.term import BrokenLine, JumpingLine, LevelLine, LinesBy

_AUTO_BREAKS = 5


def check_positions(label: str, at: Array, x: Array, jump: bool) -> Array:
    """Known breaks in order, if they are distinct and inside the data."""
    whole_number(f"The number of breaks in {label}", len(at), 1, limits.BREAKS)
    breaks = np.unique(at)
    if len(breaks) < len(at):
        raise FormulaValidError(f"{label} names the same break twice.")
    outside = (breaks <= x.min()) | (breaks > x.max() if jump else breaks >= x.max())
    if outside.any():
        raise FormulaValidError(
            f"{label} has a break outside the data: {listing(breaks[outside])} is not between "
            f"{x.min():g} and {x.max():g}."
        )
    return breaks


def _sizes(label: str, min_size: object, rows: int) -> tuple[int, int]:
    """The fewest rows of an outer segment, and of an inner one."""
    if min_size is None:
        min_size = min(max(math.ceil(rows / 20), 3), 30)
    pair = min_size if isinstance(min_size, tuple | list) else (min_size, min_size)
    if len(pair) != 2:
        raise FormulaValidError(f"In {label}, min_size must be a number, or a pair (outer, inner).")
    outer, inner = map(partial(whole_number, f"min_size in {label}", low=1, high=10**9), pair)
    return outer, inner


def _window(label: str, within: object, x: Number) -> tuple[float, float]:
    if within is None:
        return -np.inf, np.inf
    if (
        not isinstance(within, tuple | list | np.ndarray)
        or len(within) != 2
        or any(map(np.ndim, within))
    ):
        raise FormulaValidError(f"In {label}, within must be a pair, (low, high).")
    low, high = (
        open_end if at is None or at == open_end else float(x.from_user(at)[0])
        for at, open_end in zip(within, (-np.inf, np.inf), strict=True)
    )
    if low > high:
        raise FormulaValidError(f"In {label}, within must give the lower limit first.")
    return low, high


@dataclass(frozen=True)
class BreakOptions:
    """As the formula gave them, unchecked."""

    breaks: object
    at: Positions | None
    min_size: object
    max_breaks: object
    within: object
    flat: str | None = None
    grid: str | None = None


def _axis(
    kind: type[BrokenLine],
    label: str,
    x: Number,
    values: Array,
    options: BreakOptions,
    members: Array | None,
) -> BreakAxis:
    outer, inner = _sizes(label, options.min_size, len(values))
    within = _window(label, options.within, x)
    if kind.has_jumps:
        return JumpAxis(Sorting(values), inner, outer, None, within, kind.has_slopes)
    return BreakAxis(Sorting(values), inner, outer, options.grid, within, members=members)


def _through_origin(axis: BreakAxis, label: str, options: BreakOptions) -> BreakAxis:
    if axis.x.min() < 0 or options.flat:
        raise FormulaValidError(
            f"Through the origin, {label} needs x of zero or more, and takes no flat=. Otherwise "
            "keep the intercept."
        )
    return replace(axis, through_origin=True)


def capacity(line: BrokenLine, most: int) -> int:
    """How many breaks the data can hold, up to `most`. One degree of freedom must be left."""
    left, each = len(line.axis.x) - 2 - line.has_slopes, 1 + line.has_slopes + line.has_jumps
    return min(len(line.axis.packed(most)), max(left // each, 0))


def build_line(
    kind: type[BrokenLine],
    context: Context,
    label: str,
    x: str,
    options: BreakOptions,
    members: Array | None = None,
) -> BrokenLine:
    breaks = options.breaks
    automatic = isinstance(breaks, str) and breaks == "auto"
    if options.max_breaks is not None and not automatic:
        raise FormulaValidError(f"In {label}, max_breaks goes with breaks='auto'.")
    if automatic:
        breaks = _AUTO_BREAKS if options.max_breaks is None else options.max_breaks
    count = whole_number(f"The number of breaks in {label}", breaks, 0, limits.BREAKS)
    variable, values = context.number(x)
    values = values if members is None else values[members]
    axis = _axis(kind, label, variable, values, options, members)
    if context.through_origin and not kind.needs_constant:
        axis = _through_origin(axis, label, options)
    line = partial(kind, label, variable, axis, flat=options.flat)
    if options.at is not None:
        known = check_positions(label, variable.from_user(options.at), values, kind.has_jumps)
        if automatic or count not in (1, len(known)):
            raise FormulaValidError(f"In {label}, give either breaks or at, not both.")
        if options.within is not None:
            raise FormulaValidError(f"In {label}, within confines a search, and at needs none.")
        return line(len(known), known=True, breaks=known)
    room = capacity(line(0), count)
    if automatic:
        return line(0, most=room)
    if room < count:
        sizes = " or ".join(map(str, sorted({axis.end_size, axis.min_size})))
        raise FormulaValidError(
            f"{label} asks for {formats.plural(count, 'break')}, but the data can hold at most "
            f"{room}{'' if options.within is None else ' within those limits'}: {variable.label} "
            f"has {len(values):,} rows and {len(axis.distinct):,} distinct values, and each "
            f"segment needs {sizes} rows (min_size)"
            f"{' and two distinct values' if kind.has_slopes else ''}."
        )
    return line(count)


def _lines_by(context: Context, label: str, x: str, options: BreakOptions, by: str) -> LinesBy:
    factor, codes = context.factor(by)
    if not 2 <= len(factor.levels) <= limits.BREAKS:
        raise FormulaValidError(
            f"In {label}, by needs from 2 to {limits.BREAKS} levels (the limit), but "
            f"{factor.label} has {len(factor.levels):,}. For more, use fit_groups."
        )
    lines = []
    for code, level in enumerate(factor.levels):
        line = build_line(
            LevelLine, context, f"{label}[{factor.label}={level}]", x, options, codes == code
        )
        lines.append(replace(line, by=factor, code=code))
    return LinesBy(label, lines[0].x, factor, context.claim_means(factor), tuple(lines))


def build_broken_line(
    context: Context,
    label: str,
    x: str,
    breaks: object = 1,
    at: Positions | None = None,
    flat: object = None,
    min_size: object = None,
    grid: object = None,
    max_breaks: object = None,
    jump: object = False,
    within: object = None,
    by: str | None = None,
) -> Term:
    side = one_of(f"flat in {label}", flat, (None, "left", "right"))
    places = one_of(f"grid in {label}", grid, (None, "midpoints", "observed"))
    jump = flag(f"jump in {label}", jump)
    if jump and (side or by or places == "midpoints"):
        raise FormulaValidError(
            f"In {label}, {'flat' if side else 'by' if by else 'grid'} is for a continuous line, "
            "and so cannot go with jump=True."
        )
    options = BreakOptions(breaks, at, min_size, max_breaks, within, side, places)
    if by is not None:
        return _lines_by(context, label, x, options, by)
    return build_line(JumpingLine if jump else BrokenLine, context, label, x, options)
