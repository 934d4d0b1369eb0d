"""Weighted least squares by QR."""

import numpy as np

from formulavalid.design.matrix import Design
from formulavalid.fitting.identifiability import check_rank, check_rows
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import COLLINEAR, chunks, invert_upper, triangle


def least_squares(problem: Problem, design: Design, y: Array, weights: Array) -> Solution:
    columns = np.arange(design.width)
    check_rows(problem.terms, design, columns, 0)
    constant = problem.ordinary.constant
    level = 0.0 if constant is None else float(weights @ y / weights.sum())
    root_w = None if weights[0] == 1 and np.all(weights == 1) else np.sqrt(weights)
    # Banded columns are written out for some rows at a time.
    uppers = [
        triangle(
            [*(own.to_array() for own in design.take(rows).blocks), (y[rows] - level)[:, None]],
            None if root_w is None else root_w[rows],
        )
        for rows in chunks(len(y), design.width, 1 << 23)
    ]
    upper = uppers[0] if len(uppers) == 1 else triangle([np.vstack(uppers)])
    check_rank(problem.terms, design, columns, upper[:-1, :-1], COLLINEAR)
    root = invert_upper(upper[:-1, :-1])
    coef = root @ upper[:-1, -1]
    if constant is not None:
        coef[: len(constant)] += level * constant
    return Solution(design, y, weights, coef, root)
