"""Outcomes that are all but certain over a part of x, as in a dose-response curve."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy import special

import formulavalid as fv

from .crossing import supported
from .effects import FOUND
from .study import AT_LEAST, AT_MOST, add, covers, errors, positions

_even = partial(positions, kind="uniform", n=300)
_times = partial(positions, kind="series", n=300)


def _skewed(rng):
    return rng.lognormal(-1, 1.1, 600)


def _binary(rng, predictor):
    return rng.random(len(predictor)) < special.expit(predictor)


def _poisson(rng, predictor):
    return rng.poisson(np.exp(predictor))


def _overdispersed(rng, predictor):
    return rng.poisson(np.exp(predictor) * rng.gamma(2, 1 / 2, len(predictor)))


def _binary_series(rng, predictor):
    return special.ndtr(errors(rng, "AR 0.5", predictor)) < special.expit(predictor)


def _count_series(rng, predictor):
    return rng.poisson(np.exp(predictor + 0.5 * errors(rng, "AR 0.5", predictor) - 0.5**2 / 2))


@dataclass(frozen=True)
class Setting:
    """The predictor is a straight line, or else it stays level from `knee` on."""

    positions: object
    draw: object
    family: str
    intercept: float
    slope: float
    knee: float

    def fit(self, rng, term, is_bent):
        """With the rows' true means."""
        x = self.positions(rng)
        predictor = self.intercept + self.slope * (np.minimum(x, self.knee) if is_bent else x)
        data = {"x": x, "y": self.draw(rng, predictor)}
        mean = special.expit(predictor) if self.family == "binomial" else np.exp(predictor)
        return fv.fit(f"y ~ {term}", data, family=self.family), mean


SETTINGS = {
    "binary, steep": Setting(_even, _binary, "binomial", -7.5, 1.5, 5.5),
    "binary, skewed x": Setting(_skewed, _binary, "binomial", -3, 6, 0.7),
    "counts that die out": Setting(_skewed, _poisson, "poisson", 1.5, -4, 0.6),
    "overdispersed, as Poisson": Setting(_skewed, _overdispersed, "poisson", 1.5, -4, 0.6),
    "negative binomial": Setting(_skewed, _overdispersed, "negativebinomial", 1.5, -4, 0.6),
    "a binary series": Setting(_times, _binary_series, "binomial", -7.5, 1.5, 5.5),
    "a series of counts": Setting(_times, _count_series, "poisson", 3, -1, 4),
}


def levelling(rng, term, setting):
    line, mean = setting.fit(rng, term, False)
    # Past the last event an upper limit may be withheld, which rules nothing out.
    frame = line.get_prediction().summary_frame().fillna(np.inf)
    found = {
        "false": supported(line, term, rng),
        "found": np.nan,
        "mean": covers(frame, mean, "mean_ci_lower", "mean_ci_upper").mean(),
    }
    if rng.random() < 0.25:
        found["found"] = supported(setting.fit(rng, term, True)[0], term, rng)
    return found


for (name, setting), term in product(SETTINGS.items(), ("pwl(x)", "ps(x)", "poly(x, 4)")):
    study = partial(levelling, term=term, setting=setting)
    # A series has the crossing's bounds for dependent rows.
    false, mean = ((0, 0.1), (0.88, 1)) if setting.positions is _times else (AT_MOST, AT_LEAST)
    add("rare outcomes", f"{name}: {term}", study, false=false, found=FOUND, mean=mean)
