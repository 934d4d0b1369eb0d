"""The training rows, as the terms learn from them."""

from dataclasses import dataclass, field
from typing import Protocol

from formulavalid.data.formula.covariates import Covariates
from formulavalid.data.formula.scope import Scope
from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array


class Readable(Protocol):
    """Anything that can be read again from new rows."""

    @property
    def key(self) -> str: ...

    @property
    def codes(self) -> list[str]:
        """The formula code that it evaluates."""

    def read(self, scope: Scope) -> Array: ...


@dataclass
class Context:
    """The training rows as the terms learn from them."""

    scope: Scope
    weights: Array
    covariates: Covariates
    through_origin: bool
    points: Points = field(default_factory=dict)
    variables: dict[str, Readable] = field(default_factory=dict)
    with_means: set[str] = field(default_factory=set)

    def keep(self, variable: Readable, values: Array) -> None:
        self.points[variable.key], self.variables[variable.key] = values, variable

    def number(self, code: str) -> tuple[Number, Array]:
        variable, values = Number.learn(code, self.scope)
        if len(values) > 1 and values.min() == values.max():
            raise FormulaValidError(
                f"{variable.label!r} is constant in the rows used, so it has no slope or shape."
            )
        self.keep(variable, values)
        return variable, values

    def factor(self, code: str, open_ended: bool = False) -> tuple[Factor, Array]:
        variable, codes = Factor.learn(code, self.scope, open_ended)
        self.keep(variable, codes)
        return variable, codes

    def claim_means(self, factor: Factor) -> bool:
        """Whether a term must give each level its mean, since no earlier one does."""
        taken = factor.key in self.with_means or self.covariates.has_means_of(factor, self.scope)
        self.with_means.add(factor.key)
        return not taken
