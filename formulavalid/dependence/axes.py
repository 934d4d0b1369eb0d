"""The variables along which errors may change in size or be correlated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from formulavalid.data.formula.variables import Factor, Number
from formulavalid.design.random import random_terms
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.sorting import Sorting

# A step within this share of a whole number of steps counts as one, since months differ in length.
_SLACK = 0.12
# Times on a lattice of which fewer than one place in this many is filled are merely rounded.
_SPARSEST = 5
_MOST_LEVELS = 12
# However sure, a correlation below this changes no result; nor does so small a relative change in
# the errors' size.
_NEGLIGIBLE = 0.03


@dataclass(frozen=True, eq=False)
class Axis:
    """A value for each row. `key` and `column` name it among the model's points, if it is there.

    A date is a `known_time`, and so is whatever the user calls one.
    """

    label: str
    values: Array
    known_time: bool = False
    key: str | None = None
    column: int | None = None
    is_nominal: bool = False

    @cached_property
    def _sorting(self) -> Sorting:
        return Sorting(self.values)

    @property
    def order(self) -> Array:
        return self._sorting.order

    @property
    def distinct(self) -> Array:
        return self._sorting.distinct

    @cached_property
    def _starts(self) -> Array:
        return self._sorting.starts

    @property
    def has_ties(self) -> bool:
        return len(self.distinct) < len(self.values)

    @property
    def is_repeated(self) -> bool:
        """Whether ties are the rule, and not a heap at one value such as zero."""
        return 2 * len(self.distinct) <= len(self.values) and bool(np.median(self.counts) > 1)

    @cached_property
    def counts(self) -> Array:
        return self._sorting.counts

    @cached_property
    def ranks(self) -> Array:
        """Each distinct value's middle rank, from −1 to 1."""
        return np.asarray((2 * self._starts + self.counts) / len(self.values) - 1)

    def totals(self, ordered: Array) -> Array:
        """At each distinct value, the sum of something that is already in this axis's `order`."""
        return np.add.reduceat(ordered, self._starts) if self.has_ties else ordered

    @cached_property
    def is_time(self) -> bool:
        """Whether it is known to be one, or has one row at each of most places on an even
        lattice."""
        if self.known_time or self.has_ties:
            return self.known_time
        gaps = np.sort(np.diff(self.distinct[:2_000]))
        step, median = np.interp([0.1, 0.5], np.linspace(0, 1, len(gaps)), gaps)
        steps = gaps / step
        whole = (np.abs(steps - np.round(steps)) < _SLACK) & (steps > 0.5)
        return bool(whole.mean() >= 0.75 and median / step <= _SPARSEST)

    def size_pvalue(self, sizes: Array, mean: float) -> float:
        """Koenker's (1981) test that `sizes`, less their `mean`, follow the levels, or a parabola
        in the ranks."""
        counts, sums = self.counts, self.totals(sizes[self.order])
        if self.is_nominal or len(counts) <= 3:  # A parabola passes through three means.
            explained, dof = float(sums @ (sums / counts)), len(counts) - 1
        else:
            columns = [self.ranks, self.ranks * self.ranks]
            columns[1] -= np.einsum("i,i", columns[1], counts) / len(sizes)
            gram = [[np.einsum("i,i,i", a, b, counts) for a in columns] for b in columns]
            scores = np.array([own @ sums for own in columns])
            explained, dof = float(scores @ np.linalg.solve(gram, scores)), 2
        if not dof or explained < len(sizes) * (_NEGLIGIBLE * mean) ** 2:
            return 1.0
        return float(special.chdtrc(dof, len(sizes) * explained / (sizes @ sizes)))

    def tie_score(self, resid: Array, edf: float) -> float:
        """A normal score for the residuals at one value being alike. Those far smaller than the
        rest count for little: where events are rare, rows without any are alike in any case."""
        ordered = resid[self.order]
        sums, squares = self.totals(ordered), self.totals(ordered * ordered)
        usual = np.mean(ordered**2) ** 2 * float(self.counts @ (self.counts - 1.0))
        pairs = max(np.sum(squares**2) - np.sum(ordered**2 * ordered**2), usual)
        lost = min(edf, len(sums)) * np.mean(squares) * (self.counts.mean() > 2)
        return float((np.sum(sums**2 - squares) + lost) / np.sqrt(2 * pairs + 1e-290))

    def likeness(self, resid: Array, edf: float, units: Array | None = None) -> float:
        """The largest normal score for residuals being alike: at one value, at neighbouring
        values, or in neighbouring runs of four values.

        A fit with `edf` degrees of freedom leaves m sums a lag-1 correlation of about −edf/m.
        """
        if units is not None:  # One after another, each about its own mean.
            stacked = Axis(
                self.label, units + (self.values - self.distinct[0]) / (2 * np.ptp(self.values))
            )
            means = np.bincount(units, resid) / np.bincount(units)
            return stacked.likeness(resid - means[units], max(edf, len(means)))
        sums = self.totals(resid[self.order])
        scores = [self.tie_score(resid, edf) if self.has_ties else 0.0]
        for fewest in (2 * edf + 4, 8 * edf + 8):
            products = sums[1:] * sums[:-1]
            if len(sums) >= fewest and products.sum() > (_NEGLIGIBLE - edf / len(sums)) * (
                sums @ sums
            ):
                score = products.sum() / np.sqrt(products @ products + 1e-290)
                scores.append(float(score + edf / np.sqrt(len(sums))))
            sums = np.add.reduceat(sums, np.arange(0, len(sums), 4))
        return max(scores)


def axes_of(problem: Problem) -> tuple[list[Axis], list[Axis]]:
    """The variables of the shaped terms, and the columns of the ordinary ones."""
    variables = {x.key: x for term in problem.terms for x in term.axes}
    shaped = [
        Axis(x.label, problem.points[key], x.kind == "date", key) for key, x in variables.items()
    ]
    covariates = problem.ordinary.covariates
    dates = {
        own.label for own in covariates.variables if isinstance(own, Number) and own.kind == "date"
    }
    matrix = problem.points[covariates.key]
    ordinary = [
        Axis(name, matrix[:, j], name in dates, covariates.key, j)
        for j, name in enumerate(covariates.names)
        if name != "Intercept"
    ]
    return shaped, ordinary


def factors_of(problem: Problem) -> list[Factor]:
    """Those by which the shaped and random terms vary."""
    groups = [term.group for term in random_terms(problem.terms)]
    inputs = [own for term in problem.terms[1:] for own in term.inputs if isinstance(own, Factor)]
    return list({own.key: own for own in inputs + groups}.values())


def level_axes(problem: Problem) -> list[Axis]:
    """Those factors whose levels are few enough to have a variance each."""
    few = (own for own in factors_of(problem) if 1 < len(own.levels) <= _MOST_LEVELS)
    return [Axis(own.label, problem.points[own.key], key=own.key, is_nominal=True) for own in few]
