"""Parsing with patsy, and refusing what patsy would silently misread."""

import ast
import math
import re
import sys
import tokenize
from dataclasses import dataclass
from functools import lru_cache

import patsy
from patsy.desc import Evaluator
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from formulavalid import limits
from formulavalid.data.formula.names import AliasedFormula
from formulavalid.errors import FormulaValidError


@dataclass(frozen=True)
class Syntax:
    """The code of each factor: `left` of the tilde, and in each of the `terms` right of it."""

    left: tuple[str, ...]
    terms: tuple[tuple[str, ...], ...]

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys([*self.left, *(code for term in self.terms for code in term)]))


@lru_cache(maxsize=4096)
def expression_tree(code: str) -> ast.expr:
    return ast.parse(code.strip(), mode="eval").body


def called_name(node: ast.AST) -> str | None:
    """The function's name, if `node` is a plain call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


@lru_cache(maxsize=4096)
def compared_with_text(code: str) -> frozenset[str]:
    """The names that `code` treats as labels: in C(), beside a string, or through `.str`."""
    names: set[str] = set()
    for node in ast.walk(expression_tree(code)):
        has_text = isinstance(node, ast.Compare | ast.Call) and any(
            isinstance(part, ast.Constant) and isinstance(part.value, str)
            for part in ast.walk(node)
        )
        operands: list[ast.expr] = []
        if isinstance(node, ast.Compare) and has_text:
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and called_name(node) == "C":
            operands = node.args[:1]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and has_text:
            operands = [node.func.value]
        elif isinstance(node, ast.Attribute) and node.attr in ("str", "cat"):
            operands = [node.value]
        names |= {operand.id for operand in operands if isinstance(operand, ast.Name)}
    return frozenset(names)


def _count_terms(node: ParseNode, formula: AliasedFormula) -> int:
    """An upper bound on the terms that a parse tree expands to."""
    sizes = [_count_terms(child, formula) for child in node.args]
    if node.type == "**" and node.args[1].type in ("NUMBER", "ONE"):
        power = node.args[1].token.extra
        if sizes[0] == 1:
            base = formula.restore(node.args[0].origin.relevant_code())
            raise FormulaValidError(
                f"In a formula, {base}**{power} is just {base}. Write I({base}**{power}) for the "
                f"power, or poly({base}, {power}) for a polynomial."
            )
        # patsy lists every product before it merges the repeats.
        return int(min(sizes[0] ** min(float(power), 20) / 50, 1e9)) + sum(
            math.comb(sizes[0], k) for k in range(1, int(min(float(power), 20)) + 1)
        )
    if node.type in ("*", ":"):
        return math.prod(sizes) + (sum(sizes) if node.type == "*" else 0)
    return sum(sizes) or 1


def _check_habits(code: str, formula: AliasedFormula) -> None:
    """Refuse R's spellings that are valid Python with another meaning."""
    tree = expression_tree(code)

    def text(node: ast.AST) -> str:
        return formula.restore(ast.unparse(node))

    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr):
        slope = "" if isinstance(tree.left, ast.Constant) else f", slope={text(tree.left)}"
        raise FormulaValidError(
            f"For the random effect ({text(tree)}), write ranef({text(tree.right)}{slope})."
        )
    for node in ast.walk(tree):
        is_xor = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor)
        if is_xor and isinstance(node, ast.BinOp) and not isinstance(node.left, ast.Compare):
            base, power = text(node.left), text(node.right)
            raise FormulaValidError(
                f"In Python, {base}^{power} is not a power. Write I({base}**{power}), "
                f"or poly({base}, {power}) for a polynomial."
            )
        is_tensor = isinstance(node, ast.Call) and called_name(node) == "te"
        if is_tensor and isinstance(node, ast.Call) and not any(map(called_name, node.args)):
            raise FormulaValidError(f"For a surface, write ps({', '.join(map(text, node.args))}).")


@lru_cache(maxsize=256)
def parse(formula: AliasedFormula) -> Syntax:
    """Split a formula into its factors."""
    shown = formula.restore(formula.code)
    shown = shown if len(shown) < 200 else shown[:200] + "..."
    if "~" not in formula.code:
        raise FormulaValidError(f"The formula {shown!r} needs a '~', as in 'y ~ pwl(x)'.")
    if "#" in formula.code and not any(quote in formula.code for quote in "'\""):
        raise FormulaValidError(f"The formula {shown!r} has a '#'. Put such a name in backticks.")
    if re.search(r"\bbreak\s*=(?!=)", formula.code):
        raise FormulaValidError(
            "pwl has no option 'break'. Write breaks= for a count, or at= for positions."
        )
    recursion = sys.getrecursionlimit()
    try:
        # patsy recurses once per term.
        sys.setrecursionlimit(recursion + 2 * len(formula.code))
        tree = parse_formula(formula.code)
        if _count_terms(tree, formula) > limits.FORMULA_TERMS:
            raise FormulaValidError(
                f"The formula expands to more than {limits.FORMULA_TERMS:,} terms, the limit."
            )
        description = Evaluator().eval(tree, require_evalexpr=False)
        syntax = Syntax(
            tuple(factor.code for term in description.lhs_termlist for factor in term.factors),
            tuple(tuple(f.code for f in term.factors) for term in description.rhs_termlist),
        )
        for code in syntax.factors:
            _check_habits(code, formula)
    except FormulaValidError:
        raise
    except (
        patsy.PatsyError,
        SyntaxError,
        tokenize.TokenError,
        ValueError,
        AssertionError,
        MemoryError,
    ) as error:
        cause = (
            getattr(error, "message", None)
            or getattr(error, "msg", None)
            or str(error)
            or "unexpected text"
        )
        raise FormulaValidError(
            f"The formula {shown!r} cannot be read: {formula.restore(str(cause))}. "
            "Put a column name that has spaces or symbols in backticks, as in `25(OH)D`."
        ) from None
    finally:
        sys.setrecursionlimit(recursion)
    if not syntax.left:
        raise FormulaValidError(f"The formula {shown!r} needs a response left of the '~'.")
    return syntax
