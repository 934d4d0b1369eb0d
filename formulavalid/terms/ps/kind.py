"""What `ps` brings to the registry."""

from functools import partial

from formulavalid.inference.running import Test
from formulavalid.terms.kind import FormulaFunction, TermKind
from formulavalid.terms.nesting import PenalisedNesting
from formulavalid.terms.ps.basis_size import enlarge_bases
from formulavalid.terms.ps.build import build_spline
from formulavalid.terms.ps.constrained import hold_shapes
from formulavalid.terms.ps.curve_needed import rlrt, robust_line
from formulavalid.terms.ps.equal_curves import equal_curves
from formulavalid.terms.ps.findings import SmoothFindings
from formulavalid.terms.ps.fitted import FittedSmooth, FittedSurface
from formulavalid.terms.ps.interaction import interaction
from formulavalid.terms.ps.lack_of_fit import has_standards, lack_of_fit
from formulavalid.terms.ps.monotone import constraint, monotone
from formulavalid.terms.ps.section import SMOOTH_SECTION
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.ps.surface import Surface
from formulavalid.terms.ps.surface_findings import SurfaceFindings
from formulavalid.terms.ps.surface_section import SURFACE_SECTION
from formulavalid.terms.ps.transform import ps


def _may_turn(fitted: FittedSmooth) -> bool:
    """A cycle must, and a curve that is held monotone cannot."""
    shape = fitted.term.shape
    return not fitted.term.margin.cyclic and (shape is None or shape.order > 1)


CURVE = TermKind(
    term=Smooth,
    fitted=FittedSmooth,
    findings=SmoothFindings,
    tests=(
        Test(rlrt, "A curve, by the textbook", classical=True),
        Test(robust_line, "A curve", deciding=True),
        Test(constraint, "The stated shape", applies=lambda fitted: fitted.term.shape is not None),
        Test(monotone, "A turn", applies=_may_turn),
        Test(lack_of_fit, "Lack of fit", applies=has_standards),
        Test(equal_curves, "Levels differ", applies=lambda fitted: fitted.term.by is not None),
    ),
    section=SMOOTH_SECTION,
    nesting=PenalisedNesting(),
    resize=partial(enlarge_bases, kind=Smooth),
    select=hold_shapes,
)
SURFACE = TermKind(
    term=Surface,
    fitted=FittedSurface,
    findings=SurfaceFindings,
    tests=(Test(interaction, "An interaction", deciding=True),),
    section=SURFACE_SECTION,
    nesting=PenalisedNesting(),
    resize=partial(enlarge_bases, kind=Surface),
)
PS = FormulaFunction(
    build_spline, ps, "Write ps(x, by=g) for a curve per group, or ps(x, z) for a surface."
)
