"""Which shape? How often the true one is plausible, and how often it is the best."""

from functools import partial

import numpy as np
from scipy import special

import formulavalid as fv

from .crossing import Errors
from .study import RESAMPLES, add, hinge
from .thresholds import ERRORS

# On x from 0.2 to 10.2. Each but the first spans about 2.
TRUTHS = {
    "flat": lambda x: 0 * x,
    "line": lambda x: (x - 5) / 5,
    "log": lambda x: 0.5 * np.log(x) - 0.3,
    "parabola": lambda x: 1 - 2 * (x / 6 - 1) ** 2,
    "break": lambda x: 0.45 * x - 0.5 * hinge(x, 4.5) - 1,
    "step": lambda x: np.where(x < 4.5, -1.0, 1.0),
    "curve": lambda x: np.sin(0.9 * x),
}
PLAUSIBLE, BEST = (0.9, 1), (0.8, 1)


def outcome(rng, name, data, **options):
    found = fv.shapes("y ~ x + z", data, rng=rng, n_resamples=RESAMPLES, n_jobs=1, **options)
    return {"plausible": found.table.loc[name, "plausible"], "best": found.best == name}


def gaussian(rng, name, errors, sd):
    x, z = errors.positions(rng), rng.normal(size=errors.rows)
    y = TRUTHS[name](x + 0.2) + z + sd * errors.draw(rng, x)
    cluster = errors.labels if errors.groups else None
    return outcome(rng, name, {"x": x + 0.2, "z": z, "y": y}, cluster=cluster)


def generalised(rng, name, family):
    rows = 200 if family == "poisson" else 600
    x, z = rng.uniform(0.2, 10.2, rows), rng.normal(size=rows)
    predictor = TRUTHS[name](x) + 0.3 * z
    y = (
        rng.poisson(np.exp(3.5 + predictor))
        if family == "poisson"
        else rng.random(rows) < special.expit(predictor)
    )
    return outcome(rng, name, {"x": x, "z": z, "y": y}, family=family)


for name in TRUTHS:
    group = "shapes: a clear signal"
    study = partial(gaussian, name=name, errors=Errors(rows=200), sd=0.2)
    add(group, f"{name}, s.d. 0.2", study, plausible=PLAUSIBLE, best=BEST)
    add(
        group,
        f"{name}, Poisson",
        partial(generalised, name=name, family="poisson"),
        plausible=PLAUSIBLE,
        best=BEST,
    )
    group = "shapes: other signals and errors"
    add(
        group,
        f"{name}, 60 rows, s.d. 0.6",
        partial(gaussian, name=name, errors=Errors(rows=60), sd=0.6),
        plausible=PLAUSIBLE,
    )
    add(
        group,
        f"{name}, binary",
        partial(generalised, name=name, family="binomial"),
        plausible=PLAUSIBLE,
    )
    for kind in ("unequal", "AR 0.8", "30 clusters"):
        add(
            group,
            f"{name}, {kind}",
            partial(gaussian, name=name, errors=ERRORS[kind], sd=0.3),
            plausible=PLAUSIBLE,
        )
