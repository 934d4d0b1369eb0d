"""What a smaller fit holds at zero in a larger one."""

import numpy as np

from formulavalid.analyses.stock import check_linear_tests, irregular
from formulavalid.errors import FormulaValidError
from formulavalid.fitting.fit import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.terms.nesting import outside_span


def _check_rows(full: Fit, restricted: Fit, habit: str) -> None:
    ours, theirs = full.problem, restricted.problem
    pairs = ((ours.y, theirs.y), (ours.weights, theirs.weights), (ours.offset, theirs.offset))
    is_alike = ours.family.shares_likelihood(theirs.family)
    if not (is_alike and ours.family.link.name == theirs.family.link.name):
        raise FormulaValidError(f"{habit} needs two models of one family and link.")
    if not all(np.array_equal(*pair) for pair in pairs):
        raise FormulaValidError(
            f"{habit} needs one response, with the same rows, weights and offset. "
            "formulavalid.compare fits both formulas to the rows that both can use."
        )


def restrictions(full: Fit, restricted: Fit, habit: str) -> Array:
    """Contrasts of the coefficients of `full`. A term that is searched, penalised or random must
    be the same in both."""
    _check_rows(full, restricted, habit)
    labels = [
        {term.label.replace(" ", "") for term in own.problem.terms} for own in (full, restricted)
    ]
    terms = (*full.problem.terms, *restricted.problem.terms)
    unshared = [term for term in terms if term.label.replace(" ", "") in labels[0] ^ labels[1]]
    check_linear_tests(unshared, habit, "formulavalid.compare")
    free = np.zeros(len(full.solution.coef), bool)
    for term in full.problem.terms:
        free[full.span(term)] = not irregular(term)
    columns = full.solution.design.dot(np.eye(len(free))[:, free])
    smaller = np.hstack(
        [
            restricted.block(term).to_array()
            for term in restricted.problem.terms
            if not irregular(term)
        ]
    )
    if outside_span(smaller, [columns]).any() or smaller.shape[1] >= columns.shape[1]:
        raise FormulaValidError(
            f"{habit} needs a restricted model that lies within this one. Call it on the larger."
        )
    unit = np.linalg.norm(columns, axis=0)
    inside = np.linalg.lstsq(columns / unit, smaller / np.linalg.norm(smaller, axis=0))[0]
    outside = np.linalg.qr(inside, mode="complete")[0][:, smaller.shape[1] :]
    return np.asarray((outside.T * unit) @ np.eye(len(free))[free])
