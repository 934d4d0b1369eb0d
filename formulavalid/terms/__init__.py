"""The formula terms. To add one, write its `build` function and list it here."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.formula.scope import Expression
from formulavalid.formula.syntax import called_name, expression_tree
from formulavalid.terms import poly, ps, pwl, ranef, transforms
from formulavalid.terms.base import Context, Term
from formulavalid.terms.ranef import RandomEffect

# A builder's parameters annotated `str` take a variable's code; the others take values.
BUILDERS: dict[str, Callable[..., Term]] = {
    "poly": poly.build,
    "ps": ps.build,
    "pwl": pwl.build,
    "ranef": ranef.build,
}
FUNCTIONS = {name: getattr(transforms, name) for name in BUILDERS}
_signature = cache(inspect.signature)


def is_special(code: str) -> bool:
    return called_name(expression_tree(code)) in BUILDERS


def build_term(code: str, context: Context) -> Term:
    """The term that a call such as ``pwl(x, breaks=2)`` describes."""
    call, label = expression_tree(code), context.scope.formula.restore(code)
    assert isinstance(call, ast.Call)
    builder = BUILDERS[called_name(call) or ""]
    signature = _signature(builder)
    options = list(signature.parameters)[2:]
    keywords = {str(keyword.arg): keyword.value for keyword in call.keywords}
    for name in keywords:
        if name not in options:
            raise FormulaValidError(f"{label} has no option {name!r}. {suggestion(name, options)}")
    try:
        bound = signature.bind(context, label, *call.args, **keywords)
    except TypeError as error:
        raise FormulaValidError(f"{label}: {error}.") from None
    arguments: dict[str, Any] = {}
    for name, node in list(bound.arguments.items())[2:]:
        if signature.parameters[name].annotation not in (str, str | None):
            arguments[name] = context.scope.evaluate(Expression(ast.unparse(node)))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            raise FormulaValidError(f"In {label}, write the column {node.value} without quotes.")
        elif ast.unparse(node) != "None" or name == options[0]:
            arguments[name] = ast.unparse(node)
    return builder(context, label, **arguments)


def absorb_largest(terms: list[Term]) -> list[Term]:
    """Mark the random term that is to be eliminated subject by subject."""
    random = [term for term in terms if isinstance(term, RandomEffect)]
    if not random:
        return terms
    largest = max(random, key=lambda term: (term.x is not None, term.count))
    groupings = [(term.group.key, term.within and term.within.key) for term in random]
    for term, grouping in zip(random, groupings, strict=True):
        if term is largest:
            continue
        if groupings.count(grouping) > 1:
            raise FormulaValidError(
                f"{term.label} repeats the random intercept of another term on {term.group.label}. "
                "Keep only the fuller one."
            )
        if term.x is not None:
            raise FormulaValidError(
                f"Only one random term can have slopes or curves, but both {term.label} and "
                f"{largest.label} do. Reduce one to a random intercept."
            )
    return [replace(largest, absorbed=True) if term is largest else term for term in terms]
