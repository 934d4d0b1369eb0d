"""What `ranef` brings to the registry."""

from formulavalid.errors import FormulaValidError
from formulavalid.inference.running import Test
from formulavalid.terms.kind import FormulaFunction, TermKind
from formulavalid.terms.ranef.findings import SubjectFindings
from formulavalid.terms.ranef.fitted import FittedSubjects
from formulavalid.terms.ranef.nesting import SubjectNesting
from formulavalid.terms.ranef.section import SUBJECT_SECTION
from formulavalid.terms.ranef.subject_curves import subject_curves, subjects_effect
from formulavalid.terms.ranef.term import RandomEffect, build_random_effect


def ranef(*args: object, **options: object) -> None:
    """Stands for the term wherever it is not a term of its own."""
    raise FormulaValidError(
        "ranef() must be a term of its own. For a slope, use ranef(g, slope=x)."
    )


SUBJECTS = TermKind(
    term=RandomEffect,
    fitted=FittedSubjects,
    findings=SubjectFindings,
    tests=(
        Test(
            subject_curves,
            "Subjects' own curves",
            applies=lambda fitted: fitted.term.margin is not None,
        ),
    ),
    section=SUBJECT_SECTION,
    any_effect=subjects_effect,
    nesting=SubjectNesting(),
)
RANEF = FormulaFunction(build_random_effect, ranef)
