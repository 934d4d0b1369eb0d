"""What is to be fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulavalid.data.formula.survey import Survey
from formulavalid.data.formula.variables import Points
from formulavalid.design.ordinary import Ordinary
from formulavalid.design.random import absorbed_term
from formulavalid.design.term import Term
from formulavalid.families.base import Family
from formulavalid.fitting.noise import PLAIN, Noise
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Problem:
    """`terms[0]` holds the ordinary terms. The dispersion is kept within `scale_bounds`.

    A binomial `y` is a proportion, and its `trials` are a factor of the `weights`. A mixed model
    is fitted by generalised least squares under `noise`.

    A `survey`'s `sampling` weights are such a factor too. Its curves are smoothed as if there were
    `design_effect` times fewer rows.
    """

    y: Array
    weights: Array
    terms: tuple[Term, ...]
    points: Points
    family: Family
    offset: Array | float = 0.0
    scale_bounds: tuple[float, float] = (0.0, np.inf)
    clusters: Array | None = None
    reml: bool = True
    trials: Array | float = 1.0
    noise: Noise = PLAIN
    sampling: Array | float = 1.0
    survey: Survey | None = None
    design_effect: float = 1.0

    @property
    def ordinary(self) -> Ordinary:
        assert isinstance(self.terms[0], Ordinary)
        return self.terms[0]

    @property
    def is_mixed(self) -> bool:
        return any(term.is_random or term.penalties for term in self.terms)

    @property
    def is_least_squares(self) -> bool:
        return self.family.is_linear and not self.is_mixed

    @property
    def is_integrated(self) -> bool:
        """Whether subjects' effects must be integrated out numerically. A correlation within
        subjects has no such likelihood, and is fitted by the working model alone."""
        has_subjects = not self.family.is_linear and absorbed_term(self.terms) is not None
        return has_subjects and self.noise.correlation is None

    @cached_property
    def is_survival(self) -> bool:
        """Whether each row is a spell of time that may end in an event. An early event has a huge
        Pearson residual, so those residuals show nothing of the errors."""
        is_rate = self.family.link.is_log and bool(np.ndim(self.offset))
        return self.family.has_baseline or (is_rate and self.family.is_binary(self.y))

    @property
    def scale_is_known(self) -> bool:
        return self.scale_bounds[0] == self.scale_bounds[1]

    @property
    def own_weights(self) -> Array:
        """Those that say how precise each row is."""
        return self.weights / self.sampling if np.ndim(self.sampling) else self.weights

    def loglike(self, mean: Array, scale: float) -> float:
        return self.family.loglike(self.y, mean, self.weights, self.trials, scale)

    def each[Kind: Term](self, kind: type[Kind]) -> Iterator[Kind]:
        return (term for term in self.terms if isinstance(term, kind))

    def named[Kind: Term](self, term: Kind) -> Kind:
        """This problem's version of a term."""
        return next(own for own in self.each(type(term)) if own.label == term.label)

    def replacing(self, *terms: Term) -> Problem:
        new = {term.label: term for term in terms}
        return replace(self, terms=tuple(new.get(term.label, term) for term in self.terms))
