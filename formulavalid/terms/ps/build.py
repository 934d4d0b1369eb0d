"""ps(...): reads the options, and picks a curve, a surface or a curve per subject."""

from dataclasses import replace

import pandas as pd

from formulavalid import limits
from formulavalid.design.context import Context
from formulavalid.design.margin import LARGEST_DEFAULT, Margin
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, listing, one_of, whole_number
from formulavalid.terms.ps.shapes import SHAPES
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.ps.surface import Surface
from formulavalid.terms.ranef.term import build_random_effect


def _surface(context: Context, label: str, codes: list[str], options: dict[str, object]) -> Surface:
    pairs = {k: v if isinstance(v, tuple | list) else (v, v) for k, v in options.items()}
    for name, pair in pairs.items():
        if len(pair) != 2:
            raise FormulaValidError(f"{name} in {label} must be one value, or one per direction.")
    variables, values = zip(*map(context.number, codes), strict=True)
    most = min(int((len(values[0]) / 8) ** 0.5), 15)
    margins = tuple(
        Margin.learn(label, x, max(most, 5), **{name: pair[i] for name, pair in pairs.items()})
        for i, x in enumerate(values)
    )
    surface = Surface(label, tuple(replace(x, log_unit=None) for x in variables), margins)
    whole_number(f"The number of basis functions in {label}", surface.size, 1, limits.SURFACE_SIZE)
    return surface


def _subject_curves(
    context: Context, label: str, x: str, subject: str, options: dict[str, object]
) -> Term:
    if options["lam"] is not None or options["order"] != 2 or options["basis"] == "truncated":
        raise FormulaValidError(
            f"In {label}, subjects' curves have an estimated second-order penalty: leave out "
            "lam, order and basis='truncated'."
        )
    k = 8 if options["k"] is None else options["k"]
    options["k"] = whole_number(f"k in {label}", k, 3, limits.SUBJECT_BASIS_SIZE)
    lines = build_random_effect(context, label, subject, slope=x)
    return replace(
        lines, margin=Margin.learn(label, context.number(x)[1], LARGEST_DEFAULT, **options)
    )


def build_spline(
    context: Context,
    label: str,
    x: str,
    z: str | None = None,
    *,
    k: object = None,
    degree: object = 3,
    order: object = 2,
    basis: object = "bspline",
    lam: object = None,
    period: object = None,
    by: str | None = None,
    shared: object = False,
    subject: str | None = None,
    shape: object = None,
) -> Term:
    options = {
        "k": k,
        "degree": degree,
        "order": order,
        "basis": basis,
        "lam": lam,
        "period": period,
    }
    if z is not None and z.isdigit() and k is None:  # ps(x, 20)
        options["k"], z = int(z), None
    if sum(code is not None for code in (z, by, subject)) > 1:
        raise FormulaValidError(f"{label} can take only one of a second variable, by and subject.")
    held = SHAPES.get(one_of(f"shape in {label}", shape, (None, *SHAPES)) or "")
    if held and (z or subject or basis != "bspline" or (degree == 0 and held.order > 1)):
        raise FormulaValidError(f"In {label}, shape needs one variable, B-splines and no subject.")
    if z is not None:
        return _surface(context, label, [x, z], options)
    if subject is not None:
        return _subject_curves(context, label, x, subject, options)
    variable, values = context.number(x)
    margin = Margin.learn(label, values, LARGEST_DEFAULT, **options)
    if by is None:
        return Smooth(label, (variable,), (margin,), shape=held)
    factor, codes = context.factor(by)
    smooth = Smooth(
        label, (variable,), (margin,), factor, bool(shared), context.claim_means(factor), held
    )
    if smooth.levels < 2 or smooth.size > limits.COEFFICIENTS:
        raise FormulaValidError(
            f"In {label}, by needs from 2 to {limits.COEFFICIENTS // margin.k:,} levels (the "
            f"limit), but {factor.label} has {smooth.levels:,}. For many subjects, use subject=."
        )
    distinct = pd.Series(values).groupby(codes).nunique()
    if (poor := distinct.index[distinct < margin.mixed.fixed]).size:
        raise FormulaValidError(
            f"{label} needs {margin.mixed.fixed} distinct values of {variable.label} in each "
            f"level, but {factor.label} = {listing(factor.levels[poor])} has {distinct.min()}. "
            "Merge that level with another, or leave its rows out."
        )
    return smooth
