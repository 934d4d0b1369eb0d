"""`Surv(...)` and `strata(...)` in a formula. They are read, and never called."""

import ast
from typing import NoReturn

from formulavalid.data.formula.syntax import Syntax, called_name, expression_tree
from formulavalid.errors import FormulaValidError

_USAGE = "Write 'Surv(time, event) ~ x + strata(g)', or 'Surv(start, stop, event) ~ ...'."


def _misplaced(*arguments: object, **options: object) -> NoReturn:
    raise FormulaValidError(f"Surv and strata each stand alone, in a Cox model. {_USAGE}")


SURVIVAL_FUNCTIONS = {"Surv": _misplaced, "strata": _misplaced}


def _arguments(code: str, name: str) -> list[str]:
    call = expression_tree(code)
    if called_name(call) != name or not isinstance(call, ast.Call):
        return []
    if call.keywords or not call.args or (name == "Surv" and len(call.args) not in (2, 3)):
        raise FormulaValidError(f"{name} cannot take these arguments. {_USAGE}")
    return [ast.unparse(node) for node in call.args]


def survival_codes(syntax: Syntax) -> list[str]:
    """The code of the times and then the event; none unless the left side is `Surv`."""
    return _arguments(syntax.left[0], "Surv")


def strata_terms(syntax: Syntax) -> dict[tuple[str, ...], list[str]]:
    """A Cox model's terms that are strata, each with the code of its variables."""
    alone = [term for term in syntax.terms if len(term) == 1 and survival_codes(syntax)]
    return {term: codes for term in alone if (codes := _arguments(term[0], "strata"))}
