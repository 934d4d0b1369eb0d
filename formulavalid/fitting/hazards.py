"""What a Cox model's baseline hazard does to its working linear model.

The design keeps its constant as its first column. It has no information of its own, and is set so
that the predictor is a log hazard ratio against the average row.
"""

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.risk_sets import Baseline

# A column with less than this share of its information left varies only between risk sets.
LOST = 1e-10


def taken_from(baseline: Baseline, design: Design) -> Array:
    """`Baseline.taken`, for all the design's columns."""
    parts = [(baseline.taken(block.rows), block.transform) for block, _ in design.parts]
    return np.hstack([own if transform is None else own @ transform for own, transform in parts])


def partial_gram(gram: Array, baseline: Baseline, design: Design, predictor: Array) -> Array:
    """The cross-products of [X y] whose normal equations are Newton's step from `predictor`."""
    taken = taken_from(baseline, design.with_block(Block.dense(predictor[:, None])))
    found = gram - taken.T @ taken
    kept = np.diag(found) > LOST * np.diag(gram)
    kept[0], kept[-1] = False, True
    found *= kept * kept[:, None]
    found[0, 0] = gram[0, 0]
    return np.asarray(found)


def centred(problem: Problem, design: Design, coefs: Array) -> Array:
    """Coefficients, or the root of their covariance, with the constant that makes the average row's
    predictor zero."""
    weights = np.broadcast_to(problem.sampling, design.nobs) / design.nobs
    average = design.cross(Block.dense(np.ones((design.nobs, 1))), weights)[:, 0]
    found = coefs.copy()
    found[0] = -average[1:] @ coefs[1:]
    return found
