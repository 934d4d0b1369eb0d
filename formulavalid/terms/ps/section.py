"""The report of a `ps` curve."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from formulavalid.effects.figure import draw_derivative, draw_difference, draw_smooth
from formulavalid.errors import FormulaValidError
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import Section
from formulavalid.reporting.blocks import HALF, Element, Figure, Note, Table, each
from formulavalid.terms.ps.basis_size import shortfalls
from formulavalid.terms.ps.findings import SmoothFindings, SplineFindings

_MOST_PAIRS = 6


def _caption(found: SmoothFindings, alpha: float) -> str:
    each_level = f" for each {found.term.by.label}" if found.term.by else ""
    return (
        f"The curve in {found.term.x.label}{each_level}, with its pointwise "
        f"{formats.percent(1 - alpha)} band."
    )


def basis_note(found: SplineFindings) -> Note:
    sizes = " × ".join(str(margin.k) for margin in found.term.margins)
    text = (
        f"The basis has {sizes} functions, and the term uses {formats.number(found.edf, 3)} "
        "effective degrees of freedom."
    )
    if coarse := [found.term.axes[i].label for i in shortfalls(found.fit, found.term)]:
        text += (
            f" The residuals still follow {formats.series(coarse)} in finer detail than that. A "
            "larger k, a transformed variable or a narrower range may fit better."
        )
    return Note(text)


def _differences(found: SmoothFindings, alpha: float) -> list[Element]:
    rows, figures, x = {}, [], found.term.x.label
    place = partial(formats.position, span=float(np.ptp(found.grid(size=2))))
    level = formats.percent(1 - alpha)
    by = found.term.by.label if found.term.by else ""
    pairs = list(combinations(found.levels, 2))
    for a, b in pairs[:_MOST_PAIRS]:
        try:
            ranges = found.differing_ranges(a, b, alpha)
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
        draw = partial(draw_difference, found=found, a=a, b=b, alpha=alpha)
        figures.append(
            Figure(caption, f"The difference between levels {a} and {b} against {x}.", draw, HALF)
        )
    notes = [f"Where the simultaneous {level} band excludes zero. Each pair is judged on its own."]
    notes += [f"The first {_MOST_PAIRS} of {len(pairs)} pairs are shown."] * (
        len(pairs) > _MOST_PAIRS
    )
    frame = pd.DataFrame({"ranges": rows}).rename_axis("pair")
    return [Table.of("Where the curves differ", frame, {"ranges": x}, notes=notes), *figures]


def _peaks(found: SmoothFindings, alpha: float) -> list[Element]:
    """For growth curves: a peak in the slope that nearly every plausible curve has."""
    peaks = found.peak(alpha=alpha)
    if not (peaks["share_with_peak"] >= 0.8).any():
        return []
    places = each(partial(formats.position, span=float(np.ptp(found.grid(size=2)))))
    labels = {
        "estimate": found.term.x.label,
        "lower": "lower",
        "upper": "upper",
        "slope": "slope there",
    }
    peaks = peaks if found.term.by else peaks.set_axis(["all"])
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


def _blocks(found: SmoothFindings, alpha: float) -> list[Element]:
    blocks: list[Element] = [basis_note(found)]
    if found.fit.is_exact or found.term.margin.degree == 0:
        return blocks
    blocks += _peaks(found, alpha) if found.fit.solution.design.subject else []
    blocks += _differences(found, alpha) if found.term.by else []
    caption = (
        f"The slope per {found.term.x.unit}, with its pointwise {formats.percent(1 - alpha)} band."
    )
    alt = f"The derivative of the curve against {found.term.x.label}."
    return [*blocks, Figure(caption, alt, partial(draw_derivative, found=found, alpha=alpha), HALF)]


def _methods(found: SmoothFindings) -> str:
    term, margin = found.term, found.term.margin
    each_level = f" for each level of {term.by.label}" if term.by else ""
    basis = {"bspline": "B-spline"}.get(margin.basis, margin.basis)
    smoothing = "estimated" if margin.lam is None else f"fixed at {margin.lam:g}"
    return (
        f"The effect of {term.x.label} was a P-spline (Eilers and Marx 1996){each_level}, with "
        f"{margin.k} {basis} functions of degree {margin.degree} and a penalty of order "
        f"{margin.order}, written as a mixed model (Durbán 2010) with the smoothing parameter "
        f"{smoothing}."
    )


SMOOTH_SECTION = Section(draw_smooth, _caption, _blocks, _methods)
