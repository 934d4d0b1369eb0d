"""ranef(g) and ps(x, subject=s): a random intercept, line or curve for each subject."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid import limits
from formulavalid.data.formula.syntax import expression_tree
from formulavalid.data.formula.variables import NEW_LEVEL, NO_LEVEL, Points
from formulavalid.design.blocks import Block, Penalty, SubjectBlock
from formulavalid.design.context import Context
from formulavalid.design.margin import Margin
from formulavalid.design.random import RandomTerm, Slope
from formulavalid.errors import FormulaValidError, whole_number
from formulavalid.numerics.linalg import independent, triangle
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.splines import continuation
from formulavalid.reporting import formats


@dataclass(frozen=True, eq=False)
class RandomEffect(RandomTerm):
    """With a `margin`, each subject also has a penalised curve in x."""

    margin: Margin | None = None

    @property
    def subject_size(self) -> int:
        return self.margin.k if self.margin else super().subject_size

    @property
    def features(self) -> frozenset[str]:
        keys = [own.key for own in (self.group, self.within) if own is not None]
        keys += [own.x.key for own in self.slopes]
        return frozenset([*keys, "curves"] if self.margin else keys)

    @cached_property
    def penalties(self) -> list[Penalty]:
        return [] if self.absorbed else [Penalty(self.label, np.ones(self.count))]

    def block(self, points: Points, lam: Sequence[float] = ()) -> Block:
        codes = self.codes(points)
        if self.absorbed:
            return Block.dense(np.empty((len(codes), 0)))
        variance = 1 / lam[0] if len(lam) else 0.0
        rows = Rows.indicators(codes, self.count)
        return Block(rows, None, variance * (codes == NEW_LEVEL), variance * (codes == NO_LEVEL))

    def subject_block(self, points: Points) -> SubjectBlock:
        codes = self.codes(points)
        columns = [np.ones((len(codes), 1))]
        columns += [((points[x.key] - centre) / size)[:, None] for x, centre, size in self.slopes]
        if self.margin is not None:
            rows, known = self.margin.rows(points[self.slopes[0].x.key])
            vectors = self.margin.standardised[:, self.margin.mixed.fixed :]
            if not known.all():
                vectors = continuation(self.margin.root_penalty(len(known)), known)[0] @ vectors
            columns.append(rows.dot(vectors))
        return SubjectBlock(codes, self.count, np.hstack(columns), 1 + len(self.slopes))


def _slope_codes(label: str, slope: str | None) -> list[str]:
    if slope is None:
        return []
    tree = expression_tree(slope)
    items = tree.elts if isinstance(tree, ast.List | ast.Tuple) else [tree]
    whole_number(f"The number of slopes in {label}", len(items), 1, limits.SUBJECT_SLOPES)
    if any(isinstance(item, ast.Constant) for item in items):
        raise FormulaValidError(f"In {label}, write each slope's column without quotes.")
    return [*map(ast.unparse, items)]


def build_random_effect(
    context: Context, label: str, g: str, slope: str | None = None, within: str | None = None
) -> RandomEffect:
    group, codes = context.factor(g, open_ended=True)
    outer = pairs = None
    if within is not None:
        outer, outer_codes = context.factor(within, open_ended=True)
        pairs = np.unique(outer_codes * len(group.levels) + codes)
    count = len(group.levels if pairs is None else pairs)
    if not 1 < count < len(codes):
        raise FormulaValidError(
            f"{label} needs at least two subjects, and some with more than one row, but "
            f"{group.label} has {formats.plural(count, 'level')} in {len(codes):,} rows."
        )
    slopes = tuple(context.number(code) for code in _slope_codes(label, slope))
    for x, values in slopes:
        example = np.empty(len(group.levels))
        example[codes] = values
        if pairs is None and np.all(values == example[codes]):
            raise FormulaValidError(
                f"In {label}, {x.label} does not vary within any subject, so it has no slope there."
            )
    if len(slopes) > 1:
        upper = triangle([(values - values.mean())[:, None] for _, values in slopes])
        if not (kept := independent(upper, 1e-7)).all():
            repeated = slopes[int(np.argmin(kept))][0].label
            raise FormulaValidError(f"In {label}, {repeated} is collinear with the other slopes.")
    scaled = tuple(Slope(x, float(values.mean()), float(values.std())) for x, values in slopes)
    return RandomEffect(label, group, outer, pairs, scaled)
