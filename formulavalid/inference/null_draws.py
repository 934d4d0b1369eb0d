"""The scores of some directions where the null model holds, drawn afresh."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from formulavalid.dependence.clusters import ClusterFits, cluster_sums
from formulavalid.inference.directions import Directions, joint_gram
from formulavalid.inference.null_model import NullModel
from formulavalid.numerics import spectral
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares, row_squares
lazy from formulavalid.numerics.draws import permutations

# How many rows, of those that weigh most in the scores, get errors of the residuals' own shape.
# The sum over all the others is as good as normal.
RESAMPLED_ROWS = 1_000
# The rest take in rows so light that 1,000 of them hold less than this share of the variance.
_NEGLIGIBLE = 1e-3
_BEST_DIRECTIONS, _MOST_LEVERAGE = 3, 0.9
# Chance makes one residual in seven this many times the usual size.
_BY_CHANCE = 1.5
# The fewest rows that are resampled among themselves, and the most such strata.
_STRATUM, _MOST_STRATA = 20, 10


class NullDraws(Protocol):
    def shares(self, key: int, start: int, count: int) -> Array:
        """(count, directions): each squared score, over the residual sum of squares."""


def thin_root(gram: Array, most: int) -> Array:
    """(rank, directions): R with R′R = gram. It does not depend on the eigenvectors' signs."""
    values, vectors = (
        part[..., :most] for part in spectral.directions(gram, 1e3 * gram.max(initial=0))
    )
    return np.asarray((spectral.signed(vectors) * np.sqrt(values)).T)


def weightiest(weights: Array, count: int = RESAMPLED_ROWS) -> Array:
    """A mask of the rows or clusters that are resampled one by one."""
    kept = np.full(len(weights), len(weights) <= count)
    if not kept.any():
        kept[np.argpartition(weights, -count)[-count:]] = True
    return kept


class Rotations:
    """Scores with the covariance `gram`, from a random direction among `size` residual ones.

    This is exact for normal errors (Langsrud 2005).
    """

    def __init__(self, gram: Array, size: int) -> None:
        self._root, self._size = thin_root(gram, size), size

    def shares(self, key: int, start: int, count: int) -> Array:
        generator, rank = np.random.default_rng([key, start]), len(self._root)
        draws = generator.standard_normal((count, rank))
        total = row_squares(draws) + 2 * generator.standard_gamma((self._size - rank) / 2, count)
        return np.asarray((draws @ self._root) ** 2 / total[:, None])


def _usual_rows(null: NullModel) -> Array | slice:
    return slice(None) if null.rare is None else np.flatnonzero(null.rare == 0)


def _strata(null: NullModel) -> Sequence[Array | slice]:
    """Rows of like variance. The errors' shape may change with it, and it is only an estimate."""
    variance = null.errors.estimates.variance
    if variance is None:
        return [_usual_rows(null)]
    ranked = np.argsort(null.ordered(variance.values).astype(np.float32), kind="stable")
    ranked = ranked if null.rare is None else ranked[null.rare[ranked] == 0]
    return np.array_split(ranked, int(np.clip(len(ranked) // _STRATUM, 1, _MOST_STRATA)))


def _fresh_events(generator: np.random.Generator, rates: Array, count: int) -> Array:
    """(count, rows): the Pearson residuals of Poisson counts."""
    roots = np.sqrt(rates)
    return np.asarray(generator.poisson(rates, (count, len(rates))) / roots - roots)


class Permutations:
    """The null model's whitened residuals, enlarged for their leverage, in random order.

    Where the variance changes, each row draws from the residuals of its own stratum instead.
    A rare outcome's residual is like no other row's, so such rows draw their events afresh.
    """

    def __init__(self, null: NullModel, parts: list[Directions]) -> None:
        is_whole, strata = null.nobs <= RESAMPLED_ROWS, _strata(null)
        weights = np.zeros(null.nobs)
        for part in () if is_whole else parts:
            weights += part.row_squares()
        # A test of one level's line hardly feels the other levels' rows.
        kept = weightiest(weights) & (weights >= _NEGLIGIBLE * weights.sum() / RESAMPLED_ROWS)
        drawn = [np.arange(null.nobs)[own][kept[own]] for own in strata]
        resid = null.resid / np.sqrt(np.maximum(1 - row_squares(null.basis), 1e-6))
        self._spread = spread = resid[_usual_rows(null)].std()
        pools = [resid[own] - resid[own].mean() for own in strata]
        if not is_whole:
            drawn = [own[np.argsort(weights[own])] for own in drawn]
            for pool in pools:
                pool.sort()
        rates = np.empty(0) if null.rare is None else null.rare * kept
        rare = np.flatnonzero(rates)
        # Overdispersed events come in bursts.
        self._rates = rates[rare, None] / max(null.rss / null.dof, 1.0)
        self._pools = [*zip(pools, map(len, drawn), strict=True)]
        rows = np.concatenate([*drawn, rare])
        self._blocks, overlaps = zip(*(own.unprojected(rows) for own in parts), strict=True)
        self._overlap, self._basis = np.hstack(overlaps), null.basis[rows]
        self._rest, self._rest_squares = np.empty((0, self._overlap.shape[1])), 0.0
        if not kept.all():
            columns = np.hstack([own.rows(rows) for own in parts])
            # The symmetric root, since equal eigenvalues leave any other to rounding error.
            gram = joint_gram(parts)
            values, vectors = spectral.directions(gram - columns.T @ columns, 1e3 * gram.max())
            if len(values):
                self._rest = vectors * np.sqrt(values) @ vectors.T * spread
            self._rest_squares = spread**2 * (null.dof - len(rows) + np.sum(self._basis**2))
        self._doubt = None
        if (variance := null.errors.estimates.variance) is not None:
            is_row = rows < len(variance.values)
            sources = np.arange(len(variance.values))[null.order][np.where(is_row, rows, 0)]
            self._doubt = variance.columns(sources) @ variance.root * is_row[:, None]

    def shares(self, key: int, start: int, count: int) -> Array:
        generator = np.random.default_rng([key, start])
        drawn = [
            permutations(pool, key, start, count)
            if size == len(pool) and len(self._pools) == 1
            else pool.take(generator.integers(len(pool), size=(count, size), dtype=np.int32).T)
            for pool, size in self._pools
        ]
        if len(self._rates):
            events = _fresh_events(generator, np.abs(self._rates[:, 0]), count).T
            drawn.append(self._spread * np.sign(self._rates) * events)
        samples = drawn[0] if len(drawn) == 1 else np.vstack(drawn)
        if self._doubt is not None:  # Each resample draws its own error in the variance function.
            logs = self._doubt @ (generator.standard_normal((count, self._doubt.shape[1])).T / 2)
            samples *= np.exp(logs, out=logs)
        fitted = self._basis.T @ samples
        scores = np.vstack([block.against(samples) for block in self._blocks])
        if self._overlap.any():
            scores -= self._overlap.T @ fitted
        if len(self._rest):
            scores += self._rest.T @ generator.standard_normal((count, len(self._rest))).T
        total = column_squares(samples[: len(samples) - len(self._rates)]) - column_squares(fitted)
        total += self._rest_squares + self._spread**2 * len(self._rates)
        scores *= scores
        scores /= np.maximum(total, 1e-290)
        return scores.T


def _excess(null: NullModel, parts: list[Directions], units: Array) -> Array:
    """How many times larger each unit's residuals are than what the best few directions leave,
    beyond what chance explains."""
    left = null.resid
    for _ in range(min(_BEST_DIRECTIONS, int(units.max()) // 4)):
        found = [(own.against(left[:, None])[:, 0], own) for own in parts]
        scores, part = max(found, key=lambda pair: np.abs(pair[0]).max())
        left = left - part.dot(scores * (np.arange(part.width) == np.argmax(np.abs(scores))))
    usual = np.maximum(np.bincount(units, left**2), np.bincount(units) * np.mean(left**2))
    ratios = np.bincount(units, null.resid**2) / np.maximum(usual, 1e-290)
    return np.asarray(np.maximum(np.sqrt(ratios) / _BY_CHANCE, 1.0))


def _unit_scores(null: NullModel, parts: list[Directions], units: Array) -> tuple[Array, Array]:
    """(units, directions), and the residuals behind them, restored for their leverage."""
    if null.baseline is not None:
        scores = null.row_scores(np.hstack([own.rows() for own in parts]))
        return cluster_sums(units, scores, np.ones(len(units))), null.resid
    resid = ClusterFits(units, null.basis).restored(null.resid)
    return np.hstack([own.by_cluster(units, resid) for own in parts]), resid


class Multipliers:
    """The wild bootstrap: each unit's residuals, restored for their leverage, times a normal draw.

    Signs alone would give six clusters only 32 patterns. An effect that a few units carry is in
    their residuals, and would hide itself, so each draws its `_excess` from all the units, with
    chances that follow their bearing on the test.

    A resample's sum of squares counts each unit by its share of the departure that the data show.
    Units that agree on it are then the most extreme outcome, however much other noise they hold.
    """

    def __init__(self, null: NullModel, parts: list[Directions], units: Array) -> None:
        scores, resid = _unit_scores(null, parts, units)
        departure = sum(own.dot(own.against(null.resid[:, None])[:, 0]) for own in parts)
        sizes = np.bincount(units, departure**2) + 1e-290
        squares = np.bincount(units, resid**2)
        kept = weightiest(row_squares(scores))
        # Units are drawn as they come in the canonical order.
        ranked = np.argsort(np.unique(units, return_index=True)[1])
        own = ranked[kept[ranked]]
        self._scores, self._squares = scores[own], null.rss * sizes[own] / sizes.sum()
        bearing = row_squares(self._scores) / np.maximum(squares[own], 1e-290) + 1e-290
        self._excess, self._bearing = _excess(null, parts, units)[own], bearing / bearing.sum()
        self._rest = thin_root(scores[~kept].T @ scores[~kept], len(scores))
        self._rest_squares = null.rss * float(sizes[~kept].sum() / sizes.sum())
        if null.errors.has_few_groups:
            model = null.frailties(np.hstack([own.rows() for own in parts]))
            self._rest = thin_root((model.information + model.between) / 2, null.nobs)
            self._scores, self._squares = self._scores / np.sqrt(2), self._squares / 2
            self._rest_squares = null.rss / 2

    def shares(self, key: int, start: int, count: int) -> Array:
        generator = np.random.default_rng([key, start])
        draws = generator.standard_normal((count, len(self._scores))) / self._excess
        if chance := float(self._bearing[large := self._excess > 1].sum()):
            dealt = generator.random(draws.shape, np.float32) < chance
            shares = self._bearing[large] / chance
            draws[dealt] *= generator.choice(self._excess[large], dealt.sum(), p=shares)
        scores = (
            draws @ self._scores + generator.standard_normal((count, len(self._rest))) @ self._rest
        )
        total = draws**2 @ self._squares + self._rest_squares
        return np.asarray(scores**2 / np.maximum(total, 1e-290)[:, None])


class DesignDraws:
    """Scores with the covariance that a survey's design gives them, as Student's t. Each
    direction's variance has an error of its own, so the design's degrees of freedom count once for
    each effective direction, as in Rao and Scott's (1984) F.

    `total` is the residual sum of squares times the design effect, or noise would pass for a curve.
    """

    def __init__(self, null: NullModel, parts: list[Directions], units: Array) -> None:
        scores = _unit_scores(null, parts, units)[0]
        # What the best direction explains is taken out, or an effect that the PSUs show in unequal
        # measure would hide itself.
        totals = [own.against(null.resid[:, None])[:, 0] for own in parts]
        total, part = max(zip(totals, parts, strict=True), key=lambda pair: np.abs(pair[0]).max())
        best = np.argmax(np.abs(total))
        direction = part.dot(np.eye(part.width)[best])
        informed = null.informed(direction[:, None])[:, 0]
        scores -= total[best] * np.hstack([own.by_cluster(units, informed) for own in parts])
        room = 1 - np.clip(np.bincount(units, direction * informed), 0, _MOST_LEVERAGE)
        scores = null.errors.spread(scores / np.sqrt(room)[:, None])
        self.total = max(null.dof * float(np.median(column_squares(scores))), null.rss)
        is_small = len(scores) <= RESAMPLED_ROWS
        self._root = (scores if is_small else thin_root(scores.T @ scores, len(scores))) / np.sqrt(
            self.total
        )
        gram = self._root.T @ self._root
        self._dof = null.errors.sandwich_dof * max(
            np.trace(gram) ** 2 / (np.sum(gram**2) + 1e-290), 1
        )

    def shares(self, key: int, start: int, count: int) -> Array:
        generator = np.random.default_rng([key, start])
        scores = generator.standard_normal((count, len(self._root))) @ self._root
        return np.asarray(scores**2 * self._dof / generator.chisquare(self._dof, (count, 1)))


class Events:
    """The scores of survival times, with the weightiest rows' events drawn afresh at their expected
    rates. A normal law would miss how skewed a score is where few events carry it."""

    def __init__(self, null: NullModel, parts: list[Directions]) -> None:
        columns = null.informed(np.hstack([own.rows() for own in parts]))
        kept = weightiest(row_squares(columns))
        self._columns, self._rates = columns[kept], null.root_w[kept] ** 2
        self._rest = thin_root(joint_gram(parts) - self._columns.T @ self._columns, null.nobs)
        self._rss = null.rss

    def shares(self, key: int, start: int, count: int) -> Array:
        generator = np.random.default_rng([key, start])
        resid = _fresh_events(generator, self._rates, count)
        rest = generator.standard_normal((count, len(self._rest))) @ self._rest
        return np.asarray((resid @ self._columns + rest) ** 2 / self._rss)
