"""The report of a `poly` term."""

from functools import partial

import numpy as np
import pandas as pd

from formulavalid.effects.section import ratios, turning_points
from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Element, Figure, Note, Table, each
from formulavalid.reporting.references import Method
from formulavalid.terms.kind import Section
from formulavalid.terms.poly.degree_table import is_resampled
from formulavalid.terms.poly.figures import draw_degrees, draw_polynomial
from formulavalid.terms.poly.findings import PolynomialFindings
from formulavalid.terms.poly.fitted import FittedPolynomial


def _caption(fitted: FittedPolynomial, alpha: float) -> str:
    chosen, drawn = fitted.tests.degree(alpha), fitted.tests.drawn(alpha)
    degree = fitted.term.degree if drawn is None else drawn
    level = formats.percent(1 - alpha)
    text = f"The polynomial of degree {degree} in {fitted.term.x.label}, with its {level} band."
    return text + " The data leave its highest term in doubt." * (chosen != drawn)


def _degrees(fitted: FittedPolynomial, alpha: float) -> Table:
    tests, words = fitted.tests, fitted.fit.problem.family.words
    chosen, unadjusted = tests.degree(alpha), tests.unadjusted(alpha)
    labels = {
        "coef": "coefficient",
        "sum_sq": words.gain,
        "deviance": "deviance",
        "F": "F",
        "df_resid": "df",
        "F_critical": "F at 5%",
        "pvalue": "p",
        "pvalue_robust": "robust p",
    }
    notes = [
        "No degree was chosen."
        if chosen is None
        else f"The chosen degree is {chosen}. Each degree is tested in the fit of that degree.",
        tests.reason,
    ]
    if chosen is not None and unadjusted != chosen:
        notes.append(
            f"The highest F that is significant on its own is that of degree {unadjusted}. "
            "With many "
            "degrees tried, that rule often picks too high a one."
        )
    if tests.frame["df_resid"].iloc[-1] < 1:
        notes.append(
            f"Degree {fitted.term.degree} passes through every point, so it cannot be tested."
        )
    cells = dict.fromkeys(("coef", "sum_sq", "F"), each(formats.number))
    cells["pvalue_robust"] = each(formats.pvalue)
    caption = f"{words.sequential_tests} for the orthogonal polynomials"
    frame = tests.frame.copy()
    if chosen and tests.reason and fitted.errors.sandwich_units is None:
        # Whitened, a fit that lacks a true degree has other coefficients than those shown.
        frame.loc[: chosen - 1, "pvalue_robust"] = np.nan
    return Table.of(caption, frame, labels, cells, notes, [] if chosen is None else [chosen])


def _powers(chosen: FittedPolynomial) -> Table:
    fit, words = chosen.fit, chosen.fit.problem.family.words
    table = pd.DataFrame(dict(zip(("estimate", "se"), chosen.powers, strict=True)))
    table = table[int(chosen.term.polynomials.through_origin or bool(fit.baseline)) :]
    note = ""
    if fit.problem.family.is_linear and not (fit.problem.is_mixed or fit.is_exact):
        explained = chosen.model.publish(chosen.model).rsquared
        note = (
            f"For this degree, {words.explained} is {formats.number(explained)} and the residual "
            f"s.d. is {formats.number(np.sqrt(fit.scale))}."
        )
    caption = f"Coefficients of the powers of {chosen.x.label}, at degree {chosen.term.degree}"
    cells = dict.fromkeys(table, each(formats.number))
    labels = {"estimate": "estimate", "se": "s.e."}
    return Table.of(caption, table.rename_axis("power"), labels, cells, [note])


def _forecasts(fitted: FittedPolynomial) -> list[Element]:
    """For a series, at whole steps of its own."""
    x, times = fitted.x, np.sort(fitted.fit.problem.points[fitted.x.key])
    if not (fitted.is_time(x) and np.all(np.diff(times) > 0) and len(fitted.compared_degrees) > 1):
        return []
    step = float(np.median(np.diff(times)))
    ahead = times[-1] + step * max(round(np.ptp(times) / step / 8), 1) * np.array([1, 2])
    if x.kind == "number" and fitted.time_unit(x) == "year" and np.ptp(times) >= 8:
        ahead = np.ceil(ahead.round(6))
    table = PolynomialFindings(fitted).forecast_table(x.to_user(ahead))
    notes = ["Degrees that agree within the data can part wildly outside them."]
    if fitted.fit.problem.y.min() > 0 and fitted.model.response.log_unit is None:
        for degree in table.columns[table.min() <= 0]:
            at = formats.position(
                table.index[np.argmax(table[degree] <= 0)], float(np.ptp(fitted.grid(size=2)))
            )
            notes.append(
                f"Degree {degree} has {fitted.model.response.label} vanish by "
                f"{fitted.term.x.label} = {at}."
            )
    labels = {degree: f"degree {degree}" for degree in table}
    alt = (
        f"Polynomials of degree {formats.series(list(map(str, table)))} over the data and beyond "
        "it."
    )
    return [
        Table.of("Forecasts by degree", table, labels, notes=notes),
        Figure(
            "Each degree's course past the data (shaded).",
            alt,
            partial(draw_degrees, fitted=fitted),
        ),
    ]


def _blocks(fitted: FittedPolynomial, alpha: float) -> list[Element]:
    chosen = fitted.lowered(fitted.tests.degree(alpha))
    blocks: list[Element] = [_degrees(fitted, alpha)]
    if fitted.term.x.kind == "number":
        blocks += [
            Note(f"The fit of degree {chosen.term.degree} is"),
            Note(PolynomialFindings(chosen).equation, "code"),
        ]
        blocks += [_powers(chosen)] if chosen.term.degree else []
    if chosen.term.degree:
        chosen = chosen.against(fitted.reference)
        blocks += turning_points(chosen, alpha) + ratios(chosen, alpha)
    return blocks + _forecasts(fitted)


def _methods(fitted: FittedPolynomial) -> Method:
    tests = fitted.tests
    if tests.degree() is None:
        return Method(
            f"A polynomial of degree {fitted.term.degree} in {fitted.term.x.label} was fitted."
        )
    how = "generalised least squares"
    if fitted.errors.sandwich_units is not None:
        how = "a resampled score test" if is_resampled(fitted.errors) else "a Wald test"
    kind = "an F-test" if fitted.errors.is_plain else f"{how} under the model of the errors"
    return Method(
        f"Polynomials in {fitted.term.x.label} up to degree {fitted.term.degree} were made "
        "orthogonal "
        f"on the data. Each degree was tested by {kind}, and the highest one significant at "
        "Šidák's adjusted level was chosen.",
    )


POLYNOMIAL_SECTION = Section(draw_polynomial, _caption, _blocks, _methods)
