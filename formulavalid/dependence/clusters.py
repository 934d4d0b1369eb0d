"""Which rows are independent of which."""

from formulavalid.design.random import is_nested, random_terms
from formulavalid.design.term import Term
from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array

# An outer factor with fewer levels would leave the tests too few signs to flip.
_ENOUGH_CLUSTERS = 20


def independent_units(fit: Fit) -> tuple[Array | None, list[Term]]:
    """The clusters that are independent of each other, and the random terms that lie in them."""
    problem, subject = fit.problem, fit.solution.design.subject
    units = problem.clusters
    random = sorted(random_terms(problem.terms), key=lambda term: -term.count)
    if units is None and subject is not None:
        units = subject.codes
        for term in random:
            if term.count >= _ENOUGH_CLUSTERS and is_nested(units, term.codes(problem.points)):
                units = term.codes(problem.points)
    if units is None:
        return None, []
    return units, [term for term in random if is_nested(term.codes(problem.points), units)]
