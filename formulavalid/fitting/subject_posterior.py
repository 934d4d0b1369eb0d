"""The subjects' effects integrated out of a generalised model's likelihood.

One random intercept gets adaptive Gauss–Hermite quadrature (Liu and Pierce 1994), and anything more
Laplace's approximation. With G = LL′, the effects are b = Lu for standard normal u.
"""

from functools import cache

import numpy as np

from formulavalid.design.blocks import SubjectBlock
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import square_root
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import shrinkage_of

_ITERATIONS, _TOLERANCE = 100, 1e-10
# On a log or logit scale: the longest step towards a mode, and the reach of the predictor.
_LONGEST_STEP, _REACH = 1.5, 30.0
_FEWEST_NODES, _MOST_NODES = 5, 61
_NUDGE = 1e-4


@cache
def _hermite(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("sab,sb->sa", matrices, vectors))


class SubjectPosterior:
    """Given the rest of the `predictor`, the effects' `covariance` G and the dispersion `scale`.

    Attributes
    ----------
    effects : (subjects, q)
        Their posterior means.
    scores, weights : (rows,)
        The slope of the log marginal likelihood in each row's predictor, and its mean information.
        A linear mixed model with these has the same slopes in the coefficients.
    tilt : (q, q)
        What that model's slope of −2 log likelihood in G lacks of the true one.
    pearson : float
        The posterior mean of Pearson's χ², over the scale.
    log_integral : float
        The log of the mean of exp(−deviance/2) over the effects' distribution.
    """

    def __init__(
        self,
        problem: Problem,
        subject: SubjectBlock,
        predictor: Array,
        covariance: Array,
        scale: float,
        start: Array,
    ) -> None:
        self._family, self._y, self._subject, self._rows = (
            problem.family,
            problem.y,
            subject,
            subject.rows,
        )
        self._predictor, self._half = predictor, square_root(covariance)
        self._precision = problem.noise.precision(problem.weights) / scale
        self._unit = float(np.abs(predictor).mean()) / 10 if self._family.link.has_units else 1.0
        self.mode = self._mode(start)
        self._at = predictor + self._rows.dot(self.mode.ravel())
        self.scores, self.weights = self._working(self._at)
        self._inner = self._half.T @ self._grams(self.weights) @ self._half + np.eye(
            len(covariance)
        )
        self._standard = self._totals(self.scores) @ self._half
        self._peaks = -(self._deviances(self._at) + np.sum(self._standard**2, axis=1)) / 2
        self.log_integral = float(self._peaks.sum() - np.linalg.slogdet(self._inner)[1].sum() / 2)
        spreads = self._half @ np.linalg.inv(self._inner) @ self._half.T
        own = self._rows.sandwich(spreads.reshape(-1, len(covariance)), Rows.dense(subject.values))
        # The wider a posterior is on the link's scale, the further it is from normal.
        self.width = float(np.sqrt(own.max())) / self._unit
        self.pearson = float(np.sum(self.scores**2 / self.weights + self.weights * own))
        self.effects, self.tilt = (
            self._by_quadrature() if len(covariance) == 1 else self._by_laplace(spreads, own)
        )

    def _bounded(self, predictor: Array) -> Array:
        is_rate = self._family.is_discrete and not self._family.link.has_units
        return np.clip(predictor, -_REACH, _REACH) if is_rate else predictor

    def _working(self, predictor: Array) -> tuple[Array, Array]:
        """Each row's score and information."""
        predictor = self._bounded(predictor)
        y, weights = self._family.working(self._y, self._precision, predictor)
        with np.errstate(invalid="ignore"):
            return weights * (y - predictor), weights

    def _deviances(self, predictor: Array) -> Array:
        with np.errstate(all="ignore"):
            mean = self._family.link.mean(self._bounded(predictor))
            return np.bincount(
                self._subject.codes, self._family.row_deviances(self._y, mean, self._precision)
            )

    def _totals(self, values: Array) -> Array:
        """(subjects, q): Z′ values."""
        ones = Rows.dense(np.ones((len(values), 1)))
        return self._rows.cross(ones, values).reshape(self._subject.levels, -1)

    def _grams(self, weights: Array) -> Array:
        """(subjects, q, q): Z′WZ."""
        q = len(self._half)
        return self._rows.cross(Rows.dense(self._subject.values), weights).reshape(-1, q, q)

    def _spreads(self, grams: Array) -> Array:
        """(G⁻¹ + Z′WZ)⁻¹."""
        return shrinkage_of(grams, self._half @ self._half.T)[0]

    def _mode(self, effects: Array) -> Array:
        codes = self._subject.codes
        for _ in range(_ITERATIONS):
            own = self._rows.dot(effects.ravel())
            scores, weights = self._working(self._predictor + own)
            step = (
                _times(self._spreads(self._grams(weights)), self._totals(scores + weights * own))
                - effects
            )
            sizes = (
                np.sqrt(np.bincount(codes, self._rows.dot(step.ravel()) ** 2) / np.bincount(codes))
                / self._unit
            )
            effects = effects + step / np.maximum(sizes / _LONGEST_STEP, 1.0)[:, None]
            if not sizes.max() > _TOLERANCE:
                break
        return effects

    def _by_quadrature(self) -> tuple[Array, Array]:
        """Scores and weights become their posterior means."""
        codes, half, inner = self._subject.codes, self._half[0, 0], self._inner[:, 0, 0]
        steps, count = inner**-0.5, min(_FEWEST_NODES + 2 * int(10 * self.width), _MOST_NODES)
        along = half * steps[codes] * self._subject.values[:, 0]
        moments, rows = np.zeros((3, len(inner))), np.zeros((3, len(codes)))
        for node, log_weight in zip(*_hermite(count), strict=True):
            predictor, u = self._at + node * along, self._standard[:, 0] + node * steps
            # Where the link gives no valid mean, there is no mass.
            mass = np.nan_to_num(
                np.exp(log_weight - (self._deviances(predictor) + u**2) / 2 - self._peaks)
            )
            moments += mass * np.array([[1], [node], [node**2]])
            scores, weights = self._working(predictor)
            with np.errstate(all="ignore"):
                rows += mass[codes] * np.nan_to_num(
                    [scores, weights, scores**2 / weights], posinf=0
                )
        self.scores, self.weights, squares = rows / moments[0, codes]
        self.pearson = float(squares.sum())
        self.log_integral += float(np.log(moments[0]).sum())
        shift, square = moments[1:] / moments[0]
        # The linear model would give u the variance 1/(1 + G Z′WZ).
        lacking = (
            1 / (1 + half**2 * self._grams(self.weights)[:, 0, 0]) - (square - shift**2) / inner
        )
        tilt = lacking.sum() / half**2 if self.width > _NUDGE else 0.0
        return self.mode + half * (shift * steps)[:, None], np.array([[tilt]])

    def _by_laplace(self, spreads: Array, own: Array) -> tuple[Array, Array]:
        """The log determinant moves with the weights, which pulls on each row by −w′·variance/2."""
        nudge = _NUDGE * self._unit
        above, below = (self._working(self._at + step)[1] for step in (nudge, -nudge))
        pulls = -own * (above - below) / (4 * nudge)
        shift = _times(spreads, self._totals(pulls))
        net = pulls - self.weights * self._rows.dot(shift.ravel())
        self.scores = self.scores + net
        return self.mode + shift, self._totals(net).T @ self._totals(net)

    @property
    def covariance_slope(self) -> Array:
        """Of −2 log marginal likelihood in G."""
        grams, totals = self._grams(self.weights), self._totals(self.scores)
        return np.asarray(
            (grams - grams @ self._spreads(grams) @ grams).sum(axis=0)
            - totals.T @ totals
            + self.tilt
        )
