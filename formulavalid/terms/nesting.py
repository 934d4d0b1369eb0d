"""Whether a term lies within another model, and what it adds to a simpler one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.blocks import Block
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError
from formulavalid.fitting.fit import Fit
from formulavalid.inference.alternatives import Alternative, random_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.permutation import Refit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise


class NotNested(FormulaValidError):
    """The simple model can do something that the complex one cannot."""


@dataclass(frozen=True)
class Addition:
    """What one term of a complex model adds to a simple one, beyond free columns.

    Its `alternative` is tested jointly with the other additions to the mean. `alone` is a sharper
    test, and `closest_resid` the residuals of the nearest simple model, for where it is the only
    one. `penalised` holds its columns if they have unit variances. An addition to the subjects'
    variances has no alternative, and is tested `apart`.
    """

    term: Term
    alternative: Callable[[NullModel], Alternative] | None = None
    alone: Callable[[Settings], TestResult] | None = None
    closest_resid: Callable[[], Array] | None = None
    penalised: Block | None = None
    apart: Callable[[Settings], TestResult] | None = None


def outside_span(columns: Array, span: list[Array]) -> Array:
    """Mask of the columns that are not combinations of `span`."""
    basis = orthonormalise(np.hstack(span))[0]
    centred = columns - basis[:, :1] @ (basis[:, :1].T @ columns)
    rest = centred - basis @ (basis.T @ centred)
    size = 1e-12 * np.sum(centred**2, axis=0) + 1e-26 * np.sum(columns**2, axis=0)
    return np.asarray(np.sum(rest**2, axis=0) > size)


class Nesting:
    """The rules for a term that is a set of free columns."""

    def check(self, term: Term, simple: Fit, complex_: Fit) -> None:
        """Raise `NotNested`, with a clause, unless `complex_` can do whatever `term` can."""
        points = complex_.problem.points
        span = [
            complex_.block(own).to_array()
            if own.axes and own.penalties
            else own.fixed_columns(points)
            for own in complex_.problem.terms
        ]
        if (outside := outside_span(term.fixed_columns(simple.problem.points), span)).any():
            raise NotNested(f"nothing there can stand for {term.owner(int(np.argmax(outside)))}")

    def addition(self, term: Term, simple: ErrorModel, complex_: ErrorModel) -> Addition | None:
        return None

    def refit(self, complex_: ErrorModel) -> Refit | None:
        """For permutation tests, where terms of this kind have something to search for."""
        return None


class PenalisedNesting(Nesting):
    """A penalised or random term lies within one that varies with the same things, or more."""

    def check(self, term: Term, simple: Fit, complex_: Fit) -> None:
        peers = (own for own in complex_.problem.terms if own.is_random == term.is_random)
        if not any(term.features <= own.features for own in peers):
            raise NotNested(f"nothing there can stand for {term.label}")

    def is_new(self, term: Term, simple: Fit) -> bool:
        return all(term.features != own.features for own in simple.problem.terms)

    def addition(self, term: Term, simple: ErrorModel, complex_: ErrorModel) -> Addition | None:
        if not self.is_new(term, simple.fit):
            return None
        block = term.standardised(complex_.fit.block(term))
        return Addition(term, partial(random_columns, block=block), penalised=block)
