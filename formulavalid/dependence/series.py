"""How probable each correlation of a series is, given the data.

The residuals of a flexible fit have lost part of their correlation, and those of a stiff one have
gained some. So each correlation is judged by its restricted likelihood, averaged over `Means`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from formulavalid.dependence.means import Means
from formulavalid.fitting.noise import Correlation, Series
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.quadrature import representatives

# The grid's step in log reach, and its start, in typical steps.
_REACH_STEP, _SHORTEST_REACH = 0.55, 0.5
# The grid of logit(share), and the prior probability that a series has no white part at all.
_LOGIT_STEP, _LOGITS = 1.0, np.arange(-2.0, 2.5)

_NO_WHITE_PART = 0.4
# Shared noise matters from a far smaller share on, since it is shared by many rows.
_SHARED_LOGITS = np.arange(-5.0, 6.0)
# Past this many rows, the grid is explored outwards from its likeliest cell and not in full.
_FULL_GRID = 2_000
_NEGLIGIBLE = np.log(1e-4)

type Weighted = list[tuple[float, Correlation | None]]


@dataclass(frozen=True)
class Prior:
    """The probability of `independence`, and the `longest` reach, in lengths of the series.

    Where independence is ruled out, the series are clusters, and each may share its noise.
    """

    independence: float
    longest: float = 1.0


@dataclass(frozen=True)
class _Cell:
    """A part of the prior, round a log reach and a logit share. Either may be infinite."""

    log_reach: float
    logit: float
    log_prior: float
    width: float = 1.0

    def correlation(self, series: Series) -> Correlation:
        return Correlation(series, float(np.exp(self.log_reach)), float(special.expit(self.logit)))

    def parts(self) -> list[_Cell]:
        steps = np.array([-1.0, 0.0, 1.0]) * self.width / 3
        reaches = np.unique(self.log_reach + steps * _REACH_STEP)
        logits = np.unique(self.logit + steps * _LOGIT_STEP)
        prior = self.log_prior - np.log(len(reaches) * len(logits))
        return [_Cell(reach, logit, prior, self.width / 3) for reach in reaches for logit in logits]

    def touches(self, other: _Cell) -> bool:
        def near(a: float, b: float, step: float) -> bool:
            return a == b or np.isinf(a) or np.isinf(b) or abs(a - b) < 1.5 * step

        return near(self.log_reach, other.log_reach, _REACH_STEP) and near(
            self.logit, other.logit, _LOGIT_STEP
        )


def _grid(series: Series, prior: Prior) -> list[_Cell]:
    """Cells whose priors add up to that of any correlation."""
    gaps = series.gaps
    steps = gaps[np.isfinite(gaps) & (gaps > 0)]
    tied = bool(np.any(gaps == 0))
    # Each kind of correlation: its log reaches with their priors, and its logit shares.
    kinds = [(np.array([-np.inf]), np.ones(1), _SHARED_LOGITS)] if tied else []
    if not prior.independence and len(steps):
        kinds.append((np.array([np.inf]), np.ones(1), _SHARED_LOGITS))
    if len(steps) > 4:
        length = max(prior.longest * steps.sum() / np.isinf(gaps).sum(), 1)
        reaches = np.arange(np.log(_SHORTEST_REACH), np.log(length), _REACH_STEP)
        even = np.full(len(reaches), 1 / len(reaches))
        if tied:
            kinds.append((reaches, even, _SHARED_LOGITS[1::2]))
        else:
            # Without a white part: uniform in arcsin ρ, the reference prior (Berger and Yang 1994).
            edges = np.exp(-np.exp(_REACH_STEP / 2 - reaches[1:]))
            reference = np.diff(np.arcsin([0, *edges, 1])) * 2 / np.pi
            kinds.append((reaches, reference * _NO_WHITE_PART, np.array([np.inf])))
            kinds.append((reaches, even * (1 - _NO_WHITE_PART), _LOGITS))
    total = sum(priors.sum() for _, priors, _ in kinds)
    return [
        _Cell(reach, logit, np.log((1 - prior.independence) * own / total / len(logits)))
        for reaches, priors, logits in kinds
        for reach, own in zip(reaches, priors, strict=True)
        for logit in logits
    ]


def posterior(series: Series, means: Means, prior: Prior) -> tuple[Weighted, float]:
    """Correlations with their probabilities, and the log odds that there is any."""
    found: dict[_Cell, float] = {}

    def visit(cells: list[_Cell]) -> None:
        evidence = means.log_evidence(cell.correlation(series) for cell in cells)
        found.update(
            (cell, cell.log_prior + own) for cell, own in zip(cells, evidence, strict=True)
        )

    cells = _grid(series, prior)
    if len(series.order) <= _FULL_GRID or not cells:
        visit(cells)
    else:
        guide = means.alone.log_evidence(cell.correlation(series) for cell in cells)
        fresh = [cells[int(np.argmax(guide))]]
        while fresh:
            visit(fresh)
            best = max(found.values())
            likely = [cell for cell in fresh if found[cell] > best + _NEGLIGIBLE]
            fresh = [c for c in cells if c not in found and any(map(c.touches, likely))]
    none = -np.inf
    if prior.independence:
        none = np.log(prior.independence) + float(means.log_evidence([None])[0])
    for _ in range(4):  # A cell that holds much of the probability is too coarse.
        total = np.logaddexp.reduce([none, *found.values()])
        for cell in [cell for cell, value in found.items() if value > total + np.log(0.3)]:
            del found[cell]
            visit(cell.parts())
    weights = special.softmax([none, *found.values()])
    correlations = [None, *(cell.correlation(series) for cell in found)]
    odds = np.logaddexp.reduce([-np.inf, *found.values()]) - none if prior.independence else np.inf
    return [
        (float(w), own) for w, own in zip(weights, correlations, strict=True) if w > 1e-5
    ], float(odds)


def condensed(series: Series, weighted: list[tuple[float, Correlation | None]]) -> Weighted:
    """A few correlations that stand for all, in order of how uncertain they leave a broad bend."""
    bend = np.empty((len(series.order), 1))
    bend[series.order, 0] = np.cos(np.linspace(0, 2 * np.pi, len(bend)))

    def severity(correlation: Correlation | None) -> float:
        if correlation is None:
            return 0.0
        # The scale that goes with a correlation is about exp(−log|R|/n) times the innovations'.
        information = np.sum(correlation.whiten(bend) ** 2)
        return float(np.exp(-correlation.log_det / len(bend)) / information)

    ranked = sorted(weighted, key=lambda pair: severity(pair[1]))
    parts = representatives(np.array([weight for weight, _ in ranked]))
    return [(weight, ranked[i][1]) for weight, i in parts]


def series_of(times: Array | None, units: Array | None, rows: Array) -> Series:
    """Each of the `units` is a series of its own; without `times`, all its rows are tied.

    `rows` is a canonical order, which settles that of tied rows.
    """
    count = len(rows)
    times, units = (np.zeros(count) if own is None else own for own in (times, units))
    order = rows[np.lexsort((times[rows], units[rows]))]
    gaps = np.diff(times[order], prepend=-np.inf)
    gaps[1:][np.diff(units[order]) != 0] = np.inf
    steps = gaps[np.isfinite(gaps) & (gaps > 0)]
    return Series(order, gaps / np.median(steps) if len(steps) else gaps)
