"""Column names in formula text: backticks, Q("..."), and names that Python cannot take.

Each awkward name is swapped for an alias before parsing, so a name is only ever looked up and
never evaluated.
"""

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from formulavalid import limits
from formulavalid.errors import FormulaValidError

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_TOKEN = re.compile(
    rf"""`(?P<ticked>[^`]+)`
    | (?<![\w.])Q\(\s*(?P<quoted>{_STRING})\s*\)
    | {_STRING}
    | (?<![\w.])[^\W\d]\w*\.(?P<dotted>(?:poly|pwl|ps|ranef|step)\s*\()
    | (?<![\w.])(?P<bare>[^\W\d]\w*)(?!\w)(?P<after>\s*(?:\(|=(?!=)|\.))?""",
    re.VERBOSE,
)
_ALIAS = re.compile(r"_column(\d+)_")
_OPERATORS = {"and", "or", "not", "in", "is", "if", "else", "for", "True", "False", "None"}


@dataclass(frozen=True)
class AliasedFormula:
    """`code` is the formula with aliases; alias i stands for `columns[i]`, as `written[i]`."""

    code: str
    columns: tuple[str, ...]
    written: tuple[str, ...]

    def restore(self, code: str) -> str:
        """Code with the names as the user wrote them."""
        return _ALIAS.sub(lambda match: self.written[int(match[1])], code)

    def column(self, name: str) -> str | None:
        """The column behind an alias."""
        match = _ALIAS.fullmatch(name)
        return self.columns[int(match[1])] if match else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def _checked(formula: str) -> str:
    if not isinstance(formula, str):
        raise FormulaValidError("The formula must be a string, such as 'y ~ pwl(x)'.")
    if len(formula) > limits.FORMULA_LENGTH:
        raise FormulaValidError(
            f"The formula has {len(formula):,} characters; the limit is {limits.FORMULA_LENGTH:,}."
        )
    return formula


def _literal(match: re.Match[str]) -> str:
    try:
        return str(match["ticked"] or ast.literal_eval(match["quoted"]))
    except SyntaxError, ValueError:
        raise FormulaValidError(
            f"The name {match[0]} cannot be read. Put it in backticks."
        ) from None


def _is_variable(match: re.Match[str]) -> bool:
    after = (match["after"] or "").strip()
    return after not in ("(", "=") and match["bare"] not in _OPERATORS and match[0] != "np."


def mentioned(formula: str) -> list[str]:
    """The names in a formula that may be columns."""
    found = [
        match["bare"] or _literal(match)
        for match in _TOKEN.finditer(_checked(formula))
        if match["ticked"] or match["quoted"] or (match["bare"] and _is_variable(match))
    ]
    return list(dict.fromkeys(found))


def alias_columns(formula: str, names: Collection[str]) -> AliasedFormula:
    """Swap every reference to a column for an alias, and drop the `fv.` of a dotted term."""
    folded = {_fold(name): name for name in names} | {name: name for name in names}
    aliases: dict[str, tuple[int, str]] = {}

    def swap(match: re.Match[str]) -> str:
        if match["dotted"]:
            return match[0] if match[0].startswith(("np.", "numpy.")) else match["dotted"]
        if match["ticked"] or match["quoted"]:
            name, written, after = _literal(match), match[0], ""
        elif match["bare"] and _is_variable(match):
            name, written, after = match["bare"], match["bare"], match["after"] or ""
            taken = keyword.iskeyword(name) or _ALIAS.search(name)
            if name not in folded and _fold(name) not in folded and not taken:
                return match[0]
        else:
            return match[0]
        column = folded.get(name) or folded.get(_fold(name), name)
        return f"_column{aliases.setdefault(column, (len(aliases), written))[0]}_{after}"

    code = _TOKEN.sub(swap, _checked(formula))
    return AliasedFormula(code, tuple(aliases), tuple(written for _, written in aliases.values()))
