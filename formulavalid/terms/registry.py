"""The formula terms. To add one, write its `build` function and list it here."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from formulavalid.data.formula.scope import Expression
from formulavalid.data.formula.syntax import called_name, expression_tree
from formulavalid.design.term import Context, Term
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.terms import transforms
from formulavalid.terms.poly.term import build_polynomial
from formulavalid.terms.ps.build import build_spline
from formulavalid.terms.pwl.term import build_broken_line
from formulavalid.terms.ranef.term import RandomEffect, build_random_effect

# A builder's parameters annotated `str` take a variable's code; the others take values.
BUILDERS: dict[str, Callable[..., Term]] = {
    "poly": build_polynomial,
    "ps": build_spline,
    "pwl": build_broken_line,
    "ranef": build_random_effect,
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
