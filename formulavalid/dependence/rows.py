"""Which rows are independent of which, and an order for them."""

import numpy as np

from formulavalid.dependence.axes import Axis
from formulavalid.design.random import absorbed_term, is_nested, random_terms
from formulavalid.design.term import Term
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.sorting import stacked_order

# An outer factor with fewer levels is left to the model, and the inner one gives the clusters.
_ENOUGH_CLUSTERS = 20
# With fewer clusters, their scores cannot show their own variance, and a model must.
_FEWEST_FOR_SANDWICH = 6


def _independent_units(problem: Problem) -> Array | None:
    subjects = absorbed_term(problem.terms)
    if problem.clusters is not None or subjects is None:
        return problem.clusters
    units = subjects.codes(problem.points)
    for term in sorted(random_terms(problem.terms), key=lambda term: -term.count):
        if term.count >= _ENOUGH_CLUSTERS and is_nested(units, term.codes(problem.points)):
            units = term.codes(problem.points)
    return units


class RowStructure:
    """`units` labels the `count` clusters that are independent of each other, where the rows are
    not, and `inner_terms` are the random terms that lie within them."""

    def __init__(self, problem: Problem, time: Axis | None) -> None:
        self._problem, self._time, self._orders = problem, time, dict[str, Array]()
        self.units = units = _independent_units(problem)
        self.count = 0 if units is None else int(units.max()) + 1
        self.inner_terms: list[Term] = [
            term
            for term in random_terms(problem.terms)
            if units is not None and is_nested(term.codes(problem.points), units)
        ]

    @property
    def has_many_units(self) -> bool:
        """Whether their own scores are to show their variance. In a survey and for survival times,
        they always are."""
        problem = self._problem
        only_way = problem.survey is not None or problem.is_survival
        return self.count >= (2 if only_way else _FEWEST_FOR_SANDWICH)

    @property
    def has_few_units(self) -> bool:
        """Whether a model must help. Under Cox's, it is that of their frailties."""
        problem = self._problem
        if problem.family.has_baseline and problem.survey is None:
            return 0 < self.count < _FEWEST_FOR_SANDWICH
        return self.units is not None and not self.has_many_units

    def order(self, key: str = "") -> Array:
        """An order of the rows that does not depend on the one they came in; first by `key`."""
        if key not in self._orders:
            problem, time = self._problem, self._time and self._time.values
            first = [problem.points[key]] if key else []
            others = [c for values in problem.points.values() for c in np.atleast_2d(values.T)]
            extras = [
                a for a in (problem.offset, problem.clusters, time) if isinstance(a, np.ndarray)
            ]
            self._orders[key] = stacked_order(
                [*first, problem.y, problem.weights, *extras, *others]
            )
        return self._orders[key]
