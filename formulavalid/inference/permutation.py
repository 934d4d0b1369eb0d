"""Senko's permutation tests: permute a simple function's residuals, and fit the shape again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.term import Term
from formulavalid.fitting.problem import Fit
from formulavalid.inference.null_model import Directions, NullModel, block_columns
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares
from formulavalid.numerics.scheduling import OBSERVED
from formulavalid.terms.pwl.break_grid import COST, BreakGrid
from formulavalid.terms.pwl.hinges import HingeScan, held_lanes, kernel_lanes
from formulavalid.terms.pwl.term import BrokenLine, segment_columns

_METHOD = (
    "Residual permutation tests followed Senko et al. (2014), with the complex model fitted again "
    "in every permutation."
)


class Refit:
    """The complex model, fitted again to each resample: `lines` get their breaks searched for,
    and `curve` (Z) its λ. Everything else is in `linear`."""

    def __init__(
        self, fit: Fit, lines: list[BrokenLine], curve: tuple[Term, Block] | None = None
    ) -> None:
        if not fit.problem.family.is_linear:
            raise Inapplicable(
                f"Residual permutations do not apply to the {fit.problem.family.name} family."
            )
        if fit.solution.design.subject is not None:
            raise Inapplicable(
                "Residual permutations do not apply: rows of a subject are dependent."
            )
        points, key = fit.problem.points, lines[0].x.key if lines else ""
        straight = [line.with_count(1).block(points).to_array() for line in lines]
        tested: list[Term] = [*lines]
        if curve:
            tested.append(curve[0])
            fixed = curve[0].roughness == 0
            straight.append(fit.block(curve[0]).dot(np.eye(len(fixed))[:, fixed]))
        self.linear = NullModel(fit, tested, straight, key, grouped=False)
        self.cost, self.note = self.linear.nobs * (20 + self.linear.basis.shape[1]), ""
        # Columns too large to hold are remade for each batch, so batches should be wide.
        self.batch = int(np.clip(2**25 // self.linear.nobs, 1, 64))
        self.explained: Callable[[Array], Array] = self._linear
        if sum(max(line.count, 1) for line in lines) == 1:
            null, (line,) = self.linear, lines
            scan = HingeScan.prepare(line.axis, null.root_w, null.basis, np.empty(0), line.flat)
            self.explained, self.batch = scan.explained, held_lanes(null.nobs)
        elif lines:
            self._owners = [i for i, line in enumerate(lines) for _ in range(max(line.count, 1))]
            self._grid = BreakGrid(self.linear, lines, len(self._owners))
            self.explained, self.cost = self._several_breaks, self.cost + COST
            if not self._grid.complete:
                self.note = f"Breaks are searched on a grid of {self._grid.size} positions."
        elif curve:
            self._directions = Directions(self.linear, block_columns(curve[1]), curve[1].width)
            values = self._directions.diagonalise()
            self._profile = spectral.profile(values, spectral.ratio_grid(values))
            self.explained = self._penalised
            self.note = "Q is the REML criterion, on the RSS scale."

    def _linear(self, samples: Array) -> Array:
        return column_squares(self.linear.basis.T @ samples)

    def _penalised(self, samples: Array) -> Array:
        total, dof = column_squares(samples), self.linear.dof
        rest = np.maximum(total - self._linear(samples), 1e-290)
        squares = self._directions.against(samples).T ** 2
        gain = spectral.likelihood_ratio(squares, rest, dof, *self._profile).max(axis=1)
        return np.asarray(total - rest * np.exp(-gain / dof))

    def _several_breaks(self, samples: Array) -> Array:
        return np.asarray(self._linear(samples) + self._grid.gains(samples, self._owners)[0])

    def _negative_q(
        self, resid: Array, outside: Array | None, key: int, start: int = 0, count: int = 1
    ) -> Array:
        from formulavalid.numerics.draws import permutations

        lanes = kernel_lanes(len(resid), count)
        samples = (
            resid[:, None].copy() if key == OBSERVED else permutations(resid, key, start, lanes)
        )
        if outside is not None:
            samples += outside[:, None]
        total = resid @ resid if outside is None else column_squares(samples)
        return np.asarray(self.explained(samples) - total)

    def test(self, resid: Array, words: str, settings: Settings) -> TestResult:
        """Permute `resid`, the simple function's residuals in the order of the data."""
        null = self.linear
        resid = null.whitened(lambda rows: resid[rows, None])[:, 0]
        total = float(resid @ resid)
        if null.dof < 1:
            raise Inapplicable("The complex model leaves no residual degrees of freedom.")
        if total <= null.fit.floor:
            return TestResult.exact_fit(words)
        # The part of the simple function that the linear columns cannot absorb.
        outside = null.resid - null.project(resid)
        draw = partial(
            self._negative_q, resid, outside if outside @ outside > 1e-14 * total else None
        )
        rows = max(null.nobs, self.cost / 25)
        found = monte_carlo(
            words,
            float(draw(OBSERVED)[0]),
            draw,
            settings,
            rows,
            self.cost,
            self.batch,
            total,
        )
        statistic, distribution = max(-found.statistic, 0.0), -found.null_distribution
        return replace(
            found,
            statistic=statistic,
            null_distribution=distribution,
            note=self.note,
            method=_METHOD,
        )


def _refit(fit: Fit, line: BrokenLine) -> Refit:
    """Shared by the three tests, and dropped once the validation is done."""
    refits: dict[str, Refit] = fit.cache.setdefault("refit", {})
    if line.label not in refits:
        refits[line.label] = Refit(fit, [] if line.known else [line])
    return refits[line.label]


def _least_squares_resid(fit: Fit, line: BrokenLine, columns: list[Array]) -> Array:
    simple = NullModel(fit, [line], columns, line.x.key, grouped=False)
    resid = np.empty(simple.nobs)
    resid[simple.order] = simple.resid / simple.root_w
    return resid


def straight_line(line: BrokenLine) -> Array:
    return segment_columns(line.axis.x, np.empty(0), None, line.origin)


def independence(fit: Fit, line: BrokenLine, settings: Settings) -> TestResult:
    words = f"the response does not depend on {line.x.label}"
    return _refit(fit, line).test(_least_squares_resid(fit, line, []), words, settings)


def least_squares_line(fit: Fit, line: BrokenLine, settings: Settings) -> TestResult:
    refit, resid = _refit(fit, line), _least_squares_resid(fit, line, [straight_line(line)])
    return refit.test(resid, "the least-squares line describes the data fully", settings)


def closest_line_resid(fit: Fit, line: BrokenLine) -> Array:
    """Residuals with the broken line replaced by the line nearest to it over the range of x."""
    x, slopes = line.axis.x, fit.solution.coef[fit.span(line)]
    edges = np.concatenate([[x.min()], line.breaks, [x.max()]])
    middle, width = edges[0] / 2 + edges[-1] / 2, edges[-1] - edges[0]
    # Two Gauss points integrate each segment's quadratic exactly.
    halves = np.diff(edges)[:, None] / 2
    nodes = (edges[:-1, None] + halves * (1 + np.array([-1, 1]) / np.sqrt(3))).ravel()
    masses = np.repeat(halves, 2) * line.block({line.x.key: nodes}).dot(slopes)
    closest = masses.sum() / width + 12 * masses @ (nodes - middle) / width**3 * (x - middle)
    return np.asarray(fit.solution.resid + fit.block(line).dot(slopes) - closest)


def closest_line(fit: Fit, line: BrokenLine, settings: Settings) -> TestResult:
    words = "the line closest to the broken line describes the data fully"
    return _refit(fit, line).test(closest_line_resid(fit, line), words, settings)
