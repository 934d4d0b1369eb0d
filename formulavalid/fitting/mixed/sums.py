"""A mixed model's rows, reduced once to their cross-products."""

from dataclasses import dataclass, replace

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.fitting.hazards import partial_gram
from formulavalid.fitting.identifiability import check_rank, check_rows
from formulavalid.fitting.mixed.likelihood import CrossProducts
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import rounding_floor, square_root, upper_factor
from formulavalid.numerics.risk_sets import Baseline
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import compact


def _fixed_fit(problem: Problem, design: Design, gram: Array, fixed: Array) -> Array:
    """The least-squares coefficients of the `fixed` columns, which must have full rank."""
    own = gram[np.ix_(fixed, fixed)]
    unit = np.sqrt(np.maximum(np.diag(own), 1e-290))
    own = own / unit / unit[:, None]
    upper = upper_factor(square_root(own).T)
    check_rank(problem.terms, design, fixed, upper * (np.diag(own) > 0), 1e-6)
    return np.asarray(np.linalg.solve(own, gram[-1, fixed] / unit) / unit)


@dataclass(frozen=True)
class Sums:
    """The `products` of the columns and of y less the fit of the coefficients `shift`.

    Without that shift, the response's square would swamp the residual's. `fixed` indexes the
    unpenalised columns, and `is_exact` says that they alone fit to rounding error.
    """

    products: CrossProducts
    shift: Array
    fixed: Array
    is_exact: bool

    @classmethod
    def of(
        cls,
        problem: Problem,
        design: Design,
        y: Array,
        weights: Array,
        baseline: Baseline | None = None,
    ) -> Sums:
        penalties = design.penalty_matrix(problem.terms)
        fixed = np.flatnonzero(~penalties.any(axis=0))
        check_rows(problem.terms, design, fixed, 1)
        constant, shift = problem.ordinary.constant, np.zeros(design.width)
        level, ones = 0.0, np.ones(1)
        if constant is not None:
            # Whitening a series leaves the constant no longer a column of ones.
            ones = design.blocks[0].dot(constant) if problem.noise.correlation else ones
            level = float((weights * ones) @ y / np.sum(weights * ones**2))
            shift[: len(constant)] = level * constant
        centred = design.with_block(Block.dense((y - level * ones)[:, None]))
        gram = centred.gram(weights)
        if baseline is not None:
            gram = partial_gram(gram, baseline, design, baseline.predictor - problem.offset - level)
        line = _fixed_fit(problem, design, gram, fixed)
        if baseline is None and gram[-1, -1] - gram[-1, fixed] @ line < 1e-6 * gram[-1, -1]:
            shift[fixed] += line
            centred = design.with_block(Block.dense((y - design.dot(shift))[:, None]))
            gram[-1] = gram[:, -1] = centred.cross(centred.blocks[-1], weights)[:, 0]
            line = _fixed_fit(problem, design, gram, fixed)
        is_exact = baseline is None and gram[-1, -1] - gram[-1, fixed] @ line <= rounding_floor(
            y, weights
        )
        effect = problem.design_effect
        low, high = (effect * bound for bound in problem.scale_bounds)
        products = CrossProducts(
            gram, penalties, len(y), problem.reml, (low, high), design_effect=effect
        )
        if (subject := design.subject) is not None:
            q = subject.values.shape[1]
            within = subject.rows.cross(Rows.dense(subject.values), weights).reshape(-1, q, q)
            between = compact(centred.subject_cross(subject, weights))
            products = replace(
                products, within=within, between=between, correlated=subject.correlated
            )
        return cls(products, shift, fixed, bool(is_exact))
