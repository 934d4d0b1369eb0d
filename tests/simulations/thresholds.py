"""How often a verdict claims a threshold or a jump, and whether its stretch holds the bend."""

from functools import partial

import numpy as np
from scipy import special

import formulavalid as fv

from .crossing import Errors
from .study import AT_LEAST, AT_MOST, RESAMPLES, add

# On x from 1 to 50, each spans about 2.
SMOOTH = {
    "log": lambda x: 0.55 * np.log(x),
    "square root": lambda x: 0.35 * np.sqrt(x),
    "parabola": lambda x: 2 - 2 * (x / 40 - 1) ** 2,
    "saturating": lambda x: 2.8 * x / (x + 8),
    "exponential": lambda x: 2.3 * np.exp(-x / 10),
}
ERRORS = {
    "unequal": Errors(unequal=True),
    "skewed": Errors(law="skewed"),
    "AR 0.5": Errors("series", rho=0.5, share=1),
    "AR 0.8": Errors("series", rho=0.8, share=1),
    "AR 0.8 and white": Errors("series", rho=0.8, share=0.5),
    "30 clusters": Errors(share=0.5, groups=30),
}


def kink(x):
    return 0.1 * np.minimum(x, 22)


def claims(rng, x, y, **options):
    result = fv.fit("y ~ pwl(x)", {"x": x, "y": y}, **options)
    verdict = result.validate(
        ["robust_line", "jump", "abrupt"], RESAMPLES, rng=rng, n_jobs=1
    ).verdict
    return {"threshold": "threshold" in verdict, "jump": "jump" in verdict}


def plain(rng, truth, n, sd, skewed=False):
    x = 1 + rng.lognormal(2, 0.9, n) if skewed else rng.uniform(1, 50, n)
    return claims(rng, x, truth(x) + rng.normal(0, sd, n))


def under(rng, truth, errors, sd):
    x = errors.positions(rng)
    y = truth(1 + 4.9 * x) + sd * errors.draw(rng, x)
    return claims(rng, x, y, cluster=errors.labels if errors.groups else None)


def binary(rng, truth):
    x = rng.uniform(1, 50, 2_000)
    return claims(rng, x, rng.random(2_000) < special.expit(2 * truth(x) - 3), family="binomial")


def stretch(rng, width):
    x = rng.uniform(1, 50, 200)
    hinges = np.maximum(x[:, None] - np.linspace(22 - width, 22 + width, 41), 0).mean(axis=1)
    result = fv.fit("y ~ pwl(x)", {"x": x, "y": 0.1 * hinges + rng.normal(0, 0.15, 200)})
    found = result.validate(["abrupt"], rng=rng)["abrupt"].details
    return {"stretch": found["start"] <= 22 - width and found["end"] >= 22 + width}


group, bounds = "a smooth truth", {"threshold": AT_MOST, "jump": AT_MOST}
for name, truth in SMOOTH.items():
    for n, sd in ((60, 0.4), (60, 0.15), (139, 0.4), (139, 0.15), (1_000, 0.4), (1_000, 0.15)):
        add(
            group,
            f"{name}, n = {n:,}, s.d. {sd}",
            partial(plain, truth=truth, n=n, sd=sd),
            **bounds,
        )
for name in ("log", "saturating", "exponential"):
    study = partial(plain, truth=SMOOTH[name], n=139, sd=0.15, skewed=True)
    add(group, f"{name}, log-normal x", study, **bounds)
add(group, "a straight line", partial(plain, truth=lambda x: x / 25, n=139, sd=0.4), **bounds)
add(group, "a sine", partial(plain, truth=lambda x: np.sin(x / 5), n=139, sd=0.4), **bounds)
add(group, "saturating, binary", partial(binary, truth=SMOOTH["saturating"]), **bounds)
for name, errors in ERRORS.items():
    limit = (0, 0.1) if errors.share else AT_MOST
    study = partial(under, truth=SMOOTH["saturating"], errors=errors, sd=0.3)
    add(group, f"saturating, {name}", study, threshold=limit, jump=limit)

group = "a kink or a jump"
for sd, least in ((0.4, 0.45), (0.15, 0.9)):
    study = partial(plain, truth=kink, n=139, sd=sd)
    add(group, f"a kink, s.d. {sd}", study, threshold=(least, 1), jump=AT_MOST)
add(
    group,
    "a kink, AR 0.5",
    partial(under, truth=kink, errors=ERRORS["AR 0.5"], sd=0.15),
    jump=(0, 0.1),
)
add(group, "a kink, binary", partial(binary, truth=kink), jump=AT_MOST)
for name, truth in {
    "a step of 3 s.d.": lambda x: 1.2 * (x > 22),
    "a kink, with a jump of 3 s.d.": lambda x: kink(x) + 1.2 * (x > 22),
}.items():
    add(group, name, partial(plain, truth=truth, n=139, sd=0.4), jump=(0.9, 1))
for width in (0, 4, 12):
    add(group, f"a bend over ±{width}", partial(stretch, width=width), stretch=AT_LEAST)
