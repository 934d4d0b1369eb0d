"""What every analysis has: cautions at the top, and references and a record at the end."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import formulavalid
from formulavalid.reporting.blocks import Element, Heading, Note
from formulavalid.reporting.document import Analysis

# A methods paragraph cites these by their key.
_REFERENCES = {
    "Crainiceanu and Ruppert": "Crainiceanu CM, Ruppert D (2004). Likelihood ratio tests in linear "
    "mixed models with one variance component. J R Stat Soc B 66, 165–185.",
    "Currie et al.": "Currie ID, Durbán M, Eilers PHC (2004). Smoothing and forecasting mortality "
    "rates. Statistical Modelling 4, 279–298.",
    "Dronov and Fomenko": "Dronov SV, Fomenko AP (2017). A method for estimating the predictive "
    "power of a binary indicator. Izvestiya of Altai State University. "
    "doi:10.14258/izvasu(2017)4-15.",
    "Durbán 2010": "Durbán M (2010). Modelos mixtos de suavizado. "
    "Universidad Carlos III de Madrid.",
    "Eilers and Marx": "Eilers PHC, Marx BD (1996). Flexible smoothing with B-splines and "
    "penalties. Statistical Science 11, 89–121.",
    "Hudson": "Hudson DJ (1966). Fitting segmented curves whose join points have to be estimated. "
    "J Am Stat Assoc 61, 1097–1129.",
    "Kim et al.": "Kim HJ, Fay MP, Feuer EJ, Midthune DN (2000). Permutation tests for joinpoint "
    "regression with applications to cancer rates. Statistics in Medicine 19, 335–351.",
    "MacKinnon and White": "MacKinnon JG, White H (1985). Some heteroskedasticity-consistent "
    "covariance matrix estimators with improved finite sample properties. J Econometrics 29, "
    "305–325.",
    "Senko et al.": "Senko OV, Dzyba DS, Pigarova EA, Rozhinskaya LYa, Kuznetsova AV (2014). A "
    "method for evaluating validity of piecewise-linear models. Proc. KDIR 2014, 437–443. "
    "doi:10.5220/0005156904370443.",
}


@dataclass(frozen=True)
class Section:
    """How one kind of term is reported. Each function takes the term's findings and alpha.

    `draw` also takes the axes first, and gives the main figure, which `caption` describes.
    """

    draw: Callable[..., None]
    caption: Callable[[Any, float], str]
    blocks: Callable[[Any, float], list[Element]]
    methods: Callable[[Any], str]


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels")}
    return {
        "formulavalid": formulavalid.__version__,
        "Python": platform.python_version(),
        **libraries,
    }


def analysis(
    title: str,
    attrs: dict[str, Any],
    body: list[Element],
    methods: Sequence[str],
    rows: str,
    resampling: str = "",
    seed: int | None = None,
    warnings: Sequence[str] = (),
) -> Analysis:
    """`body`, which opens with the verdict, between the parts that every analysis has."""
    blocks: list[Element] = [Note(warning, "warning") for warning in warnings]
    blocks += [body[0], *([Note(f"Data: {attrs['source']}")] if "source" in attrs else [])]
    text = " ".join(dict.fromkeys(filter(None, methods)))
    text += f" Computations used formulavalid {formulavalid.__version__}."
    blocks += [*body[1:], Heading("Methods"), Note(text.strip())]
    blocks += [Note(reference, "small") for key, reference in _REFERENCES.items() if key in text]
    software = ", ".join(f"{name} {number}" for name, number in _versions().items())
    lines = [rows, resampling, "" if seed is None else f"Seed: {seed}.", f"Versions: {software}."]
    blocks += [Heading("Record"), *(Note(line, "small") for line in lines if line)]
    return Analysis(title, blocks, {"seed": seed, "versions": _versions()}, attrs.get("path"))
