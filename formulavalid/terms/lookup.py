"""Each kind of term's findings, as `Results.term` returns them."""

from typing import TYPE_CHECKING

from formulavalid.design.term import Term
from formulavalid.effects.findings import Findings
from formulavalid.errors import FormulaValidError, listing
from formulavalid.inference.result import same_text
from formulavalid.terms.poly.findings import PolynomialFindings
from formulavalid.terms.poly.term import Polynomial
from formulavalid.terms.ps.findings import SmoothFindings
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.ps.surface import Surface
from formulavalid.terms.ps.surface_findings import SurfaceFindings
from formulavalid.terms.pwl.findings import BrokenLineFindings
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.ranef.findings import SubjectFindings
from formulavalid.terms.ranef.term import RandomEffect

if TYPE_CHECKING:
    from formulavalid.analyses.results import Results

__all__ = ["Findings", "find_term", "findings_of"]

_FINDINGS: dict[type[Term], type[Findings]] = {
    BrokenLine: BrokenLineFindings,
    Polynomial: PolynomialFindings,
    Smooth: SmoothFindings,
    Surface: SurfaceFindings,
    RandomEffect: SubjectFindings,
}


def findings_of(results: "Results", term: Term) -> Findings:
    return _FINDINGS[type(term)](results, term)


def find_term(every: list[Findings], key: str | None) -> Findings:
    """The term that `key` names. A population term wins over a random one on the same variable."""
    if not every:
        raise FormulaValidError(
            "The formula has no pwl, poly, ps or ranef term outside an interaction."
        )
    matches = [
        found for found in every if key is not None and same_text(str(key), found.term.label)
    ]
    matches = matches or [found for found in every if key is None or key in found.keys]
    matches = [found for found in matches if not found.term.is_random] or matches
    if len(matches) != 1:
        fault = "Say which term" if key is None else f"{key!r} names {len(matches)} terms"
        raise FormulaValidError(
            f"{fault}. The terms are {listing((f.term.label for f in every), 10)}."
        )
    return matches[0]
