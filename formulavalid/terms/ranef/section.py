"""The report of a random term."""

from formulavalid.reporting import formats
from formulavalid.reporting.blocks import Element, Note
from formulavalid.reporting.references import Method
from formulavalid.terms.kind import Section
from formulavalid.terms.ranef.figures import draw_intercepts
from formulavalid.terms.ranef.findings import SubjectFindings
from formulavalid.terms.ranef.fitted import FittedSubjects


def _blocks(fitted: FittedSubjects, alpha: float) -> list[Element]:
    text = f"{fitted.term.group.label} has {fitted.term.count:,} levels."
    correlation = SubjectFindings(fitted).correlation
    if fitted.term.x and abs(correlation) <= 1:
        text += (
            f" Their intercepts (at {fitted.term.x.label} = 0) and slopes have correlation "
            f"{correlation:.2f}."
        )
    return [Note(text)]


def _methods(fitted: FittedSubjects) -> Method:
    term = fitted.term
    parts = (
        f"a correlated random intercept and slope in {term.x.label}"
        if term.x
        else "a random intercept"
    )
    curve = (
        f", and a penalised curve with {formats.plural(term.margin.k, 'basis function')}"
        if term.margin
        else ""
    )
    return Method(f"Each level of {term.group.label} had {parts}{curve}.")


SUBJECT_SECTION = Section(draw_intercepts, lambda fitted, alpha: "", _blocks, _methods)
