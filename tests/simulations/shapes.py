"""Is it a line? Error rates and power for `pwl` and `ps`, and the intervals of breaks."""

from functools import partial

import numpy as np

import formulavalid as fv

from .study import AT_MOST, COVERAGE, LEVEL, add, covers, errors, hinge, positions, rejections

TESTS = {
    "pwl": ["least_squares_line", "closest_line", "robust_line"],
    "ps": ["rlrt", "robust_line"],
}


def line_test(rng, term, noise, design="uniform", n=139, bend=0.0, wave=0.0):
    x = positions(rng, design, n)
    y = x + bend * hinge(x, 5) + wave * np.sin(2 * x) + errors(rng, noise, x)
    return rejections(fv.fit(f"y ~ {term}(x)", {"x": x, "y": y}), TESTS[term], rng)


def clustered(rng, term):
    subject = np.repeat(np.arange(40), 5)
    x = rng.uniform(0, 8, 40)[subject] + rng.uniform(0, 2, 200)
    y = x + 1.5 * rng.normal(size=40)[subject] + rng.normal(size=200)
    return rejections(fv.fit(f"y ~ {term}(x)", {"x": x, "y": y}, cluster=subject), TESTS[term], rng)


for term in TESTS:
    group, study = f"{term}: a true line", partial(line_test, term=term)
    for noise in ("normal", "skewed", "unequal", "unequal and skewed"):
        add(group, f"{term}, {noise}", partial(study, noise=noise), robust_line=LEVEL)
    add(
        group,
        f"{term}, log-normal x",
        partial(study, noise="normal", design="log-normal"),
        robust_line=LEVEL,
    )
    add(group, f"{term}, n = 20", partial(study, noise="normal", n=20), robust_line=LEVEL)
    add(group, f"{term}, clusters", partial(clustered, term=term), robust_line=LEVEL)
    series = partial(study, design="series", n=100)
    for noise in ("normal", "skewed", "unequal"):
        add(group, f"{term}, series, {noise}", partial(series, noise=noise), robust_line=LEVEL)
    add(group, f"{term}, series, AR 0.5", partial(series, noise="AR 0.5"), robust_line=(0, 0.1))
    add(group, f"{term}, series, AR 0.8", partial(series, noise="AR 0.8"), robust_line=(0, 0.1))
    add(group, f"{term}, series of 35, AR 0.5", partial(series, noise="AR 0.5", n=35))
    add(f"{term}: power", f"{term}, a bend", partial(study, noise="normal", bend=0.4))
    add(f"{term}: power", f"{term}, a bend in a series", partial(series, noise="normal", bend=0.45))
    add(
        f"{term}: power",
        f"{term}, a bend in a series of 35",
        partial(series, noise="normal", bend=0.9, n=35),
    )
add("ps: power", "ps, a wave", partial(line_test, term="ps", noise="normal", wave=0.55))


def independence(rng):
    data = {"x": rng.uniform(size=60), "y": rng.exponential(size=60)}
    return rejections(fv.fit("y ~ pwl(x)", data), ["independence"], rng)


def beside_a_curve(rng, term):
    x, z = rng.uniform(0, 10, (2, 200))
    data = {"x": x, "z": z, "y": x + 2 * np.sin(z) + errors(rng, "unequal", x)}
    return rejections(fv.fit(f"y ~ {term} + ps(z)", data), ["robust_line"], rng, term="x")


def one_break(rng, noise, breaks, design="uniform", n=150):
    x = positions(rng, design, n)
    data = {"x": x, "y": 2 * np.minimum(x, 5) + errors(rng, noise, x)}
    tests = ["robust_line"] if breaks == 2 else ["curvature", "plateau"]
    return rejections(fv.fit(f"y ~ pwl(x, breaks={breaks})", data), tests, rng)


def counted(rng, truth, design="uniform", noise="normal", n=100, size=1.0):
    x = positions(rng, design, n)
    bends = {0: [], 1: [5], 2: [3.3, 6.6], 3: [2.5, 5, 7.5]}[truth]
    y = (
        x
        + sum(size * 2 * (-1) ** j * hinge(x, at) for j, at in enumerate(bends))
        + errors(rng, noise, x)
    )
    found = len(fv.fit("y ~ pwl(x, breaks='auto')", {"x": x, "y": y}).term().breakpoints)
    return {"too_many": found > truth, "right": found == truth}


add("other tests", "no dependence", independence, independence=LEVEL)
for term in ("pwl(x)", "ps(x)", "pwl(x, at=[5])"):
    add(
        "other tests",
        f"{term} beside a curve",
        partial(beside_a_curve, term=term),
        robust_line=LEVEL,
    )
for noise in ("normal", "unequal"):
    add(
        "other tests",
        f"second break, {noise}",
        partial(one_break, noise=noise, breaks=2),
        robust_line=AT_MOST,
    )
    add(
        "other tests",
        f"true plateau, {noise}",
        partial(one_break, noise=noise, breaks=1),
        curvature=LEVEL,
        plateau=LEVEL,
    )
for noise in ("normal", "skewed", "unequal"):
    add(
        "other tests",
        f"second break, {noise}, series of 50",
        partial(one_break, noise=noise, breaks=2, design="series", n=50),
        robust_line=AT_MOST,
    )
for truth in range(3):
    add("number of breaks", f"{truth} breaks", partial(counted, truth=truth), too_many=AT_MOST)
add(
    "number of breaks",
    "0 breaks, unequal",
    partial(counted, truth=0, noise="unequal"),
    too_many=AT_MOST,
)
add(
    "number of breaks",
    "0 breaks, AR 0.5",
    partial(counted, truth=0, design="series", noise="AR 0.5"),
    too_many=(0, 0.1),
)
for truth in range(4):
    add(
        "number of breaks",
        f"{truth} breaks in a series of 40",
        partial(counted, truth=truth, design="series", n=40, size=2.5),
        too_many=AT_MOST,
    )


def intervals(rng, noise, design="uniform", n=200, breaks=(5,), subjects=0):
    x, new = positions(rng, design, n), np.array([1.0, 4.5, 5, 9])

    def truth(at):
        return 0.1 * (at + sum(2 * (-1) ** (j + 1) * hinge(at, b) for j, b in enumerate(breaks)))

    y, cluster = truth(x) + 0.06 * errors(rng, noise, x), None
    if subjects:
        cluster = rng.integers(subjects, size=n)
        y += 0.04 * rng.normal(size=subjects)[cluster]
    result = fv.fit(
        f"log(y) ~ pwl(x, breaks={len(breaks)})", {"x": x, "y": np.exp(y)}, cluster=cluster
    )
    term, slopes = result.term(), 0.1 * (-1.0) ** np.arange(len(breaks) + 1)
    average = 100 * np.expm1(np.diff(truth(np.array([2.0, 9])))[0] / 7)
    frame = result.get_prediction({"x": new}).summary_frame()
    return {
        "breaks": covers(term.breakpoint_table(), np.array(breaks)).mean(),
        "slopes": covers(term.segments, slopes).mean(),
        "mean": covers(frame, truth(new), "mean_ci_lower", "mean_ci_upper").mean(),
        "aapc": covers(term.average_percent_change(2, 9), average),
    }


for name, options in {
    "equal variance": {"noise": "normal"},
    "unequal variance": {"noise": "unequal"},
    "skewed errors": {"noise": "skewed"},
    "two breaks": {"noise": "unequal", "breaks": (3, 7)},
    "clusters": {"noise": "normal", "subjects": 40},
    "series of 30": {"noise": "normal", "design": "series", "n": 30},
    "series, AR 0.5": {"noise": "AR 0.5", "design": "series"},
}.items():
    add(
        "pwl: 95% intervals",
        name,
        partial(intervals, **options),
        **dict.fromkeys(("breaks", "slopes", "aapc", "mean"), COVERAGE),
    )
