"""The deciding tests' engine: studentised scores, resampled by flipping signs.

A resample flips the sign of each inflated null residual (or of each cluster's), projects the null
design out again, and recomputes every score and its variance.
"""

from dataclasses import replace

import numpy as np

from formulavalid.inference.alternatives import Alternative
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings, monte_carlo
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks
from formulavalid.numerics.scheduling import OBSERVED
from formulavalid.reporting.references import Reference

_BATCH = 256
# For counts, the model's variance has this share in a score's. The residuals alone understate it
# wherever events are rare and none happened.
_MODEL_SHARE = 0.5


def flips(values: Array, first_row: int, key: int, start: int, count: int) -> Array:
    from formulavalid.numerics.draws import sign_flips

    return sign_flips(values, first_row, key, start, count)


def _columns(alternatives: list[Alternative], span: slice) -> Array:
    parts = [each.directions.rows(span) for each in alternatives]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


class _Scores:
    """Scores h·r and their variances, (resamples, directions) each, pooled into statistics."""

    def __init__(
        self, null: NullModel, alternatives: list[Alternative], resid: Array, studentised: bool
    ) -> None:
        self.null, self.alternatives, self.resid = null, alternatives, resid
        self.studentised = studentised
        self.widths = [each.directions.width for each in alternatives]

    def moments(self, key: int, start: int, count: int) -> tuple[Array, Array]:
        spans = list(chunks(self.null.nobs, max(count, *self.widths)))
        basis = self.null.basis
        fitted = sum(basis[s].T @ flips(self.resid[s], s.start, key, start, count) for s in spans)
        scores, variances = np.zeros((2, count, sum(self.widths)))
        for span in spans:
            columns = _columns(self.alternatives, span)
            resids = flips(self.resid[span], span.start, key, start, count)
            resids -= basis[span] @ fitted
            scores += resids.T @ columns
            resids *= resids
            variances += resids.T @ (columns * columns)
        if self.null.fit.problem.family.is_discrete:
            variances += _MODEL_SHARE * (self.null.rss / self.null.nobs - variances)
        return scores, variances

    def statistics(self, key: int, start: int = 0, count: int = 1) -> Array:
        scores, variances = self.moments(key, start, count)
        variances = variances if self.studentised else np.full(1, self.null.rss / self.null.dof)
        squares = scores**2 / np.maximum(variances, 1e-14 * self.null.rss / self.null.nobs)
        parts = np.split(squares, np.cumsum(self.widths)[:-1], axis=1)
        return np.asarray(
            sum(a.pool(part) for a, part in zip(self.alternatives, parts, strict=True))
        )


class _ClusterScores(_Scores):
    """Sums within clusters are taken once, so a resample costs nothing per row."""

    def __init__(
        self, null: NullModel, alternatives: list[Alternative], resid: Array, studentised: bool
    ) -> None:
        super().__init__(null, alternatives, resid, studentised)
        columns = _columns(alternatives, slice(None))

        def totals(values: Array, weights: Array) -> Array:
            assert null.starts is not None
            return np.add.reduceat(values * weights[:, None], null.starts)

        self.scores, self.fitted = totals(columns, resid), totals(null.basis, resid)
        overlap = np.stack([totals(columns, column) for column in null.basis.T], axis=2)
        self.linear = (overlap * self.scores[:, :, None]).reshape(len(overlap), -1)
        self.quadratic = np.hstack(list(overlap.transpose(1, 2, 0) @ overlap.transpose(1, 0, 2)))

    def moments(self, key: int, start: int, count: int) -> tuple[Array, Array]:
        signs = flips(np.ones(len(self.scores)), 0, key, start, count).T
        fitted = signs @ self.fitted
        terms = (fitted @ self.quadratic - 2 * signs @ self.linear).reshape(
            count, -1, fitted.shape[1]
        )
        variances = np.sum(self.scores**2, axis=0) + np.einsum("bjp,bp->bj", terms, fitted)
        return signs @ self.scores, variances


def described(
    result: TestResult,
    null: NullModel,
    statistic: str = "a score statistic, studentised for unequal variance",
    references: tuple[Reference, ...] = (),
) -> TestResult:
    """With a note and a methods sentence on how the signs were flipped."""
    note, flipped = "", "the signs of its residuals"
    if null.rho:
        note = f"Allows for serial correlation (AR(1), ρ = {null.rho:.2f})."
        flipped = "the signs of its first-order autoregressive innovations"
    if null.starts is not None:
        note = f"Signs flip by cluster ({len(null.starts):,} clusters)."
        flipped = f"{flipped} by subject or cluster"
    method = (
        f"The simpler model was tested by {statistic}, with {result.n_resamples:,} resamples that "
        f"flipped {flipped}."
    )
    return replace(result, note=note, method=method, references=references)


def nothing_left(null: NullModel, words: str) -> TestResult | None:
    """The result where the null model fits to rounding error."""
    if null.dof < 2:
        raise Inapplicable("There are too few rows beyond the simpler model's parameters.")
    return TestResult.exact_fit(words) if null.is_exact else None


def wild_test(
    null: NullModel,
    alternatives: list[Alternative],
    words: str,
    settings: Settings,
    studentised: bool = True,
) -> TestResult:
    """Test `null`, described by `words`, against the sum of the alternatives' statistics."""
    if exact := nothing_left(null, words):
        return exact
    alternatives = [each for each in alternatives if each.directions.width]
    if not alternatives:
        raise Inapplicable("The other terms leave no room for a departure of this kind.")
    width, p = sum(each.directions.width for each in alternatives), null.basis.shape[1]
    kind = _Scores
    rows, cost = null.nobs * max(1, (width + p) / 60), null.nobs * (10 + (width + p) / 3)
    if null.starts is not None:
        clusters = len(null.starts)
        kind = _ClusterScores
        rows, cost = (clusters + p) * max(1, width * p / 200), (clusters + p) * width * p / 4
        if 2.0 ** (1 - min(clusters, 60)) > settings.alpha:
            raise Inapplicable(f"{clusters} clusters are too few for any result to be significant.")
    observed = float(kind(null, alternatives, null.resid, studentised).statistics(OBSERVED)[0])
    draw = kind(null, alternatives, null.inflated, studentised).statistics
    batch = _BATCH if null.nobs < 50_000 else 100
    return described(monte_carlo(words, observed, draw, settings, rows, cost, batch), null)
