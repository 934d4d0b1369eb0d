"""How abruptly a continuous line bends at a break: a sharp bend against the gradual curves.

A bend is a hinge that a parabola rounds off over ±w: the bent cable of Chiu, Lockhart and
Routledge (2006). Every curve is taken at some nodes and joined by straight lines, so that all
their fits follow from the cross-products of the nodes' hat functions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.blocks import Block
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.result import Inapplicable
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinges import HingeSet
from formulavalid.terms.pwl.term import BrokenLine, step_columns

# A bend is gradual if w is this share of the two segments' length, or more.
_GRADUAL = 0.25
# Values of w, in units of that limit. The last only closes the grid.
_WIDTHS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1, 1.3, 1.7, 2.5, 5, np.inf])
_NODES, _CENTRES, _HIGHEST_DEGREE = 160, 48, 8
# Where the nodes' columns are dense, many rows get fewer.
_DENSE_CELLS = 2e7


@dataclass(frozen=True)
class Bend:
    """The test that it is gradual, and the stretch of x from `start` to `end` that holds it."""

    statistic: float
    pvalue: float
    start: float
    end: float


def _cables(nodes: Array, centres: Array, widths: Array) -> Array:
    """(nodes, cables)."""
    gaps, widths = nodes[:, None] - centres, np.maximum(widths, 1e-12 * np.ptp(nodes))
    inside = np.clip(gaps + widths, 0, 2 * widths)
    return np.asarray((inside**2 / (4 * widths) + np.maximum(gaps - widths, 0)) / np.ptp(nodes))


def _saturating(shares: Array) -> Array:
    """Roots, logs, hyperbolas and exponentials, at every scale and from either end. On skewed x
    they do most of their bending within a short stretch, but have no threshold."""
    scales, curves = np.geomspace(1e-4, 2, 30), []
    for u in (shares[:, None], 1 - shares[:, None]):
        curves += [
            np.sqrt(u + scales),
            np.log(u + scales),
            scales / (u + scales),
            np.exp(-u / scales),
        ]
    return np.hstack(curves)


def _polynomial_gains(shares: Array, gram: Array, products: Array, charge: float) -> float:
    """The best gain of any polynomial, less `charge` for each degree above the second."""
    columns = np.polynomial.legendre.legvander(2 * shares - 1, _HIGHEST_DEGREE)[:, 2:]
    gram, products, gains = columns.T @ gram @ columns, products @ columns, []
    for size in range(2, len(gram) + 1):
        values, vectors = spectral.directions(gram[:size, :size], 1e3 * gram.max())
        gains.append(np.sum((products[:size] @ vectors) ** 2 / values) - charge * (size - 1))
    return float(max(gains))


def _variance(null: NullModel, resid: Array, direction: Array) -> tuple[float, float]:
    """The errors' variance along a direction, and its degrees of freedom."""
    dof: float
    dof, (low, high) = max(null.dof - 3, 1), null.fit.problem.scale_bounds
    variance = float(np.clip(max(float(resid @ resid), null.fit.floor, 1e-290) / dof, low, high))
    if (units := null.errors.sandwich_units) is None:
        return variance, dof
    scores = null.errors.spread(np.bincount(null.units(units), direction * resid)[:, None])
    dof = min(len(units) - 1, null.errors.sandwich_dof)
    return max(variance, float(np.sum(scores**2) / (direction @ direction + 1e-290))), dof


def _compared(
    null: NullModel, hats: HingeSet, cables: Array, is_sharp: Array
) -> tuple[float, float, Array]:
    """The signed root of the likelihood ratio of the best sharp bend to the best gradual curve, its
    one-sided p-value, and the p-value of each cable against the best one."""
    directions = Directions(null, Block(hats.hats))
    gram, products = directions.gram(), directions.against(null.resid[:, None])[:, 0]
    shares = (hats.nodes - hats.nodes[0]) / np.ptp(hats.nodes)
    curves = np.hstack([cables, _saturating(shares)])
    norms = np.einsum("jc,jc->c", curves, gram @ curves)
    norms[norms <= 1e-12 * (directions.raw_squares @ curves**2)] = np.inf
    coefs = products @ curves / norms
    gains = coefs * (products @ curves)
    is_sharp = np.append(is_sharp, np.zeros(len(gains) - len(is_sharp), bool))
    sharp, gradual = (int(np.argmax(np.where(own, gains, -1))) for own in (is_sharp, ~is_sharp))
    fits = directions.dot(curves[:, [sharp, gradual]] * coefs[[sharp, gradual]])
    better = int(gains[gradual] > gains[sharp])
    variance, dof = _variance(null, null.resid - fits[:, better], fits[:, 0] - fits[:, 1])
    # A mean with several bends is no threshold either. Its polynomial pays as in the BIC.
    wavy = _polynomial_gains(shares, gram, products, variance * np.log(null.nobs))
    lead = (gains[sharp] - max(gains[gradual], wavy)) / variance
    root, own = float(np.sign(lead) * np.sqrt(abs(lead))), gains[: cables.shape[1]]
    behind = np.sqrt((own.max() - own) / variance)
    return root, float(special.stdtr(dof, -root)), 2 * special.stdtr(dof, -behind)


def bend_at(errors: ErrorModel, line: BrokenLine, j: int, alpha: float) -> Bend:
    """With the other breaks held, but free to move a little."""
    axis, at, others = line.axis, line.breaks[[j]], np.delete(line.breaks, j)
    held = [np.maximum(axis.x[:, None] - others, 0), step_columns(axis.x, others[: line.searched])]
    null = NullModel(
        errors, [line], [axis.free_level, line.straight_column, *held], line.x.key, refit=False
    )
    if null.dof < 4 or len(axis.distinct) < 2 * line.count + 3:
        raise Inapplicable(
            f"There are too few values of {line.x.label} to show how the line bends."
        )
    low, high = np.concatenate([axis.sorted[:1], line.breaks, axis.sorted[-1:]])[[j, j + 2]]
    rows = axis.sorted[
        np.searchsorted(axis.sorted, low) : np.searchsorted(axis.sorted, high, "right")
    ]
    # A few far-off x must not make every bend look short.
    central = np.ptp(rows[[len(rows) // 20, -1 - len(rows) // 20]]) / 0.9
    limit = _GRADUAL * (min(high - low, central) or high - low)
    most = _NODES if null.is_by_row else int(np.clip(_DENSE_CELLS / null.nobs, 40, _NODES))
    nodes, even = axis.distinct, np.linspace(0, 1, most // 2)
    if len(nodes) > most:
        ranked = axis.sorted[(even * (len(axis.x) - 1)).astype(int)]
        nodes = np.concatenate([ranked, nodes[0] + even[1:-1] * np.ptp(nodes), line.breaks])
    hats = HingeSet.at(axis, nodes, None)
    places = np.append(
        rows[:: -(-2 * len(rows) // _CENTRES)], np.linspace(low, high, _CENTRES // 2)
    )
    close = at + limit * np.append(_WIDTHS[:7], -_WIDTHS[1:7])
    centres, steps = np.meshgrid(np.append(places, close), np.arange(len(_WIDTHS) - 1))
    is_sharp, (first, last) = _WIDTHS[steps] < 1, (edges[j] for edges in axis.room(others))
    allowed = centres == at if line.known else (first <= centres) & (centres <= last)
    centres, steps, is_sharp = (own[allowed | ~is_sharp] for own in (centres, steps, is_sharp))
    cables = _cables(hats.nodes, centres, limit * _WIDTHS[steps])
    chances = np.array([each.probability for each in errors.scenarios])
    found = [_compared(null.under(each), hats, cables, is_sharp) for each in errors.scenarios]
    root, pvalue, each = (
        chances @ np.array(own) / chances.sum() for own in zip(*found, strict=True)
    )
    # A cable stands for all those up to the next width.
    kept = each >= min(alpha, each.max())
    centres, reach = centres[kept], limit * _WIDTHS[steps[kept] + 1]
    start, end = max(np.min(centres - reach), low), min(np.max(centres + reach), high)
    return Bend(float(root), float(pvalue), float(start), float(end))
