"""The report of a `pwl` term."""

from functools import partial

import numpy as np

from formulavalid.dependence.description import cov_type_words
from formulavalid.inference.section import pvalue_cells
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Table, each
from formulavalid.reporting.references import Method, Reference
from formulavalid.terms.kind import Section
from formulavalid.terms.pwl.figures import draw_broken_line, draw_profile
from formulavalid.terms.pwl.findings import BrokenLineFindings
from formulavalid.terms.pwl.fitted import FittedLine


def _caption(fitted: FittedLine, alpha: float) -> str:
    breaks = " Dashed lines mark the breaks" if fitted.term.count else ""
    shading = ", and shading their intervals" if fitted.term.estimated else ""
    level = formats.percent(1 - alpha)
    return (
        f"The broken line in {fitted.term.x.label}, with its {level} "
        f"band.{breaks}{shading}{'.' if breaks else ''}"
    )


def _breaks(fitted: FittedLine, alpha: float) -> Table:
    table, places, notes = (
        BrokenLineFindings(fitted).breakpoint_table(alpha),
        each(fitted.places()),
        [],
    )
    for number, row in table.iterrows():
        if not row["identified"]:
            notes.append(
                f"Break {number} is not identified: it fits no better than chance, and could "
                "lie anywhere in its interval."
            )
        if row["on_bound"]:
            notes.append(
                f"Break {number} lies on the bound that min_size = "
                f"{fitted.term.axis.min_size} sets."
            )
        if row["rivals"]:
            notes.append(
                f"Break {number} has a rival minimum at "
                f"{formats.series(places(row['rivals']))}, which fits about as well."
            )
    notes.append(
        "The search is certified: no other breaks give a smaller residual sum of squares."
        if fitted.term.certified
        else "The search is not certified: these are the best breaks found, but not proven the "
        "best."
    )
    columns = {name: name for name in ("estimate", "lower", "upper")}
    return Table.of(
        f"Breaks, with {formats.percent(1 - alpha)} intervals",
        table,
        columns,
        dict.fromkeys(columns, places),
        notes,
    )


def _selection(fitted: FittedLine) -> list[Element]:
    if (table := fitted.term.selection) is None:
        return []
    labels = {
        "rss": fitted.fit.problem.family.words.deviance,
        "bic": "BIC",
        "pvalue": "p against more",
        "threshold": "threshold",
        "chosen": "chosen",
    }
    note = "Each count is tested against more breaks, and the first that is not rejected is chosen."
    cells = {"pvalue": pvalue_cells(table["n_resamples"])}
    return [
        Table.of("Number of breaks", table, labels, cells, [note], np.flatnonzero(table["chosen"]))
    ]


def _trends(fitted: FittedLine, alpha: float) -> list[Element]:
    if fitted.model.response.log_unit is None:
        return []
    line, average = fitted.term, BrokenLineFindings(fitted).average_percent_change(alpha=alpha)
    values = [formats.number(average[name], 3) for name in ("aapc", "lower", "upper")]
    note = f"Over the whole range, the average (AAPC) is {values[0]}% ({values[1]} to {values[2]})."
    caption = f"Percent change (APC) per {line.x.unit if line.x.kind == 'number' else 'year'}"
    labels = {"start": "from", "end": "to", "apc": "APC, %", "lower": "lower", "upper": "upper"}
    cells = dict.fromkeys(("start", "end"), each(fitted.places()))
    return [
        Table.of(caption, BrokenLineFindings(fitted).percent_change(alpha), labels, cells, [note])
    ]


def _blocks(fitted: FittedLine, alpha: float) -> list[Element]:
    line, level = fitted.term, formats.percent(1 - alpha)
    labels = {
        "start": "from",
        "end": "to",
        "nobs": "rows",
        "slope": "slope",
        "se": "s.e.",
        "lower": "lower",
        "upper": "upper",
        "pvalue": "p",
        "correlation": "r",
    }
    allowance = " They allow for the breaks having been estimated." if line.estimated else ""
    notes = [
        f"Slopes are per {line.x.unit}. p tests a segment's own slope against zero, and r is its "
        "correlation. Standard errors are "
        f"{cov_type_words(fitted.errors)}.{allowance}"
    ]
    cells = dict.fromkeys(("start", "end"), each(fitted.places())) | {
        "correlation": each(lambda r: f"{r:.2f}" if r == r else formats.ABSENT)
    }
    blocks: list[Element] = [
        *_selection(fitted),
        *([_breaks(fitted, alpha)] if line.estimated else []),
    ]
    blocks.append(
        Table.of(
            f"Segments, with {level} intervals",
            BrokenLineFindings(fitted).segment_table(alpha).rename_axis("no."),
            labels,
            cells,
            notes,
        )
    )
    if line.known:
        labels = {
            "change": "change",
            "se": "s.e.",
            "lower": "lower",
            "upper": "upper",
            "pvalue": "p",
        }
        blocks.append(
            Table.of(
                "Change of slope at each known break",
                BrokenLineFindings(fitted).slope_changes(alpha),
                labels,
            )
        )
    blocks += _trends(fitted, alpha)
    if line.estimated:
        caption = f"The profile Q(B). Breaks below the dotted line form the {level} interval."
        alt = (
            "The residual sum of squares against the position of the break, with its minimum "
            "marked."
        )
        blocks.append(Figure(caption, alt, partial(draw_profile, fitted=fitted, alpha=alpha), HALF))
    return blocks


def _methods(fitted: FittedLine) -> Method:
    line = fitted.term
    start = f"The response was modelled as a continuous broken line in {line.x.label}"
    start += f", level on the {line.flat}" if line.flat else ""
    if line.known:
        return Method(f"{start}, with breaks fixed in advance.")
    where = {
        None: "all real positions (Hudson 1966)",
        "midpoints": "midpoints between neighbouring values",
        "observed": "the observed values",
    }
    counted = " Their number was chosen by testing in sequence." if line.most else ""
    return Method(
        f"{start}. Breaks were sought over {where[line.axis.grid]}, with at least "
        f"{line.axis.min_size} rows in each segment.{counted} Their intervals came from the "
        "profile "
        "of the residual sum of squares.",
        () if line.axis.grid else (Reference.HUDSON,),
    )


LINE_SECTION = Section(draw_broken_line, _caption, _blocks, _methods)
