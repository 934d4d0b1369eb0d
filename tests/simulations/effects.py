"""The numbers that are read off a curve, and the tests of terms, turns, shapes and groups."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

import formulavalid as fv

from .crossing import ERRORS, FAMILIES, TERMS, TRIALS
from .study import AT_LEAST, AT_MOST, RESAMPLES, add, covers, hinge, rejections

FOUND = (0.9, 1)
# A family and a kind of error from the crossing.
SETTINGS = {
    "normal": ("Gaussian", "normal"),
    "skewed and unequal": ("Gaussian", "skewed and unequal"),
    "AR 0.5": ("Gaussian", "AR 0.5"),
    "30 clusters": ("Gaussian", "30 clusters"),
    "6 subjects": ("Gaussian", "6 subjects"),
    "a survey": ("Gaussian", "a survey"),
    "Poisson": ("Poisson", "the family's own"),
    "binary": ("binary", "the family's own"),
    "Cox": ("Cox", "the family's own"),
}


class Sample:
    """One draw of x, on which any shape can be fitted. With `levels`, each has that many rows."""

    def __init__(self, rng, setting, levels=1):
        family, errors = SETTINGS[setting]
        self.rng, self.family, errors = rng, FAMILIES[family], ERRORS[errors]
        self.errors = replace(errors, rows=levels * max(errors.rows, self.family.rows))
        self.x = self.errors.positions(rng)
        self.level = rng.permutation(len(self.x)) % 2

    def fit(self, right, shape):
        noise, options = self.errors.sample(self.rng, self.x)
        data = {
            "x": self.x,
            "g": self.errors.labels,
            "n": TRIALS,
            "level": self.level,
            "f": self.rng.integers(0, 4, len(self.x)),
            "y": self.family.draw(self.rng, self.errors, shape, noise),
        }
        formula = f"{self.family.left} ~ {right}" + " + ranef(g)" * self.errors.ranef
        return fv.fit(formula, data, **self.family.options, **options)

    def rejects(self, test, right, shape):
        return rejections(self.fit(right, shape), [test], self.rng)[test]


def each_setting(group, experiment, settings=SETTINGS, label="", **kinds):
    """A measure's kind is its bounds, or "false" or "covered" for those of the crossing."""
    for setting in settings:
        dependent = ERRORS[SETTINGS[setting][1]].share > 0
        named = {"false": (0, 0.1) if dependent else AT_MOST, "covered": AT_LEAST}
        bounds = {name: named.get(kind, kind) for name, kind in kinds.items()}
        add(group, f"{label or group}: {setting}", partial(experiment, setting=setting), **bounds)


# Each term's true shape has its top here, and takes the value of this place just once before it.
TOPS = {"ps(x)": (2.5, 5.8), "poly(x, 4)": (5, 2), "pwl(x)": (4.5, 2)}
SIZES = {"Gaussian": 3, "Poisson": 0.8, "binary": 1.5, "Cox": 1}


def places(rng, setting, term):
    sample, shape, (top, root) = Sample(rng, setting), TERMS[term], TOPS[term]
    found, family = sample.fit(term, shape(sample.x)).term("x"), SETTINGS[setting][0]
    at, size = np.array([1.0, 3, 7, 9]), SIZES[family]
    effect, slope = size * (shape(at) - shape(5.0)), size * (shape(at + 1e-6) - shape(at)) / 1e-6
    centre = shape(sample.x).mean() * (family == "Cox")
    solutions = found.solve(float(sample.family.mean(shape(float(root)) - centre)))
    return {
        "maximum": covers(found.maximum(), top)[0],
        "solve": covers(solutions, root).any(),
        "derivative": covers(found.derivative(at), slope).mean(),
        "effect": covers(
            found.effect(at, 5), effect if family == "Gaussian" else np.exp(effect)
        ).mean(),
    }


for term in TOPS:
    measures = dict.fromkeys(("maximum", "solve", "derivative", "effect"), "covered")
    each_setting("places", partial(places, term=term), label=term, **measures)


def no_lowest_point(rng, term):
    """The truth falls ever more slowly, or a skewed U is lowest at 3."""
    sample = Sample(rng, "normal")
    falling = sample.fit(term, np.exp(-sample.x / 3)).term().minimum()
    skewed = sample.fit(term, sample.x / 3 - np.log(sample.x + 0.3) * 1.1).term().minimum()
    return {"claimed": falling["interior"].iloc[0], "minimum": covers(skewed, 3)[0]}


add(
    "places",
    "ps(x): a levelling fall, and a lopsided U",
    partial(no_lowest_point, term="ps(x)"),
    claimed=AT_MOST,
    minimum=AT_LEAST,
)


def anova(rng, setting):
    sample, found = Sample(rng, setting), {}
    for term in ("pwl(x)", "ps(x)", "poly(x, 4)"):
        null, real = (
            sample.fit(f"{term} + C(f)", size * TERMS[term](sample.x)).anova(RESAMPLES, rng=rng)
            for size in (0, 1)
        )
        name = term.split("(")[0]
        found |= {name: null["pvalue"][term] <= 0.05, f"{name} found": real["pvalue"][term] <= 0.05}
    return found | {"factor": null["pvalue"]["C(f)"] <= 0.05}


each_setting(
    "anova",
    anova,
    **dict.fromkeys(("pwl", "ps", "poly", "factor"), "false"),
    **{f"{name} found": FOUND for name in ("pwl", "ps", "poly")},
)


def subjects(rng, family):
    """Thirty subjects of ten rows, beside a covariate that moves the mean a long way."""
    x, subject, found = rng.uniform(-5, 5, 300), rng.integers(0, 30, 300), {}
    for name, spread in (("false", 0), ("found", 2)):
        predictor = x + rng.normal(0, spread, 30)[subject]
        binary = rng.random(300) < special.expit(predictor)
        y = binary if family == "binomial" else rng.poisson(np.exp(predictor / 2 - 1))
        result = fv.fit("y ~ x + ranef(g)", {"x": x, "g": subject, "y": y}, family=family)
        found[name] = result.anova(RESAMPLES, rng=rng)["pvalue"]["ranef(g)"] <= 0.05
    return found


for family in ("binomial", "poisson"):
    add(
        "anova", f"ranef(g): {family}", partial(subjects, family=family), false=AT_MOST, found=FOUND
    )


def turns(rng, setting):
    sample = Sample(rng, setting)
    x, rejects = sample.x, partial(sample.rejects, "monotone", "ps(x)")
    return {
        "plateau": rejects(np.minimum(x, 3) / 1.5 - 1),
        "saturating": rejects(2.2 * x / (x + 1) - 1),
        "U": rejects(-5 / 3 * TERMS["poly(x, 4)"](x)),
    }


each_setting("monotone", turns, plateau=AT_MOST, saturating=AT_MOST, U=FOUND)


def constrained(rng, setting):
    sample, at = Sample(rng, setting), np.linspace(0.5, 9.5, 10)
    x, found, family = sample.x, {}, SETTINGS[setting][0]
    truths = {
        "increasing": lambda x: 2 * special.expit(1.5 * (x - 5)) - 1,
        "convex": lambda x: hinge(x, 4) ** 2 / 18 - 0.6,
    }
    for name, shape in truths.items():
        result = sample.fit(f"ps(x, shape='{name}')", shape(x))
        truth = SIZES[family] * (shape(at) - shape(x).mean() * (family == "Cox"))
        band = result.term("x").curve(at)
        found[name] = rejections(result, ["constraint"], rng)["constraint"]
        found[f"{name} band"] = covers(band, truth + 3.5 * (family == "Poisson")).mean()
    wave = 5 / 3 * TERMS["ps(x)"](x)
    return found | {"a wave": sample.rejects("constraint", "ps(x, shape='increasing')", wave)}


each_setting(
    "constraints",
    constrained,
    increasing="false",
    convex="false",
    **{"increasing band": "covered", "convex band": "covered", "a wave": FOUND},
)


def lines_by(rng, setting):
    """Each level's line rises and then falls. The second's is the same, higher, steeper or late."""
    sample = Sample(rng, setting, levels=2)
    x, second, right = sample.x, sample.level, "pwl(x, by=level)"
    line, rejects = TERMS["pwl(x)"](x), sample.rejects
    late = sample.fit(right, 5 / 3 * (0.4 * x - 0.7 * hinge(x, 3.5 + 3 * second) - 0.9))
    return {
        "robust_line": rejects("robust_line", right, (x - 5) / 10 * (1 + second)),
        "equal_curves": rejects("equal_curves", right, line),
        "parallel": rejects("parallel", right, line + 0.5 * second),
        "equal_breaks": rejects("equal_breaks", right, line * (1 + 0.5 * second)),
        "difference": covers(late.term("x").break_difference(1, 0), 3)[0],
        "found": rejections(late, ["parallel"], rng)["parallel"],
        "breaks differ": rejections(late, ["equal_breaks"], rng)["equal_breaks"],
    }


each_setting(
    "breaks by group",
    lines_by,
    **dict.fromkeys(("robust_line", "equal_curves", "parallel", "equal_breaks"), "false"),
    difference="covered",
    found=FOUND,
)


def one_parabola(rng):
    sample = Sample(rng, "normal", levels=2)
    shape = 5 * TERMS["poly(x, 4)"](sample.x)
    return rejections(sample.fit("pwl(x, by=level)", shape), ["equal_breaks", "parallel"], rng)


add("breaks by group", "one parabola", one_parabola, equal_breaks=AT_MOST, parallel=AT_MOST)


def many_levels(rng):
    """Too many rows to resample all, so each level's test draws its own."""
    level, x, z = np.arange(1_200) % 8, rng.uniform(0, 10, 1_200), rng.normal(size=1_200)
    y, found = level * x / 20 + z + rng.exponential(size=1_200), {}
    for name, change in (("false", 0), ("found", 0.8)):
        data = {"x": x, "z": z, "level": level, "y": y + change * hinge(x, 5) * (level == 3)}
        result = fv.fit("y ~ pwl(x, by=level) + z", data)
        found[name] = result.validate(["robust_line"], 799, rng=rng)["robust_line"].pvalue <= 0.05
    return found


add("breaks by group", "eight levels, skewed", many_levels, false=AT_MOST, found=FOUND)


def two_trends(rng, rho):
    year, second = np.tile(np.arange(30.0), 2), np.repeat([0, 1], 30)
    errors = replace(ERRORS["AR 0.5"], rho=rho, rows=30)
    noise = np.concatenate([errors.draw(rng, errors.positions(rng)) for _ in range(2)])
    trend = 0.02 * year - (0.04 + 0.01 * second) * hinge(year, 12 + 5 * second)
    data = {"year": year, "level": second, "rate": np.exp(4 + trend + 0.02 * noise)}
    found = fv.fit("log(rate) ~ pwl(year, by=level)", data).term().aapc_difference(1, 0)
    first, other = 100 * np.expm1((trend[[29, 59]] - trend[[0, 30]]) / 29)
    return {"aapc_difference": covers(found, other - first)}


for rho in (0, 0.5):
    name = f"two trends of 30 years, AR {rho}"
    add("breaks by group", name, partial(two_trends, rho=rho), aapc_difference=AT_LEAST)


def cut_point(rng, rows, survey=False):
    errors = replace(ERRORS["a survey" if survey else "normal"], rows=rows)
    x, found = errors.positions(rng), {}
    for name, log_odds in (("false", 0), ("found", 2.5)):
        noise, design = errors.sample(rng, x)
        ill = special.ndtr(noise) < special.expit(-1 + log_odds * (x > 6))
        table = fv.indicators("ill ~ cut(x)", {"ill": ill, "x": x}, **design).table
        found[name] = table["pvalue"].iloc[0] <= 0.05
        found[f"odds ratio {np.exp(log_odds):.0f}"] = covers(
            table, np.exp(log_odds), "odds_ratio_lower", "odds_ratio_upper"
        )[0]
    return found


def confounded(rng, strata):
    level = rng.integers(0, strata, 300)
    risk = 2 * level / (strata - 1) - 1
    present, found = rng.random(300) < special.expit(risk), {}
    x = risk + rng.normal(size=300)
    for name, log_odds in (("false", 0), ("found", 1.2)):
        ill = rng.random(300) < special.expit(risk - 0.5 + log_odds * present)
        data = {"ill": ill, "present": present, "x": x}
        table = fv.indicators("ill ~ present + cut(x)", data, strata=level).table
        found[name] = table["pvalue"]["present"] <= 0.05
        found.setdefault("cut", table["pvalue"]["cut(x)"] <= 0.05)
    own = table.loc["present"]
    return found | {"covered": covers(own, np.exp(1.2), "odds_ratio_lower", "odds_ratio_upper")}


group, ratios = "cut-points and strata", {"odds ratio 1": AT_LEAST, "odds ratio 12": AT_LEAST}
for rows in (120, 1_000):
    study = partial(cut_point, rows=rows)
    add(group, f"cut(x), {rows:,} rows", study, false=AT_MOST, found=FOUND, **ratios)
study = partial(cut_point, rows=600, survey=True)
add(group, "cut(x) in a survey", study, false=(0, 0.1), found=FOUND, **ratios)
for strata in (3, 60):
    study = partial(confounded, strata=strata)
    add(group, f"{strata} strata", study, false=AT_MOST, cut=AT_MOST, found=FOUND, covered=AT_LEAST)


def calibration(rng, spread, readings):
    """Eight standards in triplicate, and an unknown sample among them."""
    x, unknown = np.repeat([1.0, 2, 4, 7, 10, 15, 20, 30], 3), rng.uniform(4, 22)
    x = np.append(x, np.full(readings, unknown))
    sd = np.full(len(x), 0.3) if spread == "equal" else 0.03 * x
    y = x - 0.008 * x**2 + sd * rng.normal(size=len(x))
    weights = sd[:24] ** -2 if spread == "weighted" else None
    result = fv.fit("y ~ poly(x, 2)", {"x": x[:24], "y": y[:24]}, weights=weights)
    found = result.term().solve(y[24:].mean(), readings=readings)
    return {"covered": bool(np.any(covers(found, unknown)))}


for spread in ("equal", "proportional", "weighted"):
    for count in (1, 3):
        study = partial(calibration, spread=spread, readings=count)
        add("calibration", f"{spread} noise, readings={count}", study, covered=AT_LEAST)


def standards(rng, spread):
    """A saturating response at eight doses in triplicate; then with one dose 4 s.d. off."""
    x = np.repeat(np.arange(8.0), 3)
    sd, found = np.full(24, 0.05) if spread == "equal" else 0.02 + 0.01 * x, {}
    for name, shift in (("false", 0), ("found", 4)):
        y = 2 * np.tanh(x / 4) + sd * (rng.normal(size=24) + shift * (x == 4))
        result = fv.fit("y ~ ps(x)", {"x": x, "y": y})
        found[name] = result.validate(["lack_of_fit"])["lack_of_fit"].pvalue <= 0.05
    return found


for spread in ("equal", "rising"):
    study = partial(standards, spread=spread)
    add("calibration", f"a curve's lack of fit, {spread} noise", study, false=AT_MOST)
