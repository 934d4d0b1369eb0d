"""Searching for the breaks again in each permutation."""

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.inference.permutation import Refit
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.lanes import held_lanes
from formulavalid.terms.pwl.break_grid import COST, BreakGrid
from formulavalid.terms.pwl.hinges import HingeScan
from formulavalid.terms.pwl.term import BrokenLine


class _OneBreak(Refit):
    def __init__(self, errors: ErrorModel, line: BrokenLine, straight: list[Array]) -> None:
        super().__init__(errors, [line], straight, line.x.key)
        null = self.linear
        self._scan = HingeScan.prepare(line.axis, null.root_w, null.basis, line.flat)
        self.batch = held_lanes(null.nobs)

    def explained(self, samples: Array) -> Array:
        return self._scan.explained(samples)


class _SeveralBreaks(Refit):
    def __init__(self, errors: ErrorModel, lines: list[BrokenLine], straight: list[Array]) -> None:
        super().__init__(errors, [*lines], straight, lines[0].x.key)
        self._grid = BreakGrid(self.linear, lines)
        self.cost += COST
        if not self._grid.complete:
            self.note = f"Breaks are searched on a grid of {self._grid.size} positions."

    def explained(self, samples: Array) -> Array:
        return np.asarray(super().explained(samples) + self._grid.gains(samples))


def break_refit(errors: ErrorModel, lines: list[BrokenLine]) -> Refit:
    """The model with the breaks of `lines` left open."""
    straight = [line.with_count(1).block(errors.fit.problem.points).to_array() for line in lines]
    if sum(max(line.count, 1) for line in lines) == 1:
        return _OneBreak(errors, lines[0], straight)
    return _SeveralBreaks(errors, lines, straight) if lines else Refit(errors, [], [])
