"""Users' text, made harmless in Markdown and in LaTeX. Jinja2 does this for HTML."""

import re
import unicodedata

_MARKDOWN = re.compile(r"([\\`*_\[\]|#!{}])")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "~": "&#126;"}
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        (  # noqa: SIM905
            "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi "
            "rho sigma tau "
            "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
        ).split(),
        strict=True,
    )
)
_MATH = {
    "≤": r"\le",
    "≥": r"\ge",
    "∞": r"\infty",
    "−": "-",
    "√": r"\surd",
    "≈": r"\approx",
    "≠": r"\ne",
}
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"${code}$" for char, code in _MATH.items()},
    **{char: f"$\\{name}$" for char, name in _GREEK.items()},
    **{char: f"{{{char}}}" for char in "[]*-,"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "ₐ": "$_a$",
}
_CYRILLIC = re.compile(r"([Ѐ-џҐґ]+)")
# Latin letters and signs that LaTeX's own fonts lack.
_UNSET = "ĦħĸĿŀŉŦŧſ"


def markdown(text: str) -> str:
    text = _MARKDOWN.sub(r"\\\1", " ".join(str(text).split()))
    text = re.sub(r"[&<>$~]", lambda match: _ENTITIES[match[0]], text)
    # At the start of a line, these would begin a list.
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", text)


def _latex_character(char: str) -> str:
    if char in _LATEX:
        return _LATEX[char]
    if (" " <= char <= "~" or "¡" <= char <= "ž" or char in "‘’“”€") and char not in _UNSET:
        return char
    plain = unicodedata.normalize("NFKC", char)
    return (
        latex(plain)
        if plain != char
        else f"\\fvchar{{{char if char.isprintable() else '?'}}}{{{ord(char):04X}}}"
    )


def latex(text: str) -> str:
    """Text for any LaTeX engine. Scripts that it has no font for are set as their code points."""
    parts = _CYRILLIC.split(re.sub(r"\s+", " ", str(text)))
    return "".join(
        f"\\fvcyrillic{{{part}}}{{{' '.join(f'{ord(c):04X}' for c in part)}}}"
        if i % 2
        else "".join(map(_latex_character, part))
        for i, part in enumerate(parts)
    )
