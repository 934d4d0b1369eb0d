"""Searching for the breaks again in each permutation."""

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.inference.directions import Directions
from formulavalid.inference.permutation import Refit
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.lanes import held_lanes
from formulavalid.terms.pwl.break_grid import COST, BreakGrid
from formulavalid.terms.pwl.hinges import HingeScan
from formulavalid.terms.pwl.more_breaks import hinge_directions
from formulavalid.terms.pwl.term import BrokenLine

_KNOTS = 64


class _OneBreak(Refit):
    def __init__(self, errors: ErrorModel, line: BrokenLine, straight: list[Array]) -> None:
        super().__init__(errors, [line], straight, line.x.key)
        null = self.linear
        self._scan = HingeScan.prepare(line.axis, null.root_w, null.basis, line.flat)
        self._line, self.batch = line, held_lanes(null.nobs)

    @property
    def searched(self) -> list[Directions]:
        """Neighbouring hinges are alike in proportion to their distance from an end."""
        axis = self._line.axis
        ends = np.concatenate(axis.room(np.empty(0)))
        knots = np.union1d(axis.spread(_KNOTS), axis.around(ends, len(axis.knots) / 10, 1.35))
        knots = knots[axis.admits(knots, np.empty(0))]
        return [hinge_directions(self.linear, axis, knots, flat=self._line.flat)]

    def gains(self, scores: Array) -> Array:
        return np.asarray(np.max(scores**2, axis=0, initial=0))

    def explained(self, samples: Array) -> Array:
        return self._scan.explained(samples)


class _SeveralBreaks(Refit):
    def __init__(self, errors: ErrorModel, lines: list[BrokenLine], straight: list[Array]) -> None:
        super().__init__(errors, [*lines], straight, lines[0].x.key)
        self._grid = BreakGrid(self.linear, lines)
        self.search_cost = COST
        if not self._grid.complete:
            self.note = f"Breaks are searched on a grid of {self._grid.size} positions."

    def explained(self, samples: Array) -> Array:
        return np.asarray(super().explained(samples) + self.gains(self._grid.scores(samples)))

    @property
    def searched(self) -> list[Directions]:
        return self._grid.parts

    def gains(self, scores: Array) -> Array:
        return self._grid.gains(scores)


def break_refit(errors: ErrorModel, lines: list[BrokenLine]) -> Refit:
    """The model with the breaks of `lines` left open."""
    straight = [line.with_count(1).block(errors.fit.problem.points).to_array() for line in lines]
    if sum(max(line.count, 1) for line in lines) == 1:
        return _OneBreak(errors, lines[0], straight)
    return _SeveralBreaks(errors, lines, straight) if lines else Refit(errors, [], [])
