"""Coordinates in which the errors are independent, with equal variance."""

from dataclasses import dataclass

import numpy as np

from formulavalid.fitting.noise import PLAIN, Noise
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, square_root
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import per_subject


@dataclass(frozen=True)
class Scenario:
    """One covariance that the errors may have, with its probability.

    `subject` replaces the fit's own covariance of the subjects' effects.
    """

    probability: float = 1.0
    noise: Noise = PLAIN
    subject: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.noise.is_plain and self.subject is None


class Whitening:
    """Weights the rows, filters each series, and takes out each subject's share of its columns."""

    def __init__(self, solution: Solution, weights: Array, scenario: Scenario) -> None:
        self._noise, self._weights = scenario.noise, weights
        precision = scenario.noise.precision(weights)
        self.is_unweighted = bool(np.all(precision == 1))
        self.root_w = precision if self.is_unweighted else np.sqrt(precision)
        self._subjects: tuple[Rows, Array] | None = None
        if (subject := solution.design.subject) is not None and solution.mixed is not None:
            covariance = (
                solution.mixed.variances.subject if scenario.subject is None else scenario.subject
            )
            own = Rows.dense(scenario.noise.whiten(subject.values, weights))
            columns = own.by_level(subject.codes, subject.levels)
            within = columns.against(own.values).reshape(-1, own.width, own.width)
            half = square_root(covariance)
            values, vectors = np.linalg.eigh(half.T @ within @ half)
            roots, axes = np.sqrt(1 + np.maximum(values, 0)), half @ vectors
            # V^(−1/2) = I − Z F Z′.
            self._subjects = (
                columns,
                axes / (roots * (1 + roots))[:, None] @ axes.transpose(0, 2, 1),
            )

    @property
    def is_by_row(self) -> bool:
        """Whether it only multiplies each row by `root_w`."""
        return self._noise.correlation is None and self._subjects is None

    def __call__(self, values: Array) -> Array:
        """Where there is nothing to do, these are the `values` themselves."""
        if self.is_unweighted and self.is_by_row:
            return values
        values = self._noise.whiten(values, self._weights)
        if self._subjects is not None:
            columns, middle = self._subjects
            totals = columns.against(values)
            taken = per_subject(middle, totals)
            for rows in chunks(*values.shape):  # Temporaries then stay in the cache.
                values[rows] -= columns.take(rows).dot(taken)
        return values
