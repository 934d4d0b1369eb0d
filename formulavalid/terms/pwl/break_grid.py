"""Searching for several breaks again in every resample, on a grid that keeps this affordable."""

import numpy as np

from formulavalid.inference.directions import Directions, joint_gram
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.result import Inapplicable
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinge_pool import HingePool
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.search import grid_size
from formulavalid.terms.pwl.term import BrokenLine

MOST_BREAKS = 10
_SETS = 4e4
COST = 20 * _SETS


class BreakGrid:
    """Hinges for the breaks of `lines`, against a model in which those lines are straight."""

    def __init__(self, straight: NullModel, lines: list[BrokenLine]) -> None:
        owners = [i for i, line in enumerate(lines) for _ in range(max(line.count, 1))]
        total = len(owners)
        if total > MOST_BREAKS:
            raise Inapplicable("There are too many breaks to search again in every resample.")
        size = grid_size(total, _SETS) // len(lines)
        # Each segment's rows take knots out of play, and breaks between two x double the rest.
        free = [
            len(line.axis.knots) * (1 - (line.axis.min_size - 1) * (total + 1) / straight.nobs)
            for line in lines
        ]
        self.complete = all(
            own * (1 if line.axis.grid else 2) <= size
            for own, line in zip(free, lines, strict=True)
        )
        fewer = max(size, total + 6)
        knots = [
            line.axis.knots if own <= size else line.axis.spread(fewer)
            for own, line in zip(free, lines, strict=True)
        ]
        self.size = max(map(len, knots))
        self.parts = [
            Directions(straight, HingeSet.at(line.axis, own, line.flat).block(own))
            for line, own in zip(lines, knots, strict=True)
        ]
        self._owners, products = owners, self.scores(straight.resid[:, None])[:, 0]
        raw_squares = np.concatenate([own.raw_squares for own in self.parts])
        self._pool = HingePool(
            lines, knots, joint_gram(self.parts), products, raw_squares, self.complete
        )

    def scores(self, samples: Array) -> Array:
        return np.vstack([own.against(samples) for own in self.parts])

    def gains(self, scores: Array) -> Array:
        """The fall in the RSS of each sample with these `scores`."""
        found = self._pool.gains(self._owners, scores)
        if found.min() < 0:
            raise Inapplicable("The grid for resamples has no room for so many breaks.")
        return found
