"""The ways in which the rows may form series."""

from dataclasses import dataclass, replace

import numpy as np

from formulavalid.dependence.axes import Axis, factors_of
from formulavalid.dependence.request import ErrorRequest
from formulavalid.dependence.rows import RowStructure
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array

# The normal score of `Axis.likeness` from which correlation is looked into. Up to `_ALWAYS` rows,
# a time or a variable with repeated values is looked into in any case.
_SUSPICIOUS, _ALWAYS = 2.5, 2_000
# With fewer distinct values than this, correlation cannot be told from the shape.
_SHORTEST_SERIES = 10


@dataclass(frozen=True)
class Ordering:
    """Each of the `units` is a series along `axis`. Without an axis, its rows are all tied."""

    axis: Axis | None
    units: Array | None = None


def _panel(problem: Problem, request: ErrorRequest, axis: Axis) -> Array | None:
    """Labels that tell apart the rows at each value of `axis`: a factor's, or the index's."""
    labels = [problem.points[factor.key] for factor in factors_of(problem)]
    matrix = problem.points[problem.ordinary.covariates.key]
    dummies = np.all((matrix == 0) | (np.abs(matrix) == 1), axis=0)
    if dummies.sum() > 1:  # The intercept is one.
        labels.append(matrix @ (dummies * np.cos(np.arange(len(dummies)))))
    places = np.searchsorted(axis.distinct, axis.values)
    for own in [*labels, *request.panels]:
        codes = np.unique(np.round(own, 9), return_inverse=True)[1]
        if (
            len(np.unique(codes * len(places) + places))
            == len(places)
            >= _SHORTEST_SERIES * (codes.max() + 1)
        ):
            return codes
    return None


def _axes(
    problem: Problem,
    request: ErrorRequest,
    rows: RowStructure,
    shaped: list[Axis],
    ordinary: list[Axis],
) -> list[Axis]:
    """The time, and the variables of the formula that may order the rows too."""
    time = [request.time] if request.time else []
    if request.known_scale or rows.has_many_units:
        return time
    curves = {term.axes[0].key for term in problem.terms if len(term.axes) == 1}
    # The columns of a basis, such as cr(x)[0], order nothing.
    numbers = [axis for axis in ordinary if not axis.label.endswith("]")]
    shaped, numbers = (
        [axis for axis in own if len(axis.distinct) >= _SHORTEST_SERIES]
        for own in ([axis for axis in shaped if axis.key in curves], numbers)
    )
    time = time or [axis for axis in shaped + numbers if axis.is_time][:1]
    others = [
        a for a in shaped or numbers if not any(np.array_equal(a.order, own.order) for own in time)
    ]
    return time + others


def orderings(
    fit: Fit, request: ErrorRequest, rows: RowStructure, shaped: list[Axis], ordinary: list[Axis]
) -> list[Ordering]:
    """Those that are worth a look: a time's, and the one whose residuals are most alike."""
    problem, subject = fit.problem, fit.solution.design.subject
    count, units = len(problem.y), rows.units if subject is None else subject.codes
    if request.independent or count < _SHORTEST_SERIES:
        return []
    found = []
    for axis in _axes(problem, request, rows, shaped, ordinary):
        found.append(Ordering(axis, units))
        if (
            units is None
            and axis.has_ties
            and (panel := _panel(problem, request, axis)) is not None
        ):
            is_time = axis.known_time or Axis("", axis.distinct).is_time
            found.append(Ordering(replace(axis, known_time=is_time), panel))
    resid = fit.solution.resid * np.sqrt(fit.solution.weights)
    certain, scores = [], {}
    for i, own in enumerate(found):
        assert own.axis is not None
        repeated = i == 0 and own.axis.is_repeated and (shaped or len(found) == 1)
        if (own.axis.is_time or repeated) and (
            count <= _ALWAYS or (own.axis.is_time and units is not None)
        ):
            certain.append(own)
        else:
            scores[i] = own.axis.likeness(resid, fit.edf, own.units)
    best = max(scores, key=lambda i: scores[i], default=0)
    return [*certain, found[best]] if scores.get(best, 0) > _SUSPICIOUS else certain
