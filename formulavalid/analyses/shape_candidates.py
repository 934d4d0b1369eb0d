"""The shapes that `shapes` compares, and a formula for each."""

from dataclasses import dataclass

from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.variables import Number
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.inference.validation import same_text
from formulavalid.numerics.arrays import Array
from formulavalid.terms.building import is_special


@dataclass(frozen=True)
class Shape:
    """`term` is its code, with {} for x. Where it is the best, the verdict adds what the `checks`
    find in the shape that they are run `on`."""

    term: str
    words: str
    on: str = ""
    checks: tuple[str, ...] = ()


# Simplest first. A step has fewer parameters than a break, but a jump is the bolder claim.
SHAPES = {
    "flat": Shape("", "a constant"),
    "line": Shape("{}", "a straight line"),
    "log": Shape("np.log({})", "a logarithm"),
    "parabola": Shape("poly({}, 2)", "a parabola"),
    "break": Shape("pwl({})", "a broken line", "break", ("jump", "abrupt")),
    "step": Shape("step({})", "a step", "step", ("jump",)),
    "curve": Shape("ps({})", "a smooth curve", "break", ("jump",)),
}
# A line that jumps is fitted only to judge the errors from, in case it is the truth.
UNLISTED, _UNLISTED_TERM = "jump", "pwl({}, jump=True)"


def chosen_term(data: Dataset, x: str | None) -> str:
    """The code of the term whose shape is in question."""
    scope, terms = data.scope, data.syntax.terms
    plain = {scope.label(term[0]): term[0] for term in terms if len(term) == 1}
    if () not in terms:
        raise FormulaValidError("shapes needs the intercept: remove the '- 1' or '0 +'.")
    if not plain:
        raise FormulaValidError("shapes needs a number on the right, as in 'y ~ x + z'.")
    found = [code for label, code in plain.items() if x is None or same_text(str(x), label)]
    if not found:
        raise FormulaValidError(
            f"x={x!r} is not a term of the formula. {suggestion(str(x), plain)}"
        )
    code, label = found[0], scope.label(found[0])
    if is_special(code):
        raise FormulaValidError(
            f"{label} has a shape already. Write its variable alone, or name another term as x."
        )
    columns = set(scope.columns_in(code))
    for term in (own for own in terms if own != (code,)):
        if columns & {name for part in term for name in scope.columns_in(part)}:
            raise FormulaValidError(
                f"{label} also enters through {':'.join(map(scope.label, term))}, so its shape "
                "cannot be judged alone. Remove that term, or take one group at a time."
            )
    return code


def formulas(data: Dataset, code: str, x: Number, values: Array) -> dict[str, str]:
    """A logarithm needs positive numbers."""
    rest = [":".join(term) for term in data.syntax.terms if term not in ((), (code,))]
    found, terms = {}, {name: shape.term for name, shape in SHAPES.items()}
    for name, own in (terms | {UNLISTED: _UNLISTED_TERM}).items():
        if name != "log" or (x.kind == "number" and values.min() > 0):
            right = " + ".join(filter(None, [own.format(code), *rest])) or "1"
            found[name] = data.formula.restore(f"{' + '.join(data.syntax.left)} ~ {right}")
    return found
