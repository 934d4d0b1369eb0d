"""The report of a random term."""

from functools import partial

import numpy as np

from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Element, Note, Table, each
from formulavalid.reporting.references import Method
from formulavalid.terms.kind import Section
from formulavalid.terms.ranef.figures import draw_intercepts
from formulavalid.terms.ranef.findings import SubjectFindings
from formulavalid.terms.ranef.fitted import FittedSubjects


def _blocks(fitted: FittedSubjects, alpha: float) -> list[Element]:
    text = f"{fitted.term.group.label} has {fitted.term.count:,} levels."
    correlation, labels = SubjectFindings(fitted).correlation, fitted.term.slope_labels
    if len(labels) > 1:
        spreads = np.sqrt(fitted.variances.where(fitted.variances > 0))
        table = (fitted.covariance / np.outer(spreads, spreads)).rename_axis("effect")
        cells = dict.fromkeys(table, each(partial(formats.number, digits=2)))
        caption = "Correlations of the subjects' effects"
        return [Note(text), Table.of(caption, table, {name: name for name in table}, cells)]
    if labels and abs(correlation) <= 1:
        text += (
            f" Their intercepts (at {labels[0]} = 0) and slopes have correlation {correlation:.2f}."
        )
    return [Note(text)]


def _methods(fitted: FittedSubjects) -> Method:
    term = fitted.term
    parts = (
        f"a correlated random intercept and slope in {formats.series(term.slope_labels)}"
        if term.slopes
        else "a random intercept"
    )
    curve = (
        f", and a penalised curve with {formats.plural(term.margin.k, 'basis function')}"
        if term.margin
        else ""
    )
    return Method(f"Each level of {term.group.label} had {parts}{curve}.")


SUBJECT_SECTION = Section(draw_intercepts, lambda fitted, alpha: "", _blocks, _methods)
