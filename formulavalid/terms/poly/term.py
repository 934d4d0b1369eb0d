"""poly(x, degree): polynomials orthogonal on the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from formulavalid import limits
from formulavalid.data.formula.variables import Number, Points
from formulavalid.design.blocks import Block, Parameters
from formulavalid.design.context import Context
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, whole_number
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import distinct_count
from formulavalid.terms.poly.orthogonal import OrthogonalPolynomials


def learn_polynomials(
    label: str, x: Array, weights: Array, degree: object, through_origin: bool = False
) -> tuple[OrthogonalPolynomials, Array]:
    degree = whole_number(f"The degree in {label}", degree, int(through_origin), limits.POLY_DEGREE)
    distinct = distinct_count(x, degree + 2)
    if distinct <= max(degree, 1):
        raise FormulaValidError(
            f"{label} needs at least {max(degree, 1) + 1} distinct values of x, but there are "
            f"{distinct}. The highest possible degree is {distinct - 1}."
        )
    return OrthogonalPolynomials.learn(x, weights, degree, through_origin)


@dataclass(frozen=True, eq=False)
class Polynomial(Term):
    """`training` holds the training x and the basis there, which is costly to make again."""

    x: Number
    degree: int
    polynomials: OrthogonalPolynomials
    training: tuple[Array, Array]
    needs_constant: ClassVar[bool] = False

    @property
    def axes(self) -> tuple[Number, ...]:
        return (self.x,)

    def of_degree(self, degree: int) -> Polynomial:
        return replace(self, degree=degree)

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        x = points[self.x.key]
        basis = self.training[1] if x is self.training[0] else self.polynomials.values(x)
        return Block.dense(basis[:, 1 : self.degree + 1])

    def parameters(self) -> Parameters:
        names = [f"{self.label}[{k}]" for k in range(1, self.degree + 1)]
        scale = 1 / self.polynomials.monic_scale[1 : self.degree + 1]
        return Parameters(names, np.eye(self.degree), scale=scale)


def build_polynomial(context: Context, label: str, x: str, degree: object) -> Term:
    variable, values = context.number(x)
    polynomials, basis = learn_polynomials(
        label, values, context.weights, degree, context.through_origin
    )
    return Polynomial(label, variable, len(polynomials.steps), polynomials, (values, basis))
