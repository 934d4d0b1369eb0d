"""Every term under every kind of error, in every family where that kind can occur."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np
from scipy import special

import formulavalid as fv

from .study import RESAMPLES, add, covers, hinge

FIFTHS, TRIALS = range(5), 40

# Each term with its true shape on (0, 10), which spans about −1 to 1.
TERMS = {
    "x": lambda x: (x - 5) / 5,
    "poly(x, 4)": lambda x: 1 - 2 * (x / 5 - 1) ** 2,
    "pwl(x)": lambda x: 0.4 * x - 0.7 * hinge(x, 4.5) - 0.9,
    "pwl(x, at=[6])": lambda x: 0.3 * x - 0.8 * hinge(x, 6) - 0.8,
    "step(x)": lambda x: np.where(x < 4.5, -0.6, 0.6),
    "ps(x)": lambda x: np.sin(np.pi * x / 5),
}


@dataclass(frozen=True)
class Errors:
    """Errors of about unit size. A `share` of their variance is correlated: with `rho` between
    neighbouring times, or in full within each of the `groups`, or at each x."""

    design: str = "uniform"
    law: str = "normal"
    unequal: bool = False
    rho: float = 0.0
    share: float = 0.0
    groups: int = 0
    ranef: bool = False
    survey: bool = False
    rows: int = 120

    def positions(self, rng):
        if self.design == "series":
            return np.linspace(0, 10, self.rows)
        if self.design == "uneven":
            return np.sort(rng.choice(5 * self.rows // 2, self.rows, replace=False)) * 4 / self.rows
        if self.design == "repeated":
            return np.repeat(np.linspace(0, 10, 24), self.rows // 24)
        if self.groups:  # Part of x varies between the groups, and part within them.
            return rng.uniform(0, 3, self.groups)[self.labels] + rng.uniform(0, 7, self.rows)
        return rng.uniform(0, 10, self.rows)

    @property
    def labels(self):
        return np.arange(self.rows) % max(self.groups, 1)

    def _correlation(self, x):
        if self.groups:
            return self.labels[:, None] == self.labels
        step = 4 / self.rows if self.design == "uneven" else 10 / (self.rows - 1)
        return self.rho ** (np.abs(x[:, None] - x) / step)

    def draw(self, rng, x):
        own = {
            "none": lambda: np.zeros(self.rows),
            "normal": lambda: rng.normal(size=self.rows),
            "skewed": lambda: rng.exponential(size=self.rows) - 1,
            "heavy": lambda: rng.standard_t(3, self.rows) / np.sqrt(3),
        }[self.law]()
        if self.share:
            covariance = self.share * self._correlation(x) + (1 - self.share) * np.eye(self.rows)
            own = np.linalg.cholesky(covariance) @ own
        return own * (0.15 + 2.1 * (x / 10) ** 2) if self.unequal else own

    def sample(self, rng, x):
        """The errors of the rows that are fitted, and the options that describe them.

        A survey draws high errors more often, the more so at the ends of x, so that an unweighted
        fit would bend. Its strata hold two groups each.
        """
        if not self.survey:
            return self.draw(rng, x), {"cluster": "g"} if self.groups and not self.ranef else {}
        tilt, own = 0.7 * np.abs(x / 5 - 1), rng.normal(size=self.rows)
        shared = rng.normal(size=self.groups)[self.labels]
        weights = rng.lognormal(0, 0.4, self.rows) * np.exp(-tilt * own - tilt**2 / 2)
        design = {
            "sampling_weights": weights,
            "strata": self.labels // 2,
            "cluster": self.labels % 2,
        }
        return np.sqrt(self.share) * shared + np.sqrt(1 - self.share) * (own + tilt), design


ERRORS = {
    "the family's own": Errors(law="none"),
    "normal": Errors(),
    "normal, a series": Errors("series"),
    "skewed": Errors(law="skewed"),
    "heavy tails": Errors(law="heavy"),
    "unequal": Errors(unequal=True),
    "skewed and unequal": Errors(law="skewed", unequal=True),
    "AR 0.5": Errors("series", rho=0.5, share=1),
    "AR 0.8": Errors("series", rho=0.8, share=1),
    "AR 0.8 and white": Errors("series", rho=0.8, share=0.5),
    "AR 0.8, uneven": Errors("uneven", rho=0.8, share=1),
    "shared at each x": Errors("repeated", share=1 / 3),
} | {
    f"{count} {name}": Errors(share=0.5, groups=count, ranef=name == "subjects")
    for name in ("clusters", "subjects")
    for count in (4, 6, 30)
}
ERRORS["a survey"] = Errors(share=0.2, groups=30, survey=True, rows=600)


def _share(errors, predictor, noise):
    """A probability with noise. Subjects' effects are on the logit scale, and the rest average
    out."""
    if errors.ranef:
        return special.expit(predictor + noise)
    mean = special.expit(predictor)
    return np.clip(mean + noise * mean * (1 - mean), 0, 1)


def _factor(errors, noise):
    """Positive noise about 1."""
    return np.exp(noise) if errors.ranef else np.maximum(1 + noise, 0.02)


def _gaussian(rng, errors, shape, noise):
    return 3 * shape + noise


def _poisson(rng, errors, shape, noise):
    return rng.poisson(np.exp(3.5 + 0.8 * shape) * _factor(errors, 0.2 * noise))


def _negative_binomial(rng, errors, shape, noise):
    mean = np.exp(3.5 + 0.8 * shape) * _factor(errors, 0.2 * noise)
    return rng.negative_binomial(25, 25 / (25 + mean))


def _survival(rng, errors, shape, noise):
    """Times, which are negative where censored. About a third are."""
    chance = rng.random(len(shape)) if errors.law == "none" else special.ndtr(noise)
    time, end = np.sqrt(-np.log(chance) / np.exp(shape)), rng.uniform(0, 3, len(shape))
    return np.where(time < end, time, -end)


def _binomial(rng, errors, shape, noise):
    return rng.binomial(TRIALS, _share(errors, 1.5 * shape, 0.35 * noise))


def _gamma(rng, errors, shape, noise):
    own = errors.law == "none"
    return np.exp(0.8 * shape) * (
        rng.gamma(25, 1 / 25, len(shape)) if own else _factor(errors, 0.2 * noise)
    )


def _binary(rng, errors, shape, noise):
    if errors.ranef:
        noise = 0.7 * rng.normal(size=errors.groups)[errors.labels]
    if errors.ranef or errors.law == "none":
        return rng.random(len(shape)) < special.expit(1.5 * shape + noise)
    return special.ndtr(noise) < special.expit(1.5 * shape)


@dataclass(frozen=True)
class Family:
    """`mean` maps a shape to the response's scale, and `draw` adds the errors and its own noise.

    It `admits` the kinds of error that can occur in it.
    """

    mean: object
    draw: object
    options: dict = field(default_factory=dict)
    admits: object = lambda errors: True
    rows: int = 120
    left: str = "y"


FAMILIES = {
    "Gaussian": Family(
        lambda shape: 3 * shape, _gaussian, admits=lambda errors: errors.law != "none"
    ),
    "Poisson": Family(lambda shape: np.exp(3.5 + 0.8 * shape), _poisson, {"family": "poisson"}),
    "binomial": Family(
        lambda shape: special.expit(1.5 * shape), _binomial, {"family": "binomial", "trials": "n"}
    ),
    "gamma": Family(lambda shape: np.exp(0.8 * shape), _gamma, {"family": "gamma"}),
    "binary": Family(
        lambda shape: special.expit(1.5 * shape),
        _binary,
        {"family": "binomial"},
        admits=lambda errors: errors.law == "none" or errors.share > 0,
        rows=600,
    ),
    "negative binomial": Family(
        lambda shape: np.exp(3.5 + 0.8 * shape), _negative_binomial, {"family": "negativebinomial"}
    ),
    "Cox": Family(
        np.exp,
        _survival,
        admits=lambda errors: errors.law == "none" or (errors.groups and not errors.ranef),
        rows=300,
        left="Surv(abs(y), y > 0)",
    ),
}


def supported(result, term, rng):
    if term == "x":
        return result.pvalues["x"] <= 0.05
    test = "degree" if term.startswith("poly") else "robust_line"
    return result.validate([test], RESAMPLES, rng=rng, n_jobs=1).conclusion == "supported"


def crossed(rng, term, errors, family):
    """The shape reaches 3 standard deviations of the Gaussian errors; an `obvious` one, 5."""
    x = errors.positions(rng)
    formula = f"{family.left} ~ {term}" + " + ranef(g)" * errors.ranef
    samples = []

    def fit(shape):
        noise, options = errors.sample(rng, x)
        samples.append(options.get("sampling_weights"))
        data = {
            "x": x,
            "g": errors.labels,
            "n": TRIALS,
            "y": family.draw(rng, errors, shape, noise),
        }
        return fv.fit(formula, data, **family.options, **options)

    simpler, shape = (x - 5) / 10 * (term not in ("x", "step(x)")), TERMS[term](x)
    null, result = fit(simpler), fit(shape)
    found = {"false": supported(null, term, rng), "clear": np.nan, "obvious": np.nan}
    if rng.random() < 0.25:  # Power is far from its bound, and needs fewer samples.
        found |= {
            "clear": supported(result, term, rng),
            "obvious": supported(fit(5 / 3 * shape), term, rng),
        }
    trials = {"trials": TRIALS} if "trials" in family.options else {}
    frame = result.get_prediction({"x": x}, **trials).summary_frame()
    fifth = np.argsort(np.argsort(x, kind="stable")) * 5 // len(x)
    new = family.draw(rng, errors, shape, errors.draw(rng, x)) / trials.get("trials", 1)
    truths = {"mean": family.mean(shape), "obs": new}
    if family.draw is _survival:  # A hazard ratio is against the average row, and never observed.
        truths = {"mean": family.mean(shape - np.average(shape, weights=samples[1]))}
    for name, truth in truths.items():
        covered = covers(frame, truth, f"{name}_ci_lower", f"{name}_ci_upper")
        found |= {f"{name} {i + 1}": covered[fifth == i].mean() for i in FIFTHS}
    return found


def _bounds(errors, family):
    level, mean, observation = (0.10, 0.88, 0.90) if errors.share else (0.08, 0.91, 0.91)
    # An interval for one yes or no must hold both.
    most = 1 if family.draw is _binary else 0.99
    return (
        {"false": (0, level), "obvious": (0.9, 1)}
        | {f"mean {i + 1}": (mean, 1) for i in FIFTHS}
        | {f"obs {i + 1}": (observation, most) for i in FIFTHS if family.draw is not _survival}
    )


for (title, family), (kind, errors), term in product(FAMILIES.items(), ERRORS.items(), TERMS):
    if family.admits(errors):
        study = partial(
            crossed,
            term=term,
            errors=replace(errors, rows=max(errors.rows, family.rows)),
            family=family,
        )
        add(f"crossing: {title}", f"{title}: {kind}: {term}", study, **_bounds(errors, family))
