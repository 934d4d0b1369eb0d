"""What `pwl(x, by=g)` brings to the registry."""

from dataclasses import replace

from formulavalid.inference.running import Test
from formulavalid.terms.kind import TermKind
from formulavalid.terms.pwl.kind import JUMPING_LINE
from formulavalid.terms.pwl.overall import lines_effect
from formulavalid.terms.pwl.term import LevelLine, LinesBy
from formulavalid.terms.pwl_by.comparisons import equal_breaks, equal_curves, parallel
from formulavalid.terms.pwl_by.findings import LinesByFindings
from formulavalid.terms.pwl_by.fitted import FittedLines
from formulavalid.terms.pwl_by.section import LINES_SECTION
from formulavalid.terms.pwl_by.verdict import robust_line

LINES_BY = TermKind(
    term=LinesBy,
    fitted=FittedLines,
    findings=LinesByFindings,
    tests=(
        Test(robust_line, "A break", deciding=True),
        Test(equal_breaks, "Breaks differ", descriptive=True),
        Test(parallel, "Shapes differ"),
        Test(equal_curves, "Levels differ", unless="parallel"),
    ),
    section=LINES_SECTION,
    any_effect=lines_effect,
)
# A part is placed by `pwl`'s steps, and needs a kind only for its nesting.
LEVEL_LINE = replace(JUMPING_LINE, term=LevelLine, tests=())
