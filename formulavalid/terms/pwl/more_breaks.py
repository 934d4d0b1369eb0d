"""Further breaks as an alternative to a null model."""

from functools import partial
from itertools import combinations

import numpy as np

from formulavalid.inference.alternatives import Alternative
from formulavalid.inference.null_model import Directions, NullModel
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wild import described
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import OBSERVED
from formulavalid.terms.pwl.hinges import HingeScan, hinge_columns
from formulavalid.terms.pwl.term import BrokenLine

_MOST_KNOTS, _CORNERS = 128, 12


def _bends(count: int, extra: int) -> Array:
    """Combinations of `count` hinges: each alone; for two more breaks, also ramps between two;
    for three, also tents."""
    identity = np.eye(count)
    corners = np.unique(np.linspace(0, count - 1, _CORNERS).round().astype(int))
    bends = list(identity)
    if extra > 1:
        bends += [identity[i] - identity[j] for i, j in combinations(corners, 2)]
    if extra > 2:
        triples = (t for t in combinations(range(len(corners)), 3) if t[1] - t[0] == t[2] - t[1])
        bends += [np.array([1, -2, 1]) @ identity[corners[list(triple)]] for triple in triples]
    return np.array(bends).reshape(-1, count).T


def more_breaks(null: NullModel, line: BrokenLine, held: Array, extra: int = 1) -> Alternative:
    """Up to `extra` breaks beside the `held` ones: the largest t² of any candidate."""
    axis = line.axis
    knots = axis.spread(int(np.clip(2e7 / null.nobs, 32, _MOST_KNOTS)))
    knots = knots[axis.admits(knots, held)]
    directions = Directions(null, partial(hinge_columns, axis, knots, None), len(knots))
    bends = _bends(len(knots), extra) if len(knots) else np.empty((0, 0))
    norms = np.einsum("jb,jb->b", bends, directions.gram() @ bends)
    kept = norms > 1e-11 * (directions.raw_squares @ np.abs(bends))
    directions.combine(bends[:, kept] / np.sqrt(norms[kept]))
    return Alternative(directions, lambda squares: squares.max(axis=1, initial=0.0))


def wild_scan(null: NullModel, scan: HingeScan, words: str, settings: Settings) -> TestResult:
    """The same test against every hinge at once, for independent rows."""
    if scan.empty:
        raise Inapplicable("There is no room for another break.")
    observed = float(scan.robust_scores(null.resid, OBSERVED, 0, 1)[0])
    p, draw = null.basis.shape[1], partial(scan.robust_scores, null.inflated)
    work = null.nobs * (30 + p * p / 2)
    rows = max(null.nobs, work / 100)
    return described(
        monte_carlo(words, observed, draw, settings, rows, work, 64 if work < 1e8 else 16), null
    )
