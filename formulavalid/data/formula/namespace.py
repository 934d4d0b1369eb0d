"""What the names in a formula mean, other than columns."""

import ast
import builtins
import importlib
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType, LazyImportType, ModuleType

import numpy as np
import patsy.builtins

from formulavalid.data.formula.names import AliasedFormula
from formulavalid.data.formula.pickling import portable
from formulavalid.data.formula.syntax import called_name, expression_tree
from formulavalid.errors import PACKAGE_FOLDER, FormulaValidError, suggestion

_STANDARD: dict[str, object] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    "np": np,
}
_FROM_R = {
    "s": "ps({})",
    "ti": "ps({})",
    "t2": "ps({})",
    "ns": "ps({})",
    "seg": "pwl({})",
    "factor": "C({})",
    "offset": "the option offset=, or exposure= for counts, instead",
    "cbind": "'successes + failures ~ ...' instead",
}


def caller_variables() -> Mapping[str, object]:
    """The variables of the nearest frame outside this package."""
    frame: FrameType = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    return ChainMap(dict(frame.f_locals), frame.f_globals)


class Namespace(dict[str, object]):
    """The values that a formula uses. Modules and patsy's own names are pickled by name."""

    def __reduce__(self) -> tuple[object, ...]:
        standard = [name for name, value in self.items() if _STANDARD.get(name, self) is value]
        modules = {k: v.__name__ for k, v in self.items() if isinstance(v, ModuleType)}
        rest = {k: portable(v) for k, v in self.items() if k not in modules and k not in standard}
        return _restore, (rest, standard, modules)


def _restore(values: dict[str, object], standard: list[str], modules: dict[str, str]) -> Namespace:
    imported = {name: importlib.import_module(module) for name, module in modules.items()}
    return Namespace(values | {name: _STANDARD[name] for name in standard} | imported)


def _loaded(value: object) -> object:
    """The caller's `lazy` import is a stand-in until its first use."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def resolve(
    codes: list[str],
    formula: AliasedFormula,
    columns: list[str],
    terms: Mapping[str, object],
    caller: Mapping[str, object],
) -> Namespace:
    """Find every name in `codes` that is not a column."""
    found = Namespace()
    for code in codes:
        nodes = list(ast.walk(expression_tree(code)))
        calls = {called_name(node): node for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        for name in (node.id for node in names if node.id not in local):
            if formula.column(name) is not None:
                continue
            called = name in calls
            # A number that happens to be called `log` or `C` must not hide the function.
            spaces = [terms if called else {}, caller, _STANDARD, vars(builtins)]
            if name in ("C", "I") and called:
                spaces = [_STANDARD]
            values = [_loaded(space[name]) for space in spaces if name in space]
            values = [value for value in values if callable(value) or not called]
            if values and (name != code or not callable(values[0])):
                found[name] = values[0]
            elif not called:
                raise FormulaValidError(f"There is no column {name!r}. {suggestion(name, columns)}")
            elif name in _FROM_R:
                arguments = formula.restore(", ".join(map(ast.unparse, calls[name].args)))
                advice = _FROM_R[name].format(arguments)
                raise FormulaValidError(f"{name}() is R's spelling. Write {advice}.")
            else:
                advice = suggestion(name, [*terms, *_STANDARD])
                raise FormulaValidError(f"The formula calls {name}(), which is unknown. {advice}")
    return found
