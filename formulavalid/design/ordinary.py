"""The intercept and patsy's own terms, together as one block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulavalid.data.formula.covariates import Covariates
from formulavalid.data.formula.variables import Points
from formulavalid.design.blocks import Block, Parameters
from formulavalid.design.term import Term
from formulavalid.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Ordinary(Term):
    """`constant` holds the coefficients that give a column of ones, if any do."""

    covariates: Covariates
    constant: Array | None
    centres: Array

    @classmethod
    def learn(cls, covariates: Covariates) -> Ordinary:
        matrix, names = covariates.matrix, covariates.names
        constant: Array | None = np.array([name == "Intercept" for name in names], float)
        centres = np.zeros(len(names))
        if "Intercept" not in names:
            constant = np.round(np.linalg.lstsq(matrix, np.ones(len(matrix)))[0], 9)
            constant = constant if np.allclose(matrix @ constant, 1, 0, 1e-12) else None
        elif len(names) > 1:
            # Only a column far from zero, such as a timestamp, loses digits uncentred.
            sample = matrix[:: max(len(matrix) // 1000, 1)]
            far = np.abs(sample.mean(axis=0)) > 200 * np.ptp(sample, axis=0)
            far[0] = False
            centres[far] = matrix[:, far].mean(axis=0)
        return cls(covariates.key, covariates, constant, centres)

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        matrix = points[self.covariates.key]
        return Block.dense(matrix - self.centres if self.centres.any() else matrix)

    def parameters(self) -> Parameters:
        return Parameters(self.covariates.names, np.eye(len(self.centres)), -self.centres)

    def owner(self, column: int) -> str:
        return self.covariates.owners[column]
