"""What `pwl` brings to the registry."""

from dataclasses import replace

from formulavalid.inference.running import Test
from formulavalid.terms.kind import FormulaFunction, TermKind
from formulavalid.terms.pwl.break_count import choose_breaks
from formulavalid.terms.pwl.build import build_broken_line
from formulavalid.terms.pwl.claims import abrupt, jump
from formulavalid.terms.pwl.curvature import curvature
from formulavalid.terms.pwl.findings import BrokenLineFindings
from formulavalid.terms.pwl.fitted import FittedLine
from formulavalid.terms.pwl.nesting import BreakNesting
from formulavalid.terms.pwl.overall import line_effect, line_nonlinear
from formulavalid.terms.pwl.permutation import closest_line, independence, least_squares_line
from formulavalid.terms.pwl.pilot import without_unclear_breaks
from formulavalid.terms.pwl.placement import place_breaks
from formulavalid.terms.pwl.plateau import plateau
from formulavalid.terms.pwl.section import LINE_SECTION
from formulavalid.terms.pwl.term import BrokenLine, JumpingLine
from formulavalid.terms.pwl.transform import pwl
from formulavalid.terms.pwl.verdict import robust_line

JUMPING_LINE = TermKind(
    term=JumpingLine,
    fitted=FittedLine,
    findings=BrokenLineFindings,
    tests=(
        Test(robust_line, "A break", deciding=True),
        Test(jump, "A jump", descriptive=True),
    ),
    section=LINE_SECTION,
    any_effect=line_effect,
    nonlinear=line_nonlinear,
    nesting=BreakNesting(),
)
# Its steps serve the lines that jump too.
BROKEN_LINE = replace(
    JUMPING_LINE,
    term=BrokenLine,
    tests=(
        Test(independence, "Any relation"),
        Test(least_squares_line, "Against the fitted line", classical=True),
        Test(closest_line, "Against the nearest line", classical=True),
        Test(robust_line, "A break", deciding=True),
        Test(jump, "A jump"),
        Test(abrupt, "A sharp bend", descriptive=True, unless="jump"),
        Test(curvature, "Curved segments", descriptive=True, unless="jump"),
        Test(plateau, "A plateau", descriptive=True, unless="jump", incidental=True),
    ),
    place=place_breaks,
    pilot=without_unclear_breaks,
    select=choose_breaks,
)
PWL = FormulaFunction(build_broken_line, pwl)
