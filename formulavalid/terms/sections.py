"""What a report says about each kind of result. To add a kind of term, list its section here."""

from formulavalid.design.term import Term
from formulavalid.effects.findings import Findings
from formulavalid.reporting.analysis import Section
from formulavalid.terms.poly.section import POLYNOMIAL_SECTION
from formulavalid.terms.poly.term import Polynomial
from formulavalid.terms.ps.section import SMOOTH_SECTION
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.ps.surface import Surface
from formulavalid.terms.ps.surface_section import SURFACE_SECTION
from formulavalid.terms.pwl.section import LINE_SECTION
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.ranef.section import SUBJECT_SECTION
from formulavalid.terms.ranef.term import RandomEffect

_SECTIONS: dict[type[Term], Section] = {
    BrokenLine: LINE_SECTION,
    Polynomial: POLYNOMIAL_SECTION,
    Smooth: SMOOTH_SECTION,
    Surface: SURFACE_SECTION,
    RandomEffect: SUBJECT_SECTION,
}


def section_of(found: Findings) -> Section:
    return _SECTIONS[type(found.term)]
