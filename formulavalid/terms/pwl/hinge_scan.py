"""Every candidate break of one broken line, in one pass over rows sorted by x.

Gap i lies between rows i and i + 1. Gaps left of `split` are reached from the left end with the
hinge (B − x)₊, and the others from the right end with (x − B)₊. The two differ by a line, which
the null model holds, and the shorter one loses no digits when that line is projected out.

Shared arguments: `x` (n) sorted; `root_w` (n) root weights; `basis` (n, p) an orthonormal basis
of the weighted null design; `allowed` (n − 1) what may be tried in each gap; `reach` the share of
the gap crossed before the candidate is placed (1, or ½ for midpoints).
"""

import numpy as np

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.compiled import kernel, row_kernel, side_by_side

# In `allowed`: 0 is nothing, 1 the gap's candidate, and this any place in the gap.
ANYWHERE = 2
# A hinge with less than this share of its norm outside the null design is rounding error.
_ALIASED = 1e-11


@row_kernel
def hinge_geometry(
    x: Array, root_w: Array, basis: Array, allowed: Array, split: int, reach: float
) -> Array:
    """(n − 1, 3): 1/|h|², h·s/|h|² and 1/|s⊥h|² for each gap's projected hinge h and step s."""
    n, p = basis.shape
    geometry = np.zeros((n - 1, 3))
    for side in range(2):
        total = first = second = 0.0
        step, hinge = np.zeros(p), np.zeros(p)
        for count in range(n - 1 - split if side else split):
            i = n - 1 - count if side else count
            g = i - side
            gap = x[g + 1] - x[g]
            total += root_w[i] ** 2
            t = gap * reach
            raw = second + t * (2 * first + t * total)
            hh, hs, ss = raw, first + t * total, total
            for k in range(p):
                step[k] += root_w[i] * basis[i, k]
                here = hinge[k] + t * step[k]
                hh -= here * here
                hs -= here * step[k]
                ss -= step[k] * step[k]
                hinge[k] += gap * step[k]
            second += gap * (2 * first + gap * total)
            first += gap * total
            if allowed[g] and hh > _ALIASED * raw:
                geometry[g, 0], geometry[g, 1] = 1 / hh, hs / hh
                rest = ss - hs * hs / hh
                if allowed[g] == ANYWHERE and rest > _ALIASED * total:
                    geometry[g, 2] = 1 / rest
    return geometry


@kernel
def _gain(
    hinge: float, step: float, gap: float, inverse: float, ratio: float, inverse_rest: float
) -> tuple[float, float]:
    """The fall in RSS at a gap's best break, and how far it lies back from the candidate.

    Hudson (1966): fit the hinge and the step freely; if the two lines then meet inside the gap,
    that is the optimum, and otherwise it lies at an end.
    """
    rest = step - ratio * hinge
    jump = rest * inverse_rest
    bend = hinge * inverse - jump * ratio
    inside = jump * (gap * bend + jump) < 0
    return hinge * hinge * inverse + rest * jump * inside, -jump * inside / (bend + (bend == 0))


@row_kernel
def best_break(
    x: Array, root_w: Array, resid: Array, geometry: Array, split: int, reach: float
) -> tuple[float, float]:
    """The largest fall in RSS and its break; the break is NaN if there is no candidate."""
    n = len(x)
    best, position = -1.0, np.nan
    for side in range(2):
        step = hinge = 0.0
        for count in range(n - 1 - split if side else split):
            i = n - 1 - count if side else count
            g = i - side
            gap = x[g + 1] - x[g]
            step += root_w[i] * resid[i]
            if geometry[g, 0] > 0:
                here = hinge + gap * reach * step
                gain, back = _gain(here, step, gap, geometry[g, 0], geometry[g, 1], geometry[g, 2])
                if gain > best:
                    back += gap * (1 - reach)
                    best, position = gain, x[g] + back if side else x[g + 1] - back
            hinge += gap * step
    return best, position


@kernel
def _add_products(samples: Array, basis: Array, coefs: Array, lanes: int | None) -> None:
    for i in range(len(samples)):
        for k in range(basis.shape[1]):
            value = basis[i, k]
            for lane in side_by_side(1 if lanes is None else lanes):
                coefs[k, lane] += value * samples[i, lane]


@kernel
def _subtract_fit(samples: Array, basis: Array, coefs: Array, lanes: int | None) -> None:
    for i in range(len(samples)):
        for k in range(basis.shape[1]):
            value = basis[i, k]
            for lane in side_by_side(1 if lanes is None else lanes):
                samples[i, lane] -= value * coefs[k, lane]


@row_kernel
def explained(
    x: Array,
    root_w: Array,
    basis: Array,
    resids: Array,
    geometry: Array,
    split: int,
    reach: float,
    width: int | None,
) -> Array:
    """The sum of squares that the best broken line explains in each column; overwrites them."""
    n, lanes = len(x), 1 if width is None else width
    coefs, best = np.zeros((basis.shape[1], lanes)), np.zeros(lanes)
    _add_products(resids, basis, coefs, width)
    _subtract_fit(resids, basis, coefs, width)
    for side in range(2):
        step, hinge = np.zeros(lanes), np.zeros(lanes)
        for count in range(n - 1 - split if side else split):
            i = n - 1 - count if side else count
            g = i - side
            gap, weight = x[g + 1] - x[g], root_w[i]
            inverse, ratio, inverse_rest = geometry[g, 0], geometry[g, 1], geometry[g, 2]
            for lane in side_by_side(lanes):
                total = step[lane] + weight * resids[i, lane]
                here = hinge[lane] + gap * reach * total
                gain = _gain(here, total, gap, inverse, ratio, inverse_rest)[0]
                best[lane] = np.maximum(gain, best[lane])
                step[lane] = total
                hinge[lane] += gap * total
    for k in range(len(coefs)):
        for lane in side_by_side(lanes):
            best[lane] += coefs[k, lane] ** 2
    return best
