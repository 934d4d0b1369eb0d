"""From a formula's calls to its terms."""

import ast
import inspect
from functools import cache

from formulavalid import limits
from formulavalid.data.formula.covariates import Covariates
from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.scope import Expression
from formulavalid.data.formula.survival import strata_terms, survival_codes
from formulavalid.data.formula.syntax import called_name, expression_tree
from formulavalid.design.context import Context
from formulavalid.design.ordinary import Ordinary
from formulavalid.design.random import absorb_largest, absorbed_term
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.numerics.arrays import Array
from formulavalid.terms.registry import FUNCTIONS

_signature = cache(inspect.signature)


def is_special(code: str) -> bool:
    return called_name(expression_tree(code)) in FUNCTIONS


def build_term(code: str, context: Context) -> Term:
    """The term that a call such as ``pwl(x, breaks=2)`` describes."""
    call, label = expression_tree(code), context.scope.formula.restore(code)
    assert isinstance(call, ast.Call)
    builder = FUNCTIONS[called_name(call) or ""].build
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
    arguments: dict[str, object] = {}
    for name, node in list(bound.arguments.items())[2:]:
        if signature.parameters[name].annotation not in (str, str | None):
            arguments[name] = context.scope.evaluate(Expression(ast.unparse(node)))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            raise FormulaValidError(f"In {label}, write the column {node.value} without quotes.")
        elif ast.unparse(node) != "None" or name == options[0]:
            arguments[name] = ast.unparse(node)
    return builder(context, label, **arguments)


def build_terms(data: Dataset, weights: Array) -> tuple[list[Term], Context]:
    interacting = {code for term in data.syntax.terms if len(term) > 1 for code in term}
    # Tests of a main effect alone would speak only of the reference level, so a term that also
    # stands in an interaction is fitted as plain columns.
    special = [
        t for t in data.syntax.terms if len(t) == 1 and is_special(t[0]) and t[0] not in interacting
    ]
    apart = [*special, *strata_terms(data.syntax)]
    ordinary = [term for term in data.syntax.terms if term not in apart]
    if survival_codes(data.syntax) and () not in ordinary:
        raise FormulaValidError(
            "A Cox model has no intercept to leave out: remove the '- 1' or '0 +'."
        )
    for code in interacting:
        function = FUNCTIONS.get(called_name(expression_tree(code)) or "")
        if function and function.interaction_advice:
            raise FormulaValidError(
                f"{data.scope.label(code)} cannot be part of an interaction. "
                f"{function.interaction_advice}"
            )
    covariates = Covariates(ordinary, data.scope)
    first = Ordinary.learn(covariates)
    context = Context(data.scope, weights, covariates, through_origin=first.constant is None)
    context.keep(covariates, covariates.matrix)
    built = [build_term(code, context) for (code,) in special]
    needing = [term.label for term in built if term.needs_constant]
    needing += [
        f"In an interaction, {data.scope.label(code)}" for code in interacting if is_special(code)
    ]
    if (needing and context.through_origin) or (
        not ordinary and all(term.is_random for term in built)
    ):
        raise FormulaValidError(
            f"{[*needing, 'The formula'][0]} needs the intercept: remove the '- 1' or '0 +'. Only "
            "poly and a single continuous pwl can pass through the origin."
        )
    return absorb_largest([first, *(own for term in built for own in (term, *term.parts))]), context


def check_size(terms: list[Term], ordinary: int) -> None:
    sizes = {term.label: term.size for term in terms if term.size}
    total, subjects = ordinary + sum(sizes.values()), absorbed_term(terms)
    cells = total * subjects.count * subjects.subject_size if subjects else 0
    if sizes and (total > limits.COEFFICIENTS or cells > limits.DENSE_CELLS):
        raise FormulaValidError(
            f"The model has {total:,} shared coefficients, most in "
            f"{max(sizes, key=lambda k: sizes[k])}. "
            f"The limits are {limits.COEFFICIENTS:,}, and {limits.DENSE_CELLS:,} for their product "
            "with the subjects' own."
        )
