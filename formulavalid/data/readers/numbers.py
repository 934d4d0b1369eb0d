"""Numbers as people write them: with either decimal mark, grouped digits, or brackets."""

import re
from collections.abc import Iterable

from formulavalid.data.readers.sheet import ReadOptions, Sheet
from formulavalid.errors import FormulaValidError

_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", " '’" + other) for mark, other in (".,", ",.")}
_PLAIN_SIGNS = str.maketrans("−–０１２３４５６７８９．，－＋", "--0123456789.,-+")
_NEGATIVE = re.compile(r"^(?:\(([\d., ]+)\)|([\d., ]+)-)$")
_PLAIN = re.compile(r"-?(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def _tidy(text: str) -> str:
    """With plain digits, and a leading minus for the accountants' (1.5) and 1.5-."""
    text = " ".join(text.translate(_PLAIN_SIGNS).split())
    return _NEGATIVE.sub(r"-\1\2", text) if text[-1:] in ")-" else text


def readings(text: str) -> dict[str, str]:
    """For each decimal mark under which `text` is a number, that number as Python writes it."""
    text = _tidy(text)
    return {
        mark: text.translate(_TO_PYTHON[mark])
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def proven_decimal(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some text is a number under it alone and none under the other alone."""
    marked = {text for text in texts if "," in text or "." in text}
    proven = {mark for found in map(readings, marked) if len(found) == 1 for mark in found}
    return proven.pop() if len(proven) == 1 else None


def as_numerals(
    texts: list[str], name: str, sheet: Sheet, options: ReadOptions
) -> list[str] | None:
    """A column's texts as Python writes numbers, or None if one of them is not a number."""
    usual = options.decimal or sheet.decimal
    if usual == "." and all(map(_PLAIN.fullmatch, texts)):
        return texts
    found = []
    for text in texts:
        found.append(readings(text))
        if not found[-1]:
            return None
    marks = [mark for mark in options.decimal or ".," if all(mark in own for own in found)]
    if not marks:
        odd = next(t for t, own in zip(texts, found, strict=True) if (usual or ".") not in own)
        raise FormulaValidError(
            f"{name!r} has {odd!r}, whose decimal mark differs from that of the other values."
        )
    doubtful = next(
        (t for t, own in zip(texts, found, strict=True) if len(set(own.values())) > 1), ""
    )
    if len(marks) == 2 and doubtful:
        # With commas between fields, "1,234" could be either, whatever the other columns use.
        if usual is None or ("," in doubtful and usual == "." and sheet.sep == ","):
            raise FormulaValidError(
                f"{name!r} is ambiguous: in {doubtful!r}, the mark may separate decimals or "
                "thousands. Name the decimal mark with decimal='.' or ',' (--decimal)."
            )
        marks = [usual]
    return [own[marks[0]] for own in found]
