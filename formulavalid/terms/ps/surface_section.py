"""The report of a `ps(x, z)` surface."""

from functools import partial

from formulavalid.effects.figure import response_label
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Table
from formulavalid.reporting.references import Method, Reference
from formulavalid.terms.kind import Section
from formulavalid.terms.ps.fitted import FittedSurface
from formulavalid.terms.ps.section import basis_note
from formulavalid.terms.ps.surface_figures import (
    draw_fan,
    draw_improvement,
    draw_slices,
    draw_surface,
    draw_surface_residuals,
    slice_positions,
)
from formulavalid.terms.ps.surface_findings import SurfaceFindings


def _caption(fitted: FittedSurface, alpha: float) -> str:
    mean = response_label(fitted, fitted.fit.problem.family.link)
    return f"The fitted {mean} by {formats.series(fitted.variables)}, left blank far from any data."


def _improvement(fitted: FittedSurface, alpha: float) -> list[Element]:
    (first, second), (x, z) = fitted.term.variables, fitted.variables
    last = second.to_user(fitted.grid(axis=1, size=2)[1:])
    frame = SurfaceFindings(fitted).improvement(
        (first.to_user(slice_positions(fitted)), last), alpha
    )
    frame = frame.iloc[:, 2:].set_axis(frame.iloc[:, 0])
    per = fitted.time_unit(second)
    at = formats.position(last[0], float(fitted.grid(axis=1, size=2) @ [-1, 1]))
    caption = (
        f"Improvement at {z} = {at}: percent fall per {per}, with {formats.percent(1 - alpha)} "
        "intervals"
    )
    alt = f"Heat map of the percent fall in the rate per {per}, by {x} and {z}."
    return [
        Table.of(caption, frame),
        Figure(
            f"Improvement rates: the percent fall per {per}.",
            alt,
            partial(draw_improvement, fitted=fitted),
            HALF,
        ),
    ]


def _blocks(fitted: FittedSurface, alpha: float) -> list[Element]:
    (x, z), level = fitted.variables, formats.percent(1 - alpha)
    is_trend = fitted.has_trend(fitted.term.variables[1])
    blocks: list[Element] = [basis_note(fitted), *(_improvement(fitted, alpha) if is_trend else [])]
    blocks += [
        Figure(
            "Residuals. Stripes or patches are structure that the surface misses.",
            f"Heat map of the residuals by {x} and {z}.",
            partial(draw_surface_residuals, fitted=fitted),
            HALF,
        ),
        Figure(
            f"Slices by {x}, with pointwise {level} bands.",
            f"The fit against {z} at several values of {x}.",
            partial(draw_slices, fitted=fitted, alpha=alpha),
            HALF,
        ),
    ]
    if is_trend and not fitted.term.margins[1].cyclic:
        alt = f"Fan chart: the fit against {z}, continued past the data with widening bands."
        blocks.append(
            Figure(
                f"The forecast along {z}, which the penalty's order governs.",
                alt,
                partial(draw_fan, fitted=fitted),
                HALF,
            )
        )
    return blocks


def _methods(fitted: FittedSurface) -> Method:
    first, second = fitted.term.margins
    return Method(
        f"The joint effect of {formats.series(fitted.variables)} was a tensor-product P-spline "
        f"with {first.k} × {second.k} basis functions and a penalty in each direction (Currie et "
        "al. 2004), written as a mixed model (Durbán 2010).",
        (Reference.CURRIE, Reference.DURBAN),
    )


SURFACE_SECTION = Section(draw_surface, _caption, _blocks, _methods)
