"""The one interface between a kind of term and the rest of the package."""

from collections.abc import Callable
from dataclasses import dataclass, field

lazy from matplotlib.axes import Axes

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.term import Term
from formulavalid.effects.any_effect import any_effect
from formulavalid.effects.findings import Findings
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.fitting.fit import Fit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.running import Test
from formulavalid.reporting.blocks import Element
from formulavalid.reporting.references import Method
from formulavalid.terms.nesting import Nesting

type _Draw[AnyFitted] = Callable[[Axes, AnyFitted, float], None]


@dataclass(frozen=True)
class Section[AnyFitted: FittedTerm[Term]]:
    """How a term is reported. `draw` gives its main figure, which `caption` describes.

    The float that these take is alpha.
    """

    draw: _Draw[AnyFitted]
    caption: Callable[[AnyFitted, float], str]
    blocks: Callable[[AnyFitted, float], list[Element]]
    methods: Callable[[AnyFitted], Method]


@dataclass(frozen=True)
class TermKind[AnyFitted: FittedTerm[Term]]:
    """Everything that is particular to terms of the class `term`.

    A first fit has the terms as they were built. Each kind may then `place` its non-linear
    parameters, `resize` its bases, and `select` among its sizes by tests at a level alpha. All
    kinds take one of these steps before any takes the next. The first two are taken again if
    the model is refitted under its errors, which are estimated from the `pilot` of a fit.

    `any_effect` and `nonlinear` serve `anova`. The second is needed only where the deciding test's
    null is not a straight line.
    """

    term: type[Term]
    fitted: type[AnyFitted]
    findings: Callable[[AnyFitted], Findings[AnyFitted]]
    tests: tuple[Test[AnyFitted], ...]
    section: Section[AnyFitted]
    any_effect: Callable[[AnyFitted, Settings], TestResult] = any_effect
    nonlinear: Callable[[AnyFitted, Settings], TestResult] | None = None
    nesting: Nesting = field(default_factory=Nesting)
    place: Callable[[Fit], Fit] = lambda fit: fit
    resize: Callable[[Fit], Fit] = lambda fit: fit
    pilot: Callable[[Fit], Fit] = lambda fit: fit
    select: Callable[[ErrorModel, float], ErrorModel] = lambda errors, alpha: errors


@dataclass(frozen=True)
class FormulaFunction:
    """A name in formulas. `build` makes a term of it, and `transform` stands for it elsewhere.

    `build` takes the context and the term's label, and then the call's arguments. Those annotated
    `str` get a variable's code, and the others their values.
    """

    build: Callable[..., Term]
    transform: Callable[..., object]
    # What to write instead, if the term may not stand in an interaction.
    interaction_advice: str = ""
