"""What a report says about each kind of result. To add a kind of term, list its section here."""

from formulavalid.findings import Findings
from formulavalid.sections import broken_line, polynomial, smooth, subjects, surface
from formulavalid.sections.common import Section
from formulavalid.terms.base import Term
from formulavalid.terms.poly import Polynomial
from formulavalid.terms.pwl import BrokenLine
from formulavalid.terms.ranef import RandomEffect
from formulavalid.terms.smooth import Smooth
from formulavalid.terms.surface import Surface

_SECTIONS: dict[type[Term], Section] = {
    BrokenLine: broken_line.SECTION,
    Polynomial: polynomial.SECTION,
    Smooth: smooth.SECTION,
    Surface: surface.SECTION,
    RandomEffect: subjects.SECTION,
}


def section_of(found: Findings) -> Section:
    return _SECTIONS[type(found.term)]
