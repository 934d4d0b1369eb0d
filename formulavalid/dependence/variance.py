"""A variance that changes: the log of the residuals' size as a penalised, additive function."""

from dataclasses import dataclass

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.dependence.axes import Axis
from formulavalid.design.margin import Margin
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, row_squares

FEWEST_RESIDUALS = 12
_MOST_DRIVERS = 4
# Beyond this many rows, the function is fitted to evenly spaced ones along its first variable.
_MOST_ROWS = 20_000
_ITERATIONS, _SAME_ORDER = 30, 0.98
# The keys, beside a model's points, of its linear predictor and of its working weights.
MEAN, SIZE = "mean=", "size="


def _parts(ranks: Array, size: int) -> list[Array]:
    """The rank; the penalised part of a spline in it; and logs of the distance from each end,
    since a variance that is a power of x changes fastest there."""
    if size < 5:
        return [
            ranks[:, None],
            np.column_stack([ranks**2 - 1 / 3, ranks**3 - 0.6 * ranks])[:, : size - 2],
        ]
    curve = Margin(-1.0, 1.0, size, 3, 2, "bspline", None, False).penalised_basis(ranks).to_array()
    ends = np.log((1 + np.outer(ranks, [1, -1])) / 2) + 1 - 1.5 * np.outer(ranks, [1, -1])
    return [ranks[:, None], curve, ends]


@dataclass(frozen=True)
class _Driver:
    """A variable that the variance follows through its ranks, so that extreme values have little
    leverage, and the variance stays level past the data."""

    axis: Axis
    size: int

    def parts(self, values: Array) -> list[Array]:
        if self.axis.is_nominal:  # A level that is new, or not named, lies amid the others.
            levels = values[:, None] == self.axis.distinct
            return [(levels - levels.mean(axis=1, keepdims=True))[:, 1:]]
        return _parts(np.interp(values, self.axis.distinct, self.axis.ranks), self.size)

    def read(self, points: Points) -> Array:
        assert self.axis.key is not None
        values = points[self.axis.key]
        return values if self.axis.column is None else values[:, self.axis.column]


@dataclass(frozen=True)
class VarianceFunction:
    """log(variance) = columns @ `coef`, with the posterior covariance `root` @ `root`.T."""

    drivers: list[_Driver]
    coef: Array
    root: Array
    values: Array

    @property
    def axes(self) -> list[Axis]:
        return [driver.axis for driver in self.drivers]

    def columns(self, rows: Array | slice) -> Array:
        """At some of the training rows."""
        return _columns(self.drivers, [driver.axis.values[rows] for driver in self.drivers])

    def at(self, points: Points) -> tuple[Array, Array]:
        """The relative variance at new rows, and the variance of its logarithm."""
        values = [driver.read(points) for driver in self.drivers]
        found = np.empty((2, len(values[0])))
        for rows in chunks(len(values[0]), len(self.coef)):
            columns = _columns(self.drivers, [own[rows] for own in values])
            found[:, rows] = (
                np.exp(columns @ self.coef),
                row_squares(columns[:, 1:] @ self.root[1:]),
            )
        return found[0], found[1]


def _columns(drivers: list[_Driver], values: list[Array]) -> Array:
    parts = [
        part for driver, own in zip(drivers, values, strict=True) for part in driver.parts(own)
    ]
    return np.hstack([np.ones((len(values[0]), 1)), *parts])


def unequal_along(
    resid: Array, axes: list[Axis], power: int, dof: float, level: float
) -> list[Axis]:
    """The axes along which the residuals change in size, by tests whose joint level is `level`."""
    sizes = np.abs(resid) ** power
    if power == 1:  # One outlier would otherwise swamp the test.
        np.minimum(sizes, 3 * sizes.mean(), out=sizes)
    mean = sizes.mean()
    sizes -= mean
    if dof < FEWEST_RESIDUALS or not axes or sizes.std() <= 1e-8 * mean:
        return []
    pvalues = np.array([axis.size_pvalue(sizes, mean) for axis in axes])
    if pvalues.min() * len(axes) > level:
        return []
    return [
        axes[i] for i in np.argsort(pvalues, kind="stable")[:_MOST_DRIVERS] if pvalues[i] <= level
    ]


def _penalised_gamma(
    columns: Array, sizes: Array, weights: Array, groups: Array
) -> tuple[Array, Array, float]:
    """A gamma model with the log link, whose working weights are constant.

    Each group of columns from 2 up has a λ, by the update of Wood and Fasiolo (2017). Returns the
    coefficients, the inverse of the penalised cross-products, and the dispersion.
    """
    weighted = columns * weights[:, None]
    gram, coef = weighted.T @ columns, np.zeros(len(groups))
    lam = np.bincount(groups, np.diag(gram)) / np.bincount(groups) / 20
    # No part is shrunk to nothing, which would pass it off as known.
    floor, ceiling = 1e-6 * lam, np.bincount(groups, np.diag(gram)) / 5
    lam[:2] = ceiling[:2] = floor[:2]
    for _ in range(_ITERATIONS):
        ratios = sizes * np.exp(-columns @ coef)
        inverse = np.linalg.inv(gram + np.diag(lam[groups]))
        step = inverse @ (weighted.T @ (ratios - 1) - lam[groups] * coef)
        moved = float(np.abs(columns @ step).max())
        coef = coef + step / max(moved, 1.0)
        dispersion = float(
            np.average((ratios / np.average(ratios, weights=weights) - 1) ** 2, weights=weights)
        )
        used = np.bincount(groups, np.einsum("ij,ji->i", inverse, gram))
        lam = np.clip(dispersion * used / (np.bincount(groups, coef**2) + 1e-290), floor, ceiling)
        if moved < 2e-3:
            break
    return coef, inverse, dispersion


def _distinct(axes: list[Axis], rows: Array) -> list[Axis]:
    """Without any axis that puts the rows in nearly the order of an earlier one."""
    ranks = [np.interp(axis.values[rows], axis.distinct, axis.ranks) for axis in axes]
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.abs(np.atleast_2d(np.corrcoef(ranks))) > _SAME_ORDER
    return [axis for i, axis in enumerate(axes) if not alike[i, :i].any()]


def fit_variance(resid: Array, room: Array, axes: list[Axis], power: int) -> VarianceFunction:
    """From enlarged residuals, which count for less as their `room` shrinks, since they then show
    other rows' errors (Verbyla 1993). The mean variance is 1."""
    count = len(resid)
    rows = axes[0].order[:: -(-count // _MOST_ROWS)]
    axes = _distinct(axes, rows)
    drivers = [_Driver(axis, min(len(axis.distinct), max(min(count // 8, 20), 6))) for axis in axes]
    columns = _columns(drivers, [axis.values[rows] for axis in axes])
    widths = [
        part.shape[1] for own in drivers for part in own.parts(own.axis.distinct[:1]) if part.size
    ]
    groups = np.repeat(np.arange(len(widths) + 1), [1, *widths])
    sizes = np.abs(resid[rows]) ** power
    # Exact zeros, as from rounded data, would draw the variance down without end.
    coef, inverse, dispersion = _penalised_gamma(
        columns, sizes / sizes.mean() + 1e-3, room[rows] ** 2 + 1e-6, groups
    )
    coef = coef * 2 / power
    logs = [
        _columns(drivers, [a.values[span] for a in axes]) @ coef
        for span in chunks(count, len(coef))
    ]
    values = np.exp(np.concatenate(logs))
    coef[0] -= np.log(values.mean())
    root = np.linalg.cholesky(inverse) * np.sqrt(dispersion) * 2 / power
    return VarianceFunction(drivers, coef, root, values / values.mean())
