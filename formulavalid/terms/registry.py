"""The terms. To add one, give it a folder, and list its function and its kind here."""

from typing import Any, cast

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.refitting import refitted
from formulavalid.dependence.request import ErrorRequest
from formulavalid.dependence.rows import RowStructure
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.theta import with_estimated_theta
from formulavalid.terms.kind import TermKind
from formulavalid.terms.nesting import Nesting
from formulavalid.terms.poly.findings import PolynomialFindings
from formulavalid.terms.poly.kind import POLY, POLYNOMIAL
from formulavalid.terms.ps.findings import SmoothFindings
from formulavalid.terms.ps.kind import CURVE, PS, SURFACE
from formulavalid.terms.ps.surface_findings import SurfaceFindings
from formulavalid.terms.pwl.findings import BrokenLineFindings
from formulavalid.terms.pwl.kind import BROKEN_LINE, JUMPING_LINE, PWL
from formulavalid.terms.pwl_by.findings import LinesByFindings
from formulavalid.terms.pwl_by.kind import LEVEL_LINE, LINES_BY
from formulavalid.terms.ranef.findings import SubjectFindings as SubjectFindings
from formulavalid.terms.ranef.kind import RANEF, SUBJECTS
from formulavalid.terms.step.kind import LEVELS, STEP

FUNCTIONS = {"poly": POLY, "ps": PS, "pwl": PWL, "ranef": RANEF, "step": STEP}
KINDS: tuple[TermKind[Any], ...] = (
    BROKEN_LINE,
    JUMPING_LINE,
    LEVELS,
    LINES_BY,
    LEVEL_LINE,
    POLYNOMIAL,
    CURVE,
    SURFACE,
    SUBJECTS,
)
type TermFindings = (
    BrokenLineFindings
    | LinesByFindings
    | PolynomialFindings
    | SmoothFindings
    | SurfaceFindings
    | SubjectFindings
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
    return [
        kind_of(term).fitted(model, term)
        for term in model.fit.problem.terms[1:]
        if not term.is_part
    ]


def _shaped(fit: Fit) -> Fit:
    """θ and the shapes each depend on the other, though little, so they take turns."""
    fit = with_estimated_theta(fit)
    for _ in range(1 + fit.problem.family.estimates_theta):
        for kind in KINDS:
            fit = kind.place(fit)
        for kind in KINDS:
            fit = kind.resize(fit)
        fit = with_estimated_theta(fit)
    return fit


def _pilot(fit: Fit) -> Fit:
    for kind in KINDS:
        fit = kind.pilot(fit)
    return fit


def fit_terms(problem: Problem, request: ErrorRequest, alpha: float) -> ErrorModel:
    """Fit the problem and settle its error model, with each kind of term taking its steps."""

    rows = RowStructure(problem, request.time)
    errors = ErrorModel(_shaped(fit_coefficients(problem)), request, rows, pilot=_pilot)
    errors = refitted(errors) if problem.is_mixed else errors
    if not errors.fit.problem.noise.is_plain:
        errors = errors.of(_shaped(errors.fit))
    for kind in KINDS:
        chosen = kind.select(errors, alpha)
        # Constraints come last, and a further fit would undo them.
        is_settled = chosen is errors or chosen.fit.solution.lost_edf is not None
        errors = chosen if is_settled else chosen.of(with_estimated_theta(chosen.fit))
    return errors
