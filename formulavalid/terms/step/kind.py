"""What `step` brings to the registry."""

from dataclasses import replace

from formulavalid.data.formula.variables import Positions
from formulavalid.design.context import Context
from formulavalid.design.term import Term
from formulavalid.terms.kind import FormulaFunction
from formulavalid.terms.pwl.build import BreakOptions, build_line
from formulavalid.terms.pwl.kind import JUMPING_LINE
from formulavalid.terms.pwl.term import Step
from formulavalid.terms.step.transform import step


def build_step(
    context: Context,
    label: str,
    x: str,
    breaks: object = 1,
    at: Positions | None = None,
    min_size: object = None,
    max_breaks: object = None,
    within: object = None,
) -> Term:
    options = BreakOptions(breaks, at, min_size, max_breaks, within)
    return build_line(Step, context, label, x, options)


LEVELS = replace(JUMPING_LINE, term=Step)
STEP = FormulaFunction(build_step, step)
