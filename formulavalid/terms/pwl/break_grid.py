"""Searching for several breaks again in every resample, on a grid that keeps this affordable."""

from dataclasses import replace

import numpy as np

from formulavalid.inference.null_model import Directions, NullModel
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wild import described, flips
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares
from formulavalid.reporting.references import Reference
from formulavalid.terms.pwl.hinge_pool import HingePool
from formulavalid.terms.pwl.hinges import hinge_columns
from formulavalid.terms.pwl.search import grid_size
from formulavalid.terms.pwl.term import BrokenLine

MOST_BREAKS = 10
_SETS = 4e4
COST = 20 * _SETS


class BreakGrid:
    """Hinges for `total` breaks in `lines`, against a model in which those lines are straight."""

    def __init__(
        self, straight: NullModel, lines: list[BrokenLine], total: int, keep: Array | None = None
    ) -> None:
        """The first line's knots include `keep` and its neighbours."""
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
        fewer = max(size - 2 * (0 if keep is None else len(keep)), total + 6)
        knots = [
            line.axis.knots if own <= size else line.axis.spread(fewer)
            for own, line in zip(free, lines, strict=True)
        ]
        self.size = max(map(len, knots))
        if keep is not None and len(keep):
            knots[0] = np.unique(np.concatenate([knots[0], keep, lines[0].axis.around(keep, 1)]))

        def hinges(rows: Array) -> Array:
            pairs = zip(lines, knots, strict=True)
            return np.hstack(
                [hinge_columns(line.axis, own, line.flat, rows) for line, own in pairs]
            )

        self._directions = Directions(straight, hinges, sum(map(len, knots)))
        gram, products = self._directions.gram(), self._directions.against(straight.resid)
        self._pool = HingePool(
            lines, knots, gram, products, self._directions.raw_squares, self.complete
        )

    def gains(self, samples: Array, *models: list[int]) -> list[Array]:
        """For each model, given as its breaks' line indices, the fall in each sample's RSS."""
        products = self._directions.against(samples)
        found = [
            self._pool.gains(owners, products) if owners else np.zeros(samples.shape[1])
            for owners in models
        ]
        if any(gains.min() < 0 for gains in found):
            raise Inapplicable("The grid for resamples has no room for so many breaks.")
        return found


def ratio_test(
    straight: NullModel,
    null: NullModel,
    line: BrokenLine,
    extra: int,
    words: str,
    settings: Settings,
) -> TestResult:
    """Joinpoint's statistic, the ratio of the two models' RSS, with `null`'s signs flipped.

    All breaks move in both models. In a short series that is far more powerful than a score
    test, because one more break often means moving the others.
    """
    count = len(line.breaks)
    grid = BreakGrid(straight, [replace(line, flat=None)], count + extra, line.breaks)
    shape = straight.resid - null.resid

    added = np.arange(extra + 1)
    models = [[0] * (count + more) for more in added]

    def ratios(samples: Array) -> Array:
        total = column_squares(straight.project(samples))
        rss = np.maximum(total - np.array(grid.gains(samples, *models)), 1e-12 * total)
        # By chance, the log ratio grows about as this power of the breaks added.
        return np.asarray(np.max((rss[0] / rss[1:]) ** (added[1:, None] ** -0.8), axis=0))

    def draw(key: int, start: int, size: int) -> Array:
        return ratios(shape[:, None] + flips(null.inflated, 0, key, start, size))

    result = monte_carlo(
        words, float(ratios(straight.resid[:, None])[0]), draw, settings, COST / 25, COST, 64
    )
    return described(
        result,
        null,
        "a ratio of residual sums of squares (Kim et al. 2000), every break being sought again",
        (Reference.KIM,),
    )
