"""The solution of a weighted linear model, penalised or not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from statsmodels.regression.mixed_linear_model import MixedLMResultsWrapper

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.fitting.mixed.likelihood import Evaluation, Variances
from formulavalid.fitting.noise import PLAIN, Noise
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, row_squares, times
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import Between, per_subject, to_dense

type _MixedResults = MixedLMResultsWrapper


@dataclass(frozen=True, eq=False)
class Solution:
    """The covariance of `coef` is scale × root @ root.T.

    For a mixed model, `mixed` is the likelihood at its optimum and `mixedlm` statsmodels'
    results. Constraints that bind have cost each column its `lost_edf`.
    """

    design: Design
    y: Array
    weights: Array
    coef: Array
    root: Array
    mixed: Evaluation | None = None
    mixedlm: _MixedResults | None = None
    effects: Array | None = None
    converged: bool = True
    noise: Noise = PLAIN
    lost_edf: Array | None = None

    def predict(self, design: Design) -> Array:
        predictor = design.dot(self.coef)
        if design.subject is not None and self.effects is not None:
            predictor += design.subject.rows.dot(self.effects.ravel())
        return predictor

    @cached_property
    def predictor(self) -> Array:
        return self.predict(self.design)

    @property
    def resid(self) -> Array:
        return np.asarray(self.y - self.predictor)

    @cached_property
    def rss(self) -> float:
        resid = self.resid
        return float(np.einsum("i,i,i->", self.weights, resid, resid))

    @property
    def variances(self) -> Variances | None:
        return None if self.mixed is None else self.mixed.variances

    @property
    def penalty_share(self) -> Array:
        """The penalties' part of the information, in coordinates where the whole is I."""
        if (at := self.mixed) is None:
            return np.zeros((self.root.shape[1], self.root.shape[1]))
        root = (self.root[: len(at.scaled_coef)] / at.stretch[:-1, None])[at.products.penalised]
        return np.asarray(root.T @ root)

    @property
    def lam(self) -> Array:
        return np.empty(0) if self.mixed is None else self.mixed.variances.lam

    @property
    def column_edf(self) -> Array:
        free = np.ones(len(self.coef)) if self.mixed is None else self.mixed.column_edf
        return free if self.lost_edf is None else free - self.lost_edf

    @property
    def edf(self) -> float:
        return float(self.column_edf.sum()) + (self.mixed.subject_edf if self.mixed else 0.0)

    def leverage(self, loadings: Between | None = None) -> Array:
        """Each row's, as if the rows were uncorrelated."""
        parts = chunks(len(self.y), len(self.coef))
        squares = np.concatenate(
            [row_squares(times(self.net_columns(rows, loadings), self.root)) for rows in parts]
        )
        if (subject := self.design.subject) is not None and self.mixed is not None:
            shrinkage = self.mixed.shrinkage.reshape(-1, subject.values.shape[1])
            squares += subject.rows.sandwich(shrinkage, Rows.dense(subject.values))
        return np.asarray(self.noise.precision(self.weights) * squares)

    def net_columns(
        self, rows: Array | slice = slice(None), loadings: Between | None = None
    ) -> Array:
        """The design, less what the subjects' own effects take up of each column."""
        columns, subject = self.design.to_array(rows), self.design.subject
        if subject is None or self.mixed is None:
            return columns
        loadings = self.mixed.loadings if loadings is None else loadings
        return np.asarray(columns - subject.rows.take(rows).dot(to_dense(loadings)))

    def weighted(self, other: Block) -> tuple[Block, Array]:
        """Columns and weights whose product is the inverse covariance of the errors times
        `other`."""
        if self.noise.correlation is None:
            return other, self.noise.precision(self.weights)
        return Block.dense(self.noise.solve(other.to_array(), self.weights)), np.ones(len(self.y))

    def overlap(self, other: Block) -> tuple[Array, Array | None]:
        """New columns against this model: their cross-products with its whitened coefficients,
        and with the subjects' columns."""
        other, weights = self.weighted(other)
        cross, subject = self.design.cross(other, weights), self.design.subject
        if subject is None or self.mixed is None:
            return self.root.T @ cross, None
        between = Block(subject.rows).cross(other, weights)
        return self.root.T @ (cross - self.mixed.loadings.T @ between), between

    def explained_gram(self, whitened: Array, between: Array | None) -> Array:
        """The part of new columns' Gram matrix that this model accounts for, from `overlap`."""
        gram = whitened.T @ whitened
        if between is not None and self.mixed is not None:
            gram += between.T @ per_subject(self.mixed.shrinkage, between)
        return np.asarray(gram)
