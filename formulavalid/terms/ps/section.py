"""The report of a `ps` curve."""

from functools import partial
from itertools import combinations

import pandas as pd

from formulavalid.effects.figure import draw_curve
from formulavalid.effects.section import ratios, turning_points
from formulavalid.errors import FormulaValidError
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Note, Table
from formulavalid.reporting.references import Method, Reference
from formulavalid.terms.kind import Section
from formulavalid.terms.ps.figures import draw_derivative, draw_difference
from formulavalid.terms.ps.findings import SmoothFindings
from formulavalid.terms.ps.fitted import FittedSmooth, FittedSpline
from formulavalid.terms.ps.smooth import Spline

_MOST_PAIRS = 6


def _caption(fitted: FittedSmooth, alpha: float) -> str:
    each_level = f" for each {fitted.term.by.label}" if fitted.term.by else ""
    return (
        f"The curve in {fitted.term.x.label}{each_level}, with its pointwise "
        f"{formats.percent(1 - alpha)} band."
    )


def basis_note(fitted: FittedSpline[Spline]) -> Note:
    sizes = " × ".join(str(margin.k) for margin in fitted.term.margins)
    return Note(
        f"The basis has {sizes} functions, and the term uses {formats.number(fitted.edf, 3)} "
        "effective degrees of freedom.",
        "small",
    )


def _differences(fitted: FittedSmooth, alpha: float) -> list[Element]:
    rows, figures, x = {}, [], fitted.x.name
    place = fitted.places()
    level = formats.percent(1 - alpha)
    by = fitted.term.by.label if fitted.term.by else ""
    pairs = list(combinations(fitted.levels, 2))
    for a, b in pairs[:_MOST_PAIRS]:
        try:
            ranges = SmoothFindings(fitted).differing_ranges(a, b, alpha)
        except FormulaValidError:
            rows[f"{a} − {b}"] = "no shared range"
            continue
        parts = [
            f"{place(start)} to {place(end)} ({higher} higher)"
            for start, end, higher in ranges.itertuples(index=False)
        ]
        rows[f"{a} − {b}"] = "; ".join(parts) or "nowhere shown"
        caption = (
            f"{by} {a} minus {b}, with pointwise (dark) and simultaneous (light) {level} bands."
        )
        draw = partial(draw_difference, fitted=fitted, a=a, b=b, alpha=alpha)
        figures.append(
            Figure(caption, f"The difference between levels {a} and {b} against {x}.", draw, HALF)
        )
    notes = [f"Where the simultaneous {level} band excludes zero. Each pair is judged on its own."]
    notes += (
        [f"The first {_MOST_PAIRS} of {len(pairs)} pairs are shown."]
        if len(pairs) > _MOST_PAIRS
        else []
    )
    frame = pd.DataFrame({"ranges": rows}).rename_axis("pair")
    return [Table.of("Where the curves differ", frame, {"ranges": x}, notes=notes), *figures]


def _peaks(fitted: FittedSmooth, alpha: float) -> list[Element]:
    """For growth curves: a peak in the slope that nearly every plausible curve has."""
    peaks = SmoothFindings(fitted).peak(alpha=alpha)
    is_growing = (fitted.estimate(fitted.rows(fitted.level_points(0), 1)[0]) > 0).mean() > 0.75
    if not (is_growing and (peaks["share_with_peak"] >= 0.8).any()):
        return []
    places = fitted.place_cells()
    labels = {
        "estimate": fitted.x.name,
        "lower": "lower",
        "upper": "upper",
        "slope": "slope there",
    }
    peaks = peaks if fitted.term.by else peaks.set_axis(["all"])
    caption = f"Highest local peak of the slope, with {formats.percent(1 - alpha)} intervals"
    return [
        Table.of(
            caption,
            peaks,
            labels,
            dict.fromkeys(("estimate", "lower", "upper"), places),
            ["Each interval is for that peak. To search another range, use peak(start, end)."],
        )
    ]


def _blocks(fitted: FittedSmooth, alpha: float) -> list[Element]:
    blocks: list[Element] = [basis_note(fitted)]
    if fitted.fit.is_exact or fitted.term.margin.degree == 0:
        return blocks
    blocks += turning_points(fitted, alpha) + ratios(fitted, alpha)
    blocks += _peaks(fitted, alpha) if fitted.fit.solution.design.subject else []
    blocks += _differences(fitted, alpha) if fitted.term.by else []
    caption = (
        f"The slope per {fitted.term.x.unit}, with its pointwise {formats.percent(1 - alpha)} band."
    )
    alt = f"The derivative of the curve against {fitted.term.x.label}."
    return [
        *blocks,
        Figure(caption, alt, partial(draw_derivative, fitted=fitted, alpha=alpha), HALF),
    ]


def _methods(fitted: FittedSmooth) -> Method:
    term, margin = fitted.term, fitted.term.margin
    each_level = f" for each level of {term.by.label}" if term.by else ""
    basis = {"bspline": "B-spline"}.get(margin.basis, margin.basis)
    smoothing = "estimated" if margin.lam is None else f"fixed at {margin.lam:g}"
    held = f" At that value, the curve was then held {term.shape.name}." if term.shape else ""
    return Method(
        f"The effect of {term.x.label} was a P-spline (Eilers and Marx 1996){each_level}, with "
        f"{margin.k} {basis} functions of degree {margin.degree} and a penalty of order "
        f"{margin.order}, written as a mixed model (Durbán 2010) with the smoothing parameter "
        f"{smoothing}.{held}",
        (Reference.EILERS, Reference.DURBAN),
    )


SMOOTH_SECTION = Section(draw_curve, _caption, _blocks, _methods)
