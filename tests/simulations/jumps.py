"""Steps, and lines that jump: their tests, intervals and count."""

from functools import partial

import numpy as np

import formulavalid as fv

from .crossing import Errors
from .study import AT_LEAST, AT_MOST, RESAMPLES, add, covers, hinge, rejections
from .thresholds import ERRORS

EVERY = {"normal": Errors(), "a series": Errors("series")} | ERRORS


def sample(rng, term, truth, errors):
    x = errors.positions(rng)
    data = {"x": x, "y": truth(x) + errors.draw(rng, x)}
    return x, fv.fit(f"y ~ {term}", data, cluster=errors.labels if errors.groups else None)


def tested(rng, term, truth, errors, tests):
    return rejections(sample(rng, term, truth, errors)[1], tests, rng)


def intervals(rng, term, size, errors):
    """The mean is checked at the rows next to the jump, where the place matters most."""

    def truth(x):
        return size * (x >= 4.5) + ("jump" in term) * (0.2 * x - 0.5 * hinge(x, 4.5))

    x, result = sample(rng, term, truth, errors)
    ordered, findings = np.sort(x), result.term()
    first = np.searchsorted(ordered, 4.5)
    at, near = ordered[first] if errors.design == "series" else 4.5, ordered[first - 2 : first + 2]
    return {
        "place": covers(findings.breakpoint_table(), at)[0],
        "size": covers(findings.jumps, size)[0],
        "mean": covers(findings.curve(near), truth(near)).mean(),
    }


def interrupted(rng, errors):
    _, result = sample(rng, "pwl(x, at=[6], jump=True)", lambda x: 0.3 * x, errors)
    found = result.validate(rng=rng)
    _, real = sample(rng, "pwl(x, at=[6], jump=True)", lambda x: 0.3 * x + 2 * (x >= 6), errors)
    rejected = {name: found[name].pvalue <= 0.05 for name in ("robust_line", "jump")}
    return rejected | {"a jump of 2 s.d.": real.validate(["robust_line"]).pvalue <= 0.05}


def counted(rng, steps, errors):
    def truth(x):
        return sum(3 * (-1) ** j * (x >= at) for j, at in enumerate([3, 5, 8][:steps]))

    found = len(sample(rng, "step(x, breaks='auto')", truth, errors)[1].term().breakpoints)
    return {"too_many": found > steps, "right": found == steps}


def verdict(rng, term, truth):
    _, result = sample(rng, term, truth, Errors())
    return {"sudden": "is sudden" in result.validate(None, RESAMPLES, rng=rng, n_jobs=1).verdict}


for name, errors in EVERY.items():
    level, least = ((0, 0.1), (0.88, 1)) if errors.share else (AT_MOST, AT_LEAST)
    study = partial(
        tested, term="pwl(x, jump=True)", truth=lambda x: x, errors=errors, tests=["robust_line"]
    )
    add("jumps: a true line", f"a jump sought, {name}", study, robust_line=level)
    add(
        "jumps: a true line",
        f"a known interruption, {name}",
        partial(interrupted, errors=errors),
        robust_line=level,
        jump=level,
    )
    study = partial(intervals, term="step(x)", size=2, errors=errors)
    add(
        "jumps: 95% intervals",
        f"a step of 2 s.d., {name}",
        study,
        place=least,
        size=least,
        mean=least,
    )
for term, size in (("step(x)", 1), ("step(x)", 5), ("pwl(x, jump=True)", 3)):
    study = partial(intervals, term=term, size=size, errors=Errors())
    add(
        "jumps: 95% intervals",
        f"{term}, {size} s.d.",
        study,
        place=AT_LEAST,
        size=AT_LEAST,
        mean=AT_LEAST,
    )

for term in ("step(x)", "pwl(x, jump=True)"):
    for name, (truth, bounds) in {
        "a line": (lambda x: 0.3 * x, AT_MOST),
        "a kink": (lambda x: 0.8 * hinge(x, 4.5), AT_MOST),
        "a logarithm": (lambda x: 2 * np.log(x + 0.5), AT_MOST),
        "a step of 3 s.d.": (lambda x: 3 * (x >= 4.5), (0.9, 1)),
    }.items():
        add(
            "jumps: called sudden",
            f"{term} on {name}",
            partial(verdict, term=term, truth=truth),
            sudden=bounds,
        )

for steps, name in (
    (0, "normal"),
    (1, "normal"),
    (3, "a series"),
    (0, "unequal"),
    (0, "AR 0.5"),
    (0, "AR 0.8"),
):
    study, limit = (
        partial(counted, steps=steps, errors=EVERY[name]),
        (0, 0.1) if "AR" in name else AT_MOST,
    )
    add("number of breaks", f"{steps} steps, {name}", study, too_many=limit)
