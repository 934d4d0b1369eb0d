"""The verdict, figure and report of `shapes`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.analyses.results import Results
from formulavalid.analyses.shape_candidates import SHAPES
from formulavalid.analyses.shape_choice import Choice
from formulavalid.data.formula.variables import Number
from formulavalid.dependence.description import (
    correlation_words,
    error_method,
    plain_words,
    test_note,
)
from formulavalid.design.term import Term
from formulavalid.effects.figure import draw_data, fit_to_means
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.families.response import event_words
from formulavalid.inference.conclusions import is_doubtful, obstacle
from formulavalid.inference.section import pvalue_cells, resampling_note
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Note, Table, Verdict, each
from formulavalid.reporting.canvas import Drawing, axis_values, legend, style
from formulavalid.reporting.document import Analysis
from formulavalid.reporting.references import Method


def _either(names: list[str]) -> str:
    words = [SHAPES[name].words for name in names]
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def shape_verdict(choice: Choice, best: str, x: str) -> str:
    tests, plausible, errors = choice.tests, choice.plausible, choice.errors
    own, said = tests[best], []
    if not own.pvalue >= 0 and len(plausible) == len(tests):
        return f"The shape along {x} cannot be tested. {own.note}"
    doubtful = is_doubtful(own, errors, choice.alpha)
    if best == "flat":
        shown = (
            f"The relation with {x} is inconclusive"
            if doubtful
            else f"The data show no relation with {x}"
        )
        said.append(f"{shown}: a constant is not rejected ({own.p_text}).")
    elif "line" not in plausible:
        said.append(f"The relation with {x} is not a straight line ({tests['line'].p_text}).")
    else:
        said.append(f"The response depends on {x} ({tests['flat'].p_text}).")
    if not plausible:
        said.append(f"None of these shapes is enough. The nearest is {SHAPES[best].words}.")
    elif best != "flat":
        said.append(f"The simplest shape that is enough is {SHAPES[best].words}.")
    if others := plausible[1:]:
        said.append(f"The data cannot tell it from {_either(others)}.")
    elif plausible:
        said.append("Every other shape is rejected.")
    if doubtful:
        said.append(
            f"Yet they show a departure from {SHAPES[best].words} that would be clear if the "
            f"errors were {plain_words(errors)}. {obstacle(errors)}"
        )
    elif words := correlation_words(errors):
        said.append(f"This allows for errors that are {words}.")
    return " ".join(said)


def _term_in(results: Results, x: Number) -> FittedTerm[Term] | None:
    return next((own for own in results._terms if own.variables == [x.label]), None)


def _curve(fits: Mapping[str, Results], name: str, x: Number, values: Array, grid: Array) -> Array:
    """On the link's scale, with the other terms at their means."""
    results = fits[name]
    if (fitted := _term_in(results, x)) is not None:
        return fitted.estimate(fitted.contrasts({x.key: grid}))
    solution, weights = results._fit.solution, results._fit.problem.sampling
    slope = results.params.drop(fits["flat"].params.index).sum()
    at, own = (np.log(grid), np.log(values)) if name == "log" else (grid, values)
    level = np.mean(weights * (solution.design.dot(solution.coef) - slope * own))
    return np.asarray(level + slope * at)


def draw_shapes(
    ax: Axes, fits: Mapping[str, Results], plausible: list[str], best: str, x: Number
) -> None:
    """Rejected shapes are faint. The points are adjusted as in the best fit that has a term."""
    shaped = next(filter(None, (_term_in(fits[name], x) for name in [best, *reversed([*fits])])))
    values, grid, lines, labels = shaped.fit.problem.points[x.key], shaped.grid(size=600), [], []
    link = shaped.fit.problem.family.link
    draw_data(ax, shaped, link)
    for name in fits:
        kept = name in plausible or name == best
        look: dict[str, Any] = {
            "lw": 2.6 if name == best else 1.4 if kept else 0.9,
            "alpha": 1 if kept else 0.35,
        }
        look |= style(list(SHAPES).index(name) - 1) | ({"linestyle": "-"} if name == best else {})
        lines += ax.plot(
            axis_values(x, grid), link.mean(_curve(fits, name, x, values, grid)), **look
        )
        labels.append(name if name in plausible else f"{name} (rejected)")
    legend(ax, lines, labels)
    fit_to_means(ax, shaped, link)


def shape_analysis(
    choice: Choice, table: pd.DataFrame, best: str, verdict: str, x: str, draw: Drawing, seed: int
) -> Analysis:
    model, tests = choice.models["line"], choice.tests
    labels = {
        "formula": "formula",
        "edf": "edf",
        "aic": "AIC",
        "pvalue": "p",
        "plausible": "plausible",
    }
    # Unequal variance alone leaves the AIC a fair guide.
    is_dependent = choice.errors.estimates.correlated or model.fit.problem.clusters is not None
    if is_dependent or table["aic"].isna().all():
        del labels["aic"]
    notes = [
        f"p tests that a shape is enough. It is plausible if p exceeds {choice.alpha:g}, "
        "which does not prove it true.",
        test_note(choice.errors),
        "" if choice.errors.is_plain or "aic" not in labels else "The AIC makes no such allowance.",
        *(f"{name}: {note}" for name, note in table["note"].items() if note),
    ]
    cells = {
        "pvalue": pvalue_cells(
            [tests[name].n_resamples if name in tests else 0 for name in table.index]
        ),
        "edf": each(lambda edf: formats.number(edf, 3)),
    }
    caption = (
        f"Each shape in {x}. The heavy line is {SHAPES[best].words}, and rejected shapes are faint."
    )
    if len(model.data.syntax.terms) > 2:
        caption += " The other terms are at their average, and their effects are out of the points."
    body: list[Element] = [Verdict([verdict])]
    if event := event_words(model.data, model.response):
        body.append(Note(event))
    body += [
        Figure(caption, f"{model.response.label} against {x}. {caption}", draw, (6.8, 3.6)),
        Table.of("Shapes", table, labels, cells, notes, [table.index.get_loc(best)]),
    ]
    method = Method(
        f"These shapes in {x} were fitted: "
        f"{formats.series([SHAPES[name].words for name in tests])}. "
        "Each was tested against all that the others add to it, by likelihood ratios with a "
        "resampled null distribution. The simplest that was not rejected was chosen."
    )
    return analysis(
        f"Which shape? {model.specification.formula}",
        model.data.attrs,
        body,
        [method, error_method(choice.errors)],
        model.data.describe_rows(),
        resampling_note(tests.values()),
        seed,
    )
