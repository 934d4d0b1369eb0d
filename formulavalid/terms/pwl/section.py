"""The report of a `pwl` or `step` term."""

from functools import partial

import numpy as np
import pandas as pd

from formulavalid.dependence.description import cov_type_words
from formulavalid.effects.section import ratios, with_ratios
from formulavalid.inference.section import dof_note, pvalue_cells
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import HALF, Element, Figure, Table, each
from formulavalid.reporting.references import Method, Reference
from formulavalid.terms.kind import Section
from formulavalid.terms.pwl.break_needed import own_settings
from formulavalid.terms.pwl.caveats import break_notes
from formulavalid.terms.pwl.figures import draw_broken_line, draw_profile, simpler_fit
from formulavalid.terms.pwl.findings import BrokenLineFindings, rise_words
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.threshold_table import interruption_table, threshold_table


def _caption(fitted: FittedLine, alpha: float) -> str:
    line, level = fitted.term, formats.percent(1 - alpha)
    shape = "broken line in" if line.has_slopes else "levels along"
    caption = (
        f"The {shape} {line.x.label}, with {'its' if line.has_slopes else 'their'} {level} band."
    )
    if line.count:
        caption += (
            " Dashed lines mark the "
            f"breaks{', and shading their intervals' if line.estimated else ''}."
        )
        if line.has_jumps and line.known:
            caption += " A dotted line shows the course that would have followed without a break."
    if simpler := simpler_fit(fitted, alpha):
        caption += f" In black is {line.shape_words(simpler.term.count)}, which is not rejected."
    return caption


def _breaks(fitted: FittedLine, alpha: float) -> Table:
    table, places = BrokenLineFindings(fitted).breakpoint_table(alpha), fitted.place_cells()
    notes = break_notes(fitted.term, fitted.profiles(alpha))
    if fitted.x.log_unit:
        notes.append(f"Positions are values of {fitted.x.name}, and not its logarithm.")
    if fitted.term.has_jumps:
        notes.append(f"A break is the first {fitted.x.name} after the jump.")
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
    if (table := fitted.selection) is None:
        return []
    labels = {
        "rss": fitted.fit.problem.family.words.deviance,
        "bic": "BIC",
        "pvalue": "p against more",
        "threshold": "threshold",
        "chosen": "chosen",
    }
    note = (
        "Each count is tested against more breaks, and the one after the last that is rejected is "
        "chosen."
    )
    cells = {"pvalue": pvalue_cells(table["n_resamples"])}
    return [
        Table.of("Number of breaks", table, labels, cells, [note], np.flatnonzero(table["chosen"]))
    ]


def _trends(fitted: FittedLine, alpha: float) -> list[Element]:
    if not (fitted.has_trend(fitted.x) and fitted.term.has_slopes):
        return []
    line, average = fitted.term, BrokenLineFindings(fitted).average_percent_change(alpha=alpha)
    values = [formats.number(average[name], 3) for name in ("aapc", "lower", "upper")]
    note = f"Over the whole range, the average (AAPC) is {values[0]}% ({values[1]} to {values[2]})."
    caption = f"Percent change (APC) per {fitted.time_unit(line.x)}"
    labels = {"start": "from", "end": "to", "apc": "APC, %", "lower": "lower", "upper": "upper"}
    cells = dict.fromkeys(("start", "end"), fitted.place_cells())
    return [
        Table.of(caption, BrokenLineFindings(fitted).percent_change(alpha), labels, cells, [note])
    ]


def ratio_table(fitted: FittedLine, table: pd.DataFrame) -> Table:
    """From the `ratios` of one line, or of each level's."""
    name, per = fitted.fit.problem.family.ratio, float(table["per"].iloc[0])
    labels = {"start": "from", "end": "to", "estimate": name} | _INTERVAL
    cells = dict.fromkeys(("start", "end"), fitted.place_cells())
    caption = f"{name.capitalize()} in each segment, per {rise_words(fitted, per)}"
    return Table.of(caption, table, labels, cells)


_INTERVAL = {"se": "s.e.", "lower": "lower", "upper": "upper", "pvalue": "p"}


def _segments(fitted: FittedLine, alpha: float) -> Table:
    line = fitted.term
    labels = {"start": "from", "end": "to", "nobs": "rows", "slope": "slope", "level": "level"}
    note = f"Standard errors are {cov_type_words(fitted.errors)}."
    # Outside the Gaussian family, r would be that of a working response.
    r = {"correlation": "r"} if fitted.fit.problem.family.is_linear else {}
    if line.has_slopes:
        note = (
            f"Slopes are per {line.x.unit}. p tests a segment's own slope against zero"
            f"{', and r is its correlation' * bool(r)}. {note}"
        )
    if line.estimated and not line.has_jumps:
        note += " They allow for the breaks having been estimated."
    if line.has_slopes:
        note = f"{note} {dof_note(fitted.model.covariance, fitted.slope_contrasts)}".strip()
    if not line.has_jumps and np.isin(line.breaks, line.axis.sorted).any():
        note += " A row on a break counts in both segments."
    cells = dict.fromkeys(("start", "end"), fitted.place_cells()) | {
        "correlation": each(lambda r: f"{r:.2f}" if r == r else formats.ABSENT)
    }
    return Table.of(
        f"Segments, with {formats.percent(1 - alpha)} intervals",
        BrokenLineFindings(fitted).segment_table(alpha).rename_axis("no."),
        labels | _INTERVAL | r,
        cells,
        [note],
    )


def _changes(fitted: FittedLine, alpha: float) -> list[Element]:
    line, findings, tables = fitted.term, BrokenLineFindings(fitted), list[Element]()
    places = {"at": line.x.to_user(line.breaks)}
    at, cells = {"at": line.x.name}, {"at": fitted.place_cells()}
    if line.has_jumps and line.count:
        resamples = [own_settings(0.05).resamples(0) * line.estimated] * line.count
        jumps, ratio = with_ratios(findings.jump_table(alpha)), fitted.fit.problem.family.ratio
        tables.append(
            Table.of(
                "Change of level at each break",
                jumps.assign(**places),
                at | {"estimate": "change"} | _INTERVAL | ({"ratio": ratio} if ratio else {}),
                cells | {"pvalue": pvalue_cells(resamples)},
                ["p allows for the search; the interval takes the place as known."]
                if line.estimated
                else [],
            )
        )
    if line.count and line.has_slopes and (line.known or line.has_jumps):
        caption = f"Change of slope at each {'known ' * line.known}break, per {line.x.unit}"
        changes = findings.slope_changes(alpha).assign(**places)
        tables.append(Table.of(caption, changes, at | {"change": "change"} | _INTERVAL, cells))
    return tables


def _blocks(fitted: FittedLine, alpha: float) -> list[Element]:
    line, level = fitted.term, formats.percent(1 - alpha)
    threshold = threshold_table(fitted, alpha) + interruption_table(fitted, alpha)
    family = fitted.fit.problem.family
    blocks = threshold + _selection(fitted) + ([_breaks(fitted, alpha)] if line.estimated else [])
    blocks += [_segments(fitted, alpha), *_changes(fitted, alpha), *_trends(fitted, alpha)]
    if family.ratio and line.has_slopes and not (threshold or fitted.has_trend(line.x)):
        blocks.append(ratio_table(fitted, BrokenLineFindings(fitted).ratios(alpha=alpha)))
    blocks += ratios(fitted, alpha)
    if line.estimated:
        caption = (
            f"The {family.words.deviance} with a break at each place. Those below the dotted line "
            f"form the {level} interval."
        )
        alt = "The misfit against the position of the break, with its minimum marked."
        blocks.append(Figure(caption, alt, partial(draw_profile, fitted=fitted, alpha=alpha), HALF))
    return blocks


def line_method(fitted: FittedLine) -> Method:
    line = fitted.term
    shape = (
        "a broken line, with a jump at each break,"
        if line.has_jumps
        else "a continuous broken line"
    )
    shape = shape if line.has_slopes else "a step function"
    start = f"The effect of {line.x.label} was {shape.removesuffix(',')}"
    start += f", level on the {line.flat}" if line.flat else ""
    if line.known:
        return Method(f"{start}. The breaks were fixed in advance.")
    where = {
        None: "all real positions (Hudson 1966)",
        "midpoints": "midpoints between neighbouring values",
        "observed": "the observed values",
    }
    grid, (low, high) = "observed" if line.has_jumps else line.axis.grid, line.axis.within
    limits = [
        f" {word} {line.place(at)}"
        for word, at in (("from", low), ("up to", high))
        if np.isfinite(at)
    ]
    outer, inner = line.axis.end_size, line.axis.min_size
    sizes = f"{inner} rows in each segment" + (
        f", or {outer} in an outer one" if outer != inner else ""
    )
    doubted = (
        " Each slope's degrees of freedom were reduced for the uncertainty of the breaks."
        if fitted.model.covariance.linearisation and line.has_slopes
        else ""
    )
    counted = " Their number was chosen by testing in sequence." if line.most else ""
    criterion = fitted.fit.problem.family.words.misfit
    cited = (Reference.SIEGMUND,) if line.has_jumps else () if grid else (Reference.HUDSON,)
    return Method(
        f"{start}. Breaks were sought over {where[grid]}{''.join(limits)}, with at least {sizes}."
        f"{counted} Their intervals came from the profile of the {criterion}"
        f"{' (Siegmund 1988)' if line.has_jumps else ''}.{doubted}",
        cited,
    )


LINE_SECTION = Section(draw_broken_line, _caption, _blocks, line_method)
