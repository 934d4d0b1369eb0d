"""Bands, longitudinal models and counts."""

from functools import partial

import numpy as np
from scipy.interpolate import BSpline

import formulavalid as fv

from .study import AT_LEAST, AT_MOST, COVERAGE, LEVEL, add, covers, hinge, rejections


def subjects(rng, count=45, visits=8):
    subject = np.repeat(np.arange(count), visits)
    x = rng.uniform(0, 3, count)[subject] + np.tile(np.linspace(0, 7, visits), count)
    own = 2 * rng.normal(size=count)[subject] + 0.3 * rng.normal(size=count)[subject] * x
    return {"s": subject, "g": subject % 3, "x": x}, own


def ladder(rng, test, effect=0.0, noisy=False):
    data, y = subjects(rng)
    x, subject = data["x"], data["s"]
    noise = (
        (rng.exponential(size=len(x)) - 1) * rng.lognormal(0, 0.4, 45)[subject]
        if noisy
        else rng.normal(size=len(x))
    )
    curve, own_curves = np.sin(x / 1.5), rng.normal(size=45)[subject] * (x - 5) ** 2 / 10
    y += x + noise + curve * (effect if test == "robust_line" else 3)
    y += own_curves * (effect if test == "subject_curves" else 1)
    y += effect * curve * (data["g"] == 0) * (test == "equal_curves")
    result = fv.fit("y ~ ps(x, k=10, by=g, shared=True) + ps(x, subject=s)", data | {"y": y})
    return rejections(result, [test, *["rlrt"] * (test == "robust_line")], rng)


for test, effect in (("robust_line", 0.45), ("equal_curves", 1.0), ("subject_curves", 0.4)):
    bounds = dict.fromkeys([test, *["rlrt"] * (test == "robust_line")], LEVEL)
    add("ladder: a true null", f"{test}, normal", partial(ladder, test=test), **bounds)
    add(
        "ladder: a true null",
        f"{test}, skewed and unequal",
        partial(ladder, test=test, noisy=True),
        **bounds,
    )
    add("ladder: power", test, partial(ladder, test=test, effect=effect))


def bands(rng, family):
    x = rng.uniform(0, 10, 300)
    mean = 1 + np.sin(x)
    y = mean + 0.5 * rng.normal(size=300) if family == "gaussian" else rng.poisson(np.exp(mean))
    result = fv.fit("y ~ ps(x)", {"x": x, "y": y}, family=family)
    curve, slope = result.term().curve(), result.term().derivative()
    truth, joint = 1 + np.sin(curve["x"].to_numpy()), ("simultaneous_lower", "simultaneous_upper")
    found = {
        "curve": covers(curve, truth).mean(),
        "whole_curve": covers(curve, truth, *joint).all(),
        "slope": covers(slope, np.cos(curve["x"].to_numpy())).mean(),
    }
    new = mean + 0.5 * rng.normal(size=300) if family == "gaussian" else rng.poisson(np.exp(mean))
    return found | {
        "observation": covers(
            result.get_prediction().summary_frame(), new, "obs_ci_lower", "obs_ci_upper"
        ).mean()
    }


def rough_bands(rng):
    """The truth is drawn from the mixed model itself: a spline with random second differences."""
    x, step = np.append([0, 10], rng.uniform(0, 10, 298)), 10.02 / 17
    curve = BSpline(
        np.arange(-3, 21) * step - 0.01, np.cumsum(np.cumsum(rng.normal(0, 0.4, 20))), 3
    )
    term = fv.fit("y ~ ps(x, k=20)", {"x": x, "y": curve(x) + 0.5 * rng.normal(size=300)}).term()
    found, joint = {}, ("simultaneous_lower", "simultaneous_upper")
    for name, frame, order in (("curve", term.curve(), 0), ("slope", term.derivative(), 1)):
        truth = curve(frame["x"].to_numpy(), order)
        found |= {
            name: covers(frame, truth).mean(),
            f"whole_{name}": covers(frame, truth, *joint).all(),
        }
    return found


def group_bands(rng):
    data, own = subjects(rng)
    x, shape = data["x"], np.sin(data["x"] / 1.5)
    mean = x + shape * (3 + 2 * (data["g"] == 0))
    result = fv.fit(
        "y ~ ps(x, k=12, by=g) + ranef(s, slope=x)",
        data | {"y": mean + own + rng.normal(size=len(x))},
    )
    difference = result.term().difference(0, 1)
    truth, ends = 2 * np.sin(difference["x"].to_numpy() / 1.5), ("mean_ci_lower", "mean_ci_upper")
    fresh = result.get_prediction(data | {"s": data["s"] + 100}).summary_frame()
    return {
        "difference": covers(difference, truth).mean(),
        "whole_difference": covers(
            difference, truth, "simultaneous_lower", "simultaneous_upper"
        ).all(),
        "known_subject": covers(result.get_prediction().summary_frame(), mean + own, *ends).mean(),
        "new_subject": covers(
            fresh, mean + 2 * rng.normal(size=len(x)) + 0.3 * x * rng.normal(size=len(x)), *ends
        ).mean(),
    }


def peak(rng):
    x = rng.uniform(0, 10, 300)
    result = fv.fit("y ~ ps(x)", {"x": x, "y": x + 5 * np.tanh(x - 6) + rng.normal(size=300)})
    return {"peak": covers(result.term().peak(), 6)[0]}


add(
    "ps: 95% bands",
    "a sine, Gaussian",
    partial(bands, family="gaussian"),
    curve=COVERAGE,
    whole_curve=AT_LEAST,
    slope=AT_LEAST,
    observation=COVERAGE,
)
add(
    "ps: 95% bands",
    "a sine, Poisson",
    partial(bands, family="poisson"),
    curve=COVERAGE,
    whole_curve=AT_LEAST,
    slope=AT_LEAST,
)
add(
    "ps: 95% bands",
    "a curve drawn from the model",
    rough_bands,
    **dict.fromkeys(("curve", "slope", "whole_curve", "whole_slope"), COVERAGE),
)
add(
    "ps: 95% bands",
    "groups of subjects",
    group_bands,
    **dict.fromkeys(("difference", "whole_difference", "known_subject", "new_subject"), COVERAGE),
)
add("ps: 95% bands", "peak of the slope", peak, peak=AT_LEAST)


def draw(rng, kind, predictor):
    """A response and the options that fit it."""
    mean, share = np.exp(predictor), 1 / (1 + np.exp(2 - predictor))
    if kind == "Poisson":
        return rng.poisson(mean), {"family": "poisson"}
    if kind == "rare counts":
        return rng.poisson(mean / 20), {"family": "poisson"}
    if kind == "negative binomial":
        return rng.poisson(mean * rng.gamma(4, 1 / 4, len(mean))), {"family": "poisson"}
    if kind == "binary":
        return rng.random(len(mean)) < share, {"family": "binomial"}
    if kind == "beta-binomial":
        trials = np.full(len(mean), 20)
        return rng.binomial(trials, rng.beta(8 * share, 8 * (1 - share))), {
            "family": "binomial",
            "trials": trials,
        }
    return rng.gamma(3, mean / 3), {"family": "gamma"}


def generalised(rng, kind, bend=0.0):
    x = rng.uniform(0, 10, 250)
    y, options = draw(rng, kind, 0.3 * x + bend * hinge(x, 5))
    found = {}
    for term in ("pwl", "ps"):
        found[term] = rejections(
            fv.fit(f"y ~ {term}(x)", {"x": x, "y": y}, **options), ["robust_line"], rng
        )["robust_line"]
    return found | {"poly": fv.fit("y ~ poly(x, 3)", {"x": x, "y": y}, **options).term().degree > 1}


def generalised_intervals(rng, kind):
    x = rng.uniform(0, 10, 1_000 if kind == "binary" else 300)
    y, options = draw(rng, kind, 0.8 * x - 1.4 * hinge(x, 5))
    term = fv.fit("y ~ pwl(x)", {"x": x, "y": y}, **options).term()
    return {
        "breaks": covers(term.breakpoint_table(), 5)[0],
        "slopes": covers(term.segments, np.array([0.8, -0.6])).mean(),
    }


def surface(rng, kind, effect=0.0):
    x, z = rng.uniform(0, 10, (2, 400))
    predictor = 2 + 0.5 * np.sin(x) + 0.02 * (z - 5) ** 2 + effect * (x - 5) * np.cos(z / 2)
    y, options = (
        (predictor + 0.3 * rng.normal(size=400), {})
        if kind == "Gaussian"
        else draw(rng, kind, predictor)
    )
    return rejections(
        fv.fit("y ~ ps(x, z, k=(10, 6))", {"x": x, "z": z, "y": y}, **options), ["interaction"], rng
    )


for kind in ("Poisson", "rare counts", "negative binomial", "binary", "beta-binomial", "gamma"):
    add(
        "families: a true line",
        kind,
        partial(generalised, kind=kind),
        pwl=LEVEL,
        ps=LEVEL,
        poly=AT_MOST,
    )
add(
    "families: power",
    "negative binomial, a bend",
    partial(generalised, kind="negative binomial", bend=-0.22),
)
for kind in ("negative binomial", "binary"):
    add(
        "pwl: 95% intervals",
        kind,
        partial(generalised_intervals, kind=kind),
        breaks=COVERAGE,
        slopes=COVERAGE,
    )
for kind in ("Gaussian", "negative binomial"):
    add("other tests", f"additive surface, {kind}", partial(surface, kind=kind), interaction=LEVEL)
add("ps: power", "an interaction", partial(surface, kind="Gaussian", effect=0.025))
