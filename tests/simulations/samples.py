"""Surveys, survival times, overdispersed counts and binary subjects, beyond the crossing."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

import formulavalid as fv

from .crossing import ERRORS, FAMILIES, TERMS, supported
from .study import AT_LEAST, AT_MOST, RESAMPLES, add, covers, hinge

FALSE, COVERED = (0, 0.1), (0.88, 1)
SURVEY = ERRORS["a survey"]


def _break_and_slopes(result, slopes):
    term = result.term("x")
    return {
        "breaks": covers(term.breakpoint_table(), 4.5)[0],
        "slopes": covers(term.segments, np.array(slopes)).mean(),
    }


def survey_break(rng, subset=None):
    x = SURVEY.positions(rng)
    noise, design = SURVEY.sample(rng, x)
    data = {"x": x, "y": TERMS["pwl(x)"](x) + noise, "u": rng.random(len(x))}
    return _break_and_slopes(fv.fit("y ~ pwl(x)", data, subset=subset, **design), [0.4, -0.3])


def survey_of_rows(rng):
    """Weights alone, with no strata or clusters."""
    errors = replace(SURVEY, share=0)
    x = errors.positions(rng)
    noise, design = errors.sample(rng, x)
    fit = partial(
        fv.fit, data={"x": x, "y": x + noise}, sampling_weights=design["sampling_weights"]
    )
    return {term: supported(fit(f"y ~ {term}(x)"), term, rng) for term in ("pwl", "ps")}


def survey_indicator(rng, odds_ratio):
    x = SURVEY.positions(rng)
    noise, design = SURVEY.sample(rng, x)
    present = x > 6
    ill = special.ndtr(noise) < special.expit(-1 + np.log(odds_ratio) * present)
    table = fv.indicators("ill ~ present", {"ill": ill, "present": present}, **design).table
    ppv = special.expit(-1 + np.log(odds_ratio))
    truths = {"odds_ratio": odds_ratio, "relative_risk": ppv / special.expit(-1), "ppv": ppv}
    found = {
        name: covers(table, own, f"{name}_lower", f"{name}_upper")[0]
        for name, own in truths.items()
    }
    return found | {"rejected": table["pvalue"].iloc[0] <= 0.05}


group = "surveys"
add(group, "a break", survey_break, breaks=COVERED, slopes=COVERED)
add(
    group,
    "a break in a domain",
    partial(survey_break, subset="u < 0.4"),
    breaks=COVERED,
    slopes=COVERED,
)
add(group, "a true line, with weights alone", survey_of_rows, pwl=AT_MOST, ps=AT_MOST)
ratios = dict.fromkeys(("odds_ratio", "relative_risk", "ppv"), COVERED)
add(
    group,
    "an unrelated indicator",
    partial(survey_indicator, odds_ratio=1),
    rejected=FALSE,
    **ratios,
)
add(group, "an odds ratio of 2", partial(survey_indicator, odds_ratio=2), **ratios)


def cohort(rng, x, shape, end=3.0):
    """Rows enter late, in strata that go with x, and times are tied."""
    strata = np.digitize(x + rng.normal(0, 2, len(x)), [3, 7])
    start = rng.uniform(0, 1, len(x)) + x / 10
    time = np.sqrt(start**2 + rng.exponential(size=len(x)) / np.exp(shape) * (1 + strata))
    limit = start + rng.uniform(0, end, len(x))
    stop = np.ceil(50 * np.minimum(time, limit)) / 50
    return {"x": x, "s": strata, "start": start, "stop": stop, "died": time < limit}


def cox(term, data, **options):
    return fv.fit(f"Surv(start, stop, died) ~ {term} + strata(s)", data, **options)


def cox_line(rng, rows=400, bend=0.0, end=3.0):
    x = rng.uniform(0, 10, rows)
    data = cohort(rng, x, (x - 5) / 10 + bend * hinge(x, 5), end)
    terms = ("pwl(x)", "ps(x)", "poly(x, 4)")
    return {term.split("(")[0]: supported(cox(term, data), term, rng) for term in terms}


def cox_break(rng):
    x = rng.uniform(0, 10, 400)
    return _break_and_slopes(cox("pwl(x)", cohort(rng, x, TERMS["pwl(x)"](x))), [0.4, -0.3])


def cox_step(rng):
    x = rng.uniform(0, 10, 400)
    term = cox("step(x)", cohort(rng, x, TERMS["step(x)"](x))).term()
    return {"place": covers(term.breakpoint_table(), 4.5)[0], "size": covers(term.jumps, 1.2)[0]}


def cox_claims(rng):
    x = rng.uniform(0, 10, 800)
    result = cox("pwl(x)", cohort(rng, x, 3 * x / (x + 2) - 2))
    verdict = result.validate(["robust_line", "jump", "abrupt"], RESAMPLES, rng=rng).verdict
    return {"threshold": "threshold" in verdict, "jump": "jump" in verdict}


def hazards(rng, power=1.0, clusters=0):
    """Above the median of x, the cumulative hazard is time to the `power`."""
    x, g = rng.uniform(0, 10, 300), np.arange(300) % max(clusters, 1)
    noise = rng.normal(size=300)
    noise = (noise + rng.normal(size=clusters)[g]) / np.sqrt(2) if clusters else noise
    time = (-np.log(special.ndtr(noise)) / np.exp(x / 10)) ** np.where(x > 5, 1 / power, 1)
    data = {"x": x, "time": np.minimum(time, 1.5), "died": time < 1.5}
    result = fv.fit("Surv(time, died) ~ x", data, cluster=g if clusters else None)
    return {"rejected": result.proportional_hazards.loc["x", "pvalue"] <= 0.05}


def few_centres(rng):
    """Four clusters, two of which have z. Neither z nor a bend has any effect on average."""
    errors = replace(ERRORS["4 clusters"], rows=300)
    x, g = errors.positions(rng), errors.labels

    def fit(right, shape):
        y = FAMILIES["Cox"].draw(rng, errors, shape, errors.draw(rng, x))
        return fv.fit(f"Surv(abs(y), y > 0) ~ {right}", {"x": x, "z": g % 2, "y": y}, cluster=g)

    own = x / 10 + 0.7 * rng.normal(size=4)[g] * TERMS["poly(x, 4)"](x)
    return {"z": fit("x + z", x / 10).pvalues["z"] <= 0.05} | {
        term.split("(")[0]: supported(fit(term, own), term, rng)
        for term in ("poly(x, 4)", "pwl(x)", "ps(x)")
    }


def strong_ratio(rng):
    """The larger a hazard ratio, the more it moves with how unlike the clusters happen to be."""
    errors = replace(ERRORS["4 clusters"], rows=300)
    x = errors.positions(rng)
    data = {"x": x, "y": FAMILIES["Cox"].draw(rng, errors, (x - 5) / 3, errors.draw(rng, x))}
    result = fv.fit("Surv(abs(y), y > 0) ~ x", data, cluster=errors.labels)
    return {"covered": covers(result.tidy(), 1 / 3)[0]}


def person_years(rng):
    x = rng.uniform(0, 10, 600)
    time, end = rng.exponential(size=600) / np.exp((x - 5) / 10), rng.uniform(0, 1, 600)
    data = {"x": x, "years": np.minimum(time, end), "y": time < end}
    fit = partial(fv.fit, data=data, family="poisson", exposure="years")
    return {term: supported(fit(f"y ~ {term}(x)"), term, rng) for term in ("pwl", "ps")}


group, lines = "survival", dict.fromkeys(("pwl", "ps", "poly"), AT_MOST)
add(group, "a true line, with late entry and strata", cox_line, **lines)
add(group, "the same, with about 35 events", partial(cox_line, end=0.15), **lines)
add(group, "a bend, with late entry and strata", partial(cox_line, bend=0.25))
add(group, "a Cox model's break", cox_break, breaks=AT_LEAST, slopes=AT_LEAST)
add(group, "a Cox model's step", cox_step, place=AT_LEAST, size=AT_LEAST)
add(group, "a saturating hazard", cox_claims, threshold=AT_MOST, jump=AT_MOST)
add(group, "proportional hazards", hazards, rejected=AT_MOST)
add(group, "proportional hazards in 30 clusters", partial(hazards, clusters=30), rejected=FALSE)
add(
    group,
    "four clusters, with a covariate or bends of their own",
    few_centres,
    **dict.fromkeys(("z", "poly", "pwl", "ps"), FALSE),
)
add(group, "a strong hazard ratio in four clusters", strong_ratio, covered=COVERED)
add(group, "hazards that cross", partial(hazards, power=1.6))
add(group, "a true line in a Poisson rate of single events", person_years, pwl=AT_MOST, ps=AT_MOST)


def misleading_aic(rng):
    """Whether a quartic beats the true line by 10."""
    x = rng.uniform(0, 10, 200)
    data = {"x": x, "y": rng.negative_binomial(2, 2 / (2 + np.exp(2 + x / 5)))}
    found = {}
    for family in ("poisson", "negativebinomial"):
        line, quartic = (fv.fit(f"y ~ {term}", data, family=family) for term in ("x", "poly(x, 4)"))
        found[family] = line.aic - quartic.aic > 10
    return found | {"theta": line.theta / 2}


def binary_subjects(rng, slope):
    """200 subjects of 6 rows. `spread` and `effect` are estimates over the truth."""
    g, t = np.divmod(np.arange(1_200), 6)
    own = 2.5 * rng.normal(size=200)[g] + 0.4 * slope * rng.normal(size=200)[g] * (t - 2.5)
    data = {"g": g, "t": t, "y": rng.random(1_200) < special.expit(own - 0.5 * (t - 2.5))}
    result = fv.fit(f"y ~ t + ranef(g{', slope=t' * slope})", data, family="binomial")
    middle = np.array([1, 2.5])[: 1 + slope]
    spread = np.sqrt(middle @ result.term().covariance.to_numpy() @ middle)
    return {
        "spread": spread / 2.5,
        "effect": result.params["t"] / -0.5,
        "covered": covers(result.tidy().loc[["t"]], -0.5)[0],
    }


group = "counts and subjects"
add(
    group,
    "a log-linear negative binomial",
    misleading_aic,
    poisson=(0, 0.02),
    negativebinomial=(0, 0.02),
)
add(group, "binary subjects, by quadrature", partial(binary_subjects, slope=False), covered=COVERED)
add(
    group,
    "binary subjects with slopes, by Laplace",
    partial(binary_subjects, slope=True),
    covered=COVERED,
)
