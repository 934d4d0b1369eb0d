"""What the other terms add to one term's curve: their average over the data."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from formulavalid.data.formula.columns import Column
from formulavalid.data.formula.variables import Factor, Number, Points
from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.linearised import with_tangents
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.rows import Rows

_MOST_CELLS, _MOST_POSITIONS = 400_000, 200


class MarginalMeans:
    """A variable that `term` shares with another, as in ``ps(x, by=g) + g:z``, is set in both."""

    def __init__(self, model: FittedModel, term: Term) -> None:
        self.fit, self.data, self.term = model.fit, model.data, term
        self._rows = model.errors.rows
        problem = self.fit.problem
        others = [own for own in problem.terms if own is not term and not own.is_random]
        keys = {variable.key for own in others for variable in own.inputs}
        self._ordinary = set(self._columns(problem.ordinary.covariates.codes))
        self.shared = [
            own
            for own in term.inputs
            if own.key in keys or self._ordinary & set(self._columns(own.codes))
        ]

    def _columns(self, codes: list[str]) -> list[str]:
        return [name for code in codes for name in self.data.scope.columns_in(code)]

    def _means(
        self, design: Design, points: Points, count: int, rows: Array | slice = slice(None)
    ) -> Array:
        """The mean row of each of `count` copies of some `rows`, without this term or random
        ones. In a survey, it is the population's."""
        design = with_tangents(design, self.fit.problem.terms, points)
        size = design.nobs // count
        weights = np.broadcast_to(self.fit.problem.sampling, len(self.fit.problem.y))[rows]
        runs = Block(Rows.indicators(np.arange(design.nobs) // size, count))
        means = design.cross(runs, np.tile(weights / weights.sum(), count)).T
        for term in self.fit.problem.terms:
            means[:, self.fit.span(term)] *= not (term.is_random or term is self.term)
        return means

    @cached_property
    def typical(self) -> Array:
        return np.asarray(self._means(self.fit.solution.design, self.fit.problem.points, 1)[0])

    def _raw_columns(self, variable: Number | Factor, values: Array) -> dict[str, Column]:
        """Columns that give `variable` these values; for an expression, the nearest rows' own."""
        names = self._columns(variable.codes)
        if isinstance(variable, Number) and names == [variable.label]:
            return {variable.label: Column(variable.to_user(values), variable.kind)}
        distinct, rows = np.unique(self.fit.problem.points[variable.key], return_index=True)
        donors = rows[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, values)]
        return {name: self.data.columns[name].take(donors) for name in names}

    def _averaged(self, settings: Array) -> Array:
        problem = self.fit.problem
        step = max(len(settings) * len(problem.y) // _MOST_CELLS, 1)
        sample = self._rows.order()[step // 2 :: step]
        rows = np.tile(sample, len(settings))
        points = {key: values[rows] for key, values in problem.points.items()}
        data = self.data.take(rows)
        for variable, values in zip(
            self.shared, np.repeat(settings, len(sample), axis=0).T, strict=True
        ):
            points[variable.key] = values.astype(points[variable.key].dtype)
            data = replace(data, columns=data.columns | self._raw_columns(variable, values))
        points[problem.ordinary.covariates.key] = problem.ordinary.covariates.read(data.scope)
        return self._means(
            Design.at(problem.terms, points, self.fit.solution.lam), points, len(settings), sample
        )

    def _at(self, columns: list[Array]) -> tuple[Array, Array]:
        settings, which = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        return self._averaged(settings), which.ravel()

    def rows(self, points: Points) -> Array:
        """Rows over the coefficients and tangents, one for each of the term's `points`."""
        if not self.shared:
            return np.tile(self.typical, (len(points[self.term.axes[0].key]), 1))
        means, which = self._at([points[variable.key] for variable in self.shared])
        return np.asarray(means[which])

    def slopes(self, points: Points) -> Array:
        """The derivative of `rows` along the term's last axis."""
        x = self.term.axes[-1]
        if x not in self.shared:
            return np.zeros((len(points[x.key]), len(self.typical)))
        step = 1e-4 * np.ptp(self.fit.problem.points[x.key])
        above, below = (self.rows(points | {x.key: points[x.key] + own}) for own in (step, -step))
        return np.asarray((above - below) / (2 * step))

    def at_data(self) -> Array | float:
        """The other terms' average at each row. It serves figures, so x is taken on a grid."""
        coef, columns = self.fit.solution.coef, []
        for variable in self.shared:
            values = self.fit.problem.points[variable.key]
            step = np.ptp(values) / _MOST_POSITIONS ** (1 / len(self.term.axes))
            rounded = values.min() + np.round((values - values.min()) / step) * step
            columns.append(rounded if isinstance(variable, Number) else values)
        if not columns:
            return float(self.typical[: len(coef)] @ coef)
        means, which = self._at(columns)
        return np.asarray((means[:, : len(coef)] @ coef)[which])
