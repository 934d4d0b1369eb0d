"""The terms. To add one, give it a folder, and list its function and its kind here."""

from typing import Any, TypeAlias, cast

from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.problem import Problem
from formulavalid.terms.kind import TermKind
from formulavalid.terms.nesting import Nesting
from formulavalid.terms.poly.findings import PolynomialFindings
from formulavalid.terms.poly.kind import POLY, POLYNOMIAL
from formulavalid.terms.ps.findings import SmoothFindings
from formulavalid.terms.ps.kind import CURVE, PS, SURFACE
from formulavalid.terms.ps.surface_findings import SurfaceFindings
from formulavalid.terms.pwl.findings import BrokenLineFindings
from formulavalid.terms.pwl.kind import BROKEN_LINE, PWL
from formulavalid.terms.ranef.findings import SubjectFindings
from formulavalid.terms.ranef.kind import RANEF, SUBJECTS

FUNCTIONS = {"poly": POLY, "ps": PS, "pwl": PWL, "ranef": RANEF}
KINDS: tuple[TermKind[Any], ...] = (BROKEN_LINE, POLYNOMIAL, CURVE, SURFACE, SUBJECTS)
TermFindings: TypeAlias = (
    BrokenLineFindings | PolynomialFindings | SmoothFindings | SurfaceFindings | SubjectFindings
)
_BY_CLASS = {kind.term: kind for kind in KINDS}


def kind_of(term: Term) -> TermKind[Any]:
    return _BY_CLASS[type(term)]


def nesting_of(term: Term) -> Nesting:
    """Also for the ordinary terms, which have no kind."""
    return kind_of(term).nesting if type(term) in _BY_CLASS else Nesting()


def findings_of(fitted: FittedTerm[Term]) -> TermFindings:
    return cast(TermFindings, kind_of(fitted.term).findings(fitted))


def fitted_terms(model: FittedModel) -> list[FittedTerm[Term]]:
    return [kind_of(term).fitted(model, term) for term in model.fit.problem.terms[1:]]


def fit_terms(problem: Problem, alpha: float) -> Fit:
    """Fit the problem, with each kind of term taking its steps."""
    fit = fit_coefficients(problem)
    for kind in KINDS:
        fit = kind.place(fit)
    for kind in KINDS:
        fit = kind.resize(fit)
    for kind in KINDS:
        fit = kind.select(fit, alpha)
    return fit
