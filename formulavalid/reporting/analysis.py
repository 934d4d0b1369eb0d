"""What every analysis has: cautions at the top, and references and a record at the end."""

import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

from formulavalid.reporting.blocks import Element, Heading, Note
from formulavalid.reporting.document import Analysis
from formulavalid.reporting.references import Method
from formulavalid.version import __version__


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels")}
    return {
        "formulavalid": __version__,
        "Python": platform.python_version(),
        **libraries,
    }


def analysis(
    title: str,
    attrs: dict[str, str],
    body: list[Element],
    methods: Sequence[Method],
    rows: str,
    resampling: str = "",
    seed: int | None = None,
    warnings: Sequence[str] = (),
) -> Analysis:
    """`body`, which opens with the verdict, between the parts that every analysis has."""
    blocks: list[Element] = [Note(warning, "warning") for warning in warnings]
    blocks += [body[0], *([Note(f"Data: {attrs['source']}")] if "source" in attrs else [])]
    text = " ".join(dict.fromkeys(method.text for method in methods if method.text))
    text += f" Computations used formulavalid {__version__}."
    blocks += [*body[1:], Heading("Methods"), Note(text.strip())]
    cited = sorted({reference for method in methods for reference in method.references})
    blocks += [Note(str(reference), "small") for reference in cited]
    software = ", ".join(f"{name} {number}" for name, number in _versions().items())
    lines = [rows, resampling, "" if seed is None else f"Seed: {seed}.", f"Versions: {software}."]
    blocks += [Heading("Record"), *(Note(line, "small") for line in lines if line)]
    return Analysis(title, blocks, {"seed": seed, "versions": _versions()}, attrs.get("path"))
