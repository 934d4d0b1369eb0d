"""Senko's permutation tests: permute a simple function's residuals, and fit the shape again."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.blocks import Block
from formulavalid.design.term import Term
from formulavalid.inference.directions import Directions
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.permutation_limit import DRAWN_ROWS, PermutationLimit
from formulavalid.inference.resampling import Draw, Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.lanes import kernel_lanes
from formulavalid.numerics.linalg import column_squares
from formulavalid.numerics.scheduling import OBSERVED
from formulavalid.reporting.references import Reference
lazy from formulavalid.numerics.draws import permutations

_METHOD = (
    "Residual permutation tests followed Senko et al. (2014), with the complex model fitted again "
    "in every permutation."
)
_BY_LIMIT = (
    "Residual permutation tests followed Senko et al. (2014), with the permutation distribution "
    "taken from its large-sample limit."
)
# Past this many rows, the statistic's limit takes the place of permutations.
MOST_PERMUTED = 20_000
_LIMIT = "The p-value is from the permutation distribution's large-sample limit."


class Refit:
    """The complex model, fitted again to each resample: the rest of it, with `columns` in place of
    the `tested` terms. A subclass also searches for what those terms have that is not linear."""

    def __init__(
        self, errors: ErrorModel, tested: list[Term], columns: list[Array], key: str = ""
    ) -> None:
        fit = errors.fit
        if not fit.problem.family.is_linear:
            raise Inapplicable(
                f"Residual permutations do not apply to the {fit.problem.family.title} family."
            )
        if fit.problem.survey is not None:
            raise Inapplicable("Residual permutations do not apply to a survey's design.")
        if fit.solution.design.subject is not None:
            raise Inapplicable(
                "Residual permutations do not apply: rows of a subject are dependent."
            )
        self.linear = NullModel(errors, tested, columns, key, grouped=False, in_order=True)
        self.note, self.search_cost = "", 0.0
        # Columns too large to hold are remade for each batch, so batches should be wide.
        self.batch = int(np.clip(2**25 // self.linear.nobs, 1, 64))

    def explained(self, samples: Array) -> Array:
        """The sum of squares that the model explains in each column."""
        return column_squares(self.linear.basis.T @ samples)

    @property
    def searched(self) -> list[Directions] | None:
        """The directions whose scores settle what a search gains; None if there are none such."""
        return []

    def gains(self, scores: Array) -> Array | float:
        """That gain, for each column of their `scores`."""
        return 0.0

    @cached_property
    def _limit(self) -> PermutationLimit | None:
        parts = self.searched if self.linear.nobs > MOST_PERMUTED else None
        return None if parts is None else PermutationLimit(self.linear, parts)

    def _in_limit(
        self, scores: Callable[[int, int, int], Array], total: float, *block: int
    ) -> Array:
        linear, searched = np.split(scores(*block), [self.linear.basis.shape[1]])
        return np.asarray(column_squares(linear) + self.gains(searched) - total)

    def _negative_q(
        self, resid: Array, outside: Array | None, key: int, start: int = 0, count: int = 1
    ) -> Array:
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
        resid = null.whitened(resid[:, None])[:, 0]
        total = float(resid @ resid)
        if null.dof < 1:
            raise Inapplicable("The complex model leaves no residual degrees of freedom.")
        if total <= null.fit.floor:
            return TestResult.exact_fit(words)
        # The part of the simple function that the linear columns cannot absorb.
        outside = null.resid - null.project(resid)
        draw: Draw = partial(
            self._negative_q, resid, outside if outside @ outside > 1e-14 * total else None
        )
        observed, note = float(draw(OBSERVED, 0, 1)[0]), self.note
        rows, batch = null.nobs, self.batch
        cost = rows * (20 + null.basis.shape[1]) + self.search_cost
        if outside @ outside <= 1e-14 * total and self._limit is not None:
            scores = partial(self._limit.scores, resid, resid.mean(), resid.std())
            draw, note = partial(self._in_limit, scores, total), f"{note} {_LIMIT}".strip()
            rows, cost, batch = DRAWN_ROWS, 60 * DRAWN_ROWS + self.search_cost, 250
        found = monte_carlo(
            words, observed, draw, settings, max(rows, cost / 25), cost, batch, total
        )
        statistic, distribution = max(-found.statistic, 0.0), -found.null_distribution
        return replace(
            found,
            statistic=statistic,
            null_distribution=distribution,
            note=note,
            method=_METHOD if note == self.note else _BY_LIMIT,
            references=(Reference.SENKO,),
        )


class PenalisedRefit(Refit):
    """Each resample also gets its own λ for the `penalised` columns (Z) of one term."""

    def __init__(self, errors: ErrorModel, term: Term, penalised: Block) -> None:
        super().__init__(errors, [term], [term.fixed_columns(errors.fit.problem.points)])
        self._directions = Directions(self.linear, penalised)
        values = self._directions.diagonalise(self.linear.dof)
        self._profile = spectral.profile(values, spectral.ratio_grid(values))
        self.note = "Q is the REML criterion, on the RSS scale."

    @property
    def searched(self) -> None:
        return None

    def explained(self, samples: Array) -> Array:
        total, dof = column_squares(samples), self.linear.dof
        rest = np.maximum(total - super().explained(samples), 1e-290)
        squares = self._directions.against(samples).T ** 2
        gain = spectral.likelihood_ratio(squares, rest, dof, *self._profile).max(axis=1)
        return np.asarray(total - rest * np.exp(-gain / dof))
