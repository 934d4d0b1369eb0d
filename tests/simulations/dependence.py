"""What the error model costs on plain errors, the cases that called for it, and its limits."""

from functools import partial

import numpy as np

import formulavalid as fv

from .crossing import TERMS, Errors, supported
from .study import AT_MOST, RESAMPLES, add, covers, hinge, rejections

FALSE, FOUND = (0, 0.1), (0.9, 1)
CLASSICAL = {"pwl(x)": "closest_line", "ps(x)": "rlrt"}


def cost(rng, term, design, kept, options):
    """`power_to_spare` is the power less the share of the classical test's that must be `kept`."""
    errors = Errors(design)
    x = errors.positions(rng)
    clear, weak = ({"x": x, "y": size * TERMS[term](x) + errors.draw(rng, x)} for size in (3, 0.6))
    settings = (options, {"cov_type": "nonrobust"})
    widths = [
        np.diff(fv.fit(f"y ~ {term}", clear, **own).get_prediction().conf_int()).mean()
        for own in settings
    ]
    ours, textbook = (fv.fit(f"y ~ {term}", weak, **own) for own in settings)
    power = supported(ours, term, rng)
    if term in CLASSICAL:
        classical = rejections(textbook, [CLASSICAL[term]], rng)[CLASSICAL[term]]
    else:
        classical = supported(textbook, term, rng)
    return {
        "wider": widths[0] / widths[1] - 1,
        "power": power,
        "classical": classical,
        "power_to_spare": power - kept * classical,
    }


for name, (design, kept, options) in {
    "scattered x": ("uniform", 0.9, {}),
    "repeated x": ("repeated", 0.9, {}),
    "a series": ("series", 0.6, {}),
    # All of the power, but for the simulation's own error.
    "a series, time=False": ("series", 0.98, {"time": False}),
}.items():
    for term in TERMS:
        study = partial(cost, term=term, design=design, kept=kept, options=options)
        add(
            "the cost on plain errors",
            f"{name}, {term}",
            study,
            wider=(-1, 0.15),
            power_to_spare=(0, 1),
        )


def series(rng, n, rho, share=1.0):
    return Errors("series", rho=rho, share=share, rows=n).draw(rng, np.linspace(0, 10, n))


def shapes(rng, x, y, terms=("pwl(x)", "ps(x)"), **options):
    return {
        term.split("(")[0]: supported(fv.fit(f"y ~ {term}", {"x": x, "y": y}, **options), term, rng)
        for term in terms
    }


def false_degree(rng):
    return shapes(rng, np.arange(100), series(rng, 100, 0.6), ["poly(x, 5)"])


def false_in_counts(rng):
    y = rng.poisson(55 * np.exp(0.15 * series(rng, 120, 0.6)))
    return shapes(rng, np.arange(120), y, family="poisson")


def false_level_change(rng):
    t = np.arange(120)
    result = fv.fit(
        "y ~ pwl(t, at=[80]) + after", {"t": t, "after": 1 * (t >= 80), "y": series(rng, 120, 0.5)}
    )
    return {"after": result.pvalues["after"] <= 0.05}


def false_between_groups(rng, count):
    g = np.repeat(np.arange(count), 20)
    data = {
        "g": g,
        "z": rng.normal(size=count)[g],
        "y": rng.normal(size=count)[g] + rng.normal(size=len(g)),
    }
    return {
        "ranef": fv.fit("y ~ z + ranef(g)", data).pvalues["z"] <= 0.05,
        "cluster": fv.fit("y ~ z", data, cluster="g").pvalues["z"] <= 0.05,
    }


def at_the_noisy_end(rng, term, truth, at):
    x = rng.uniform(size=300)
    y, new = (
        truth(own) + (0.05 + 0.8 * own**2) * rng.normal(size=np.shape(own)) for own in (x, at)
    )
    frame = fv.fit(f"y ~ {term}", {"x": x, "y": y}).get_prediction({"x": [at]}).summary_frame()
    return {
        "mean": covers(frame, truth(at), "mean_ci_lower", "mean_ci_upper")[0],
        "observation": covers(frame, new, "obs_ci_lower", "obs_ci_upper")[0],
    }


def sine(x):
    return np.sin(2 * np.pi * x)


def band_in_a_series(rng, rho):
    x = np.linspace(0, 1, 150)
    result = fv.fit("y ~ ps(x)", {"x": x, "y": sine(x) + 0.4 * series(rng, 150, rho)})
    return {"mean": covers(result.term().curve(x), sine(x)).mean()}


def steep_start(rng, truth):
    x = np.arange(1.0, 61)
    data = {"x": x, "y": truth(x) + rng.normal(0, 0.05, 60)}
    ours, textbook = (
        np.sum((fv.fit("y ~ ps(x)", data, cov_type=own).fittedvalues - truth(x)) ** 2)
        for own in ("auto", "nonrobust")
    )
    return {"as_close": ours < 4 * textbook}


def logarithm_of_skewed_x(rng):
    x = rng.lognormal(0, 1.5, 200)
    return shapes(rng, x, 0.5 * np.log(x) + rng.normal(size=200), ["pwl(x)", "poly(x, 4)", "ps(x)"])


def cycle(rng):
    x = np.arange(48)
    return shapes(rng, x, sine(x / 12) + rng.normal(0, 0.2, 48), ["ps(x)"])


def has_breaks(x, y):
    return len(fv.fit("y ~ pwl(x, breaks='auto')", {"x": x, "y": y}).term().breakpoints) > 0


def three_years(rng):
    x = np.arange(40)
    y = 10 * hinge(x, 36) + rng.normal(0, 0.5, 40)
    return shapes(rng, x, y) | {"auto": has_breaks(x, y)}


def short_v(rng):
    x = np.arange(8)
    return {"auto": has_breaks(x, np.abs(x - 3.5) + rng.normal(0, 0.05, 8))}


def animals(rng):
    s, x = np.repeat(np.arange(12), 8), np.tile(np.arange(8), 12)
    y = x + 10 * (s // 4) + rng.normal(size=12)[s] + rng.normal(size=96)
    result = fv.fit("y ~ ps(x, by=g) + ranef(s)", {"x": x, "s": s, "g": s // 4, "y": y})
    return {"equal_curves": result.validate(["equal_curves"], RESAMPLES, rng=rng).pvalue <= 0.05}


def items(rng, nested, effect=0.0):
    """z belongs to 12 items that 30 subjects see, or to 12 schools of four classes."""
    first, second = np.divmod(np.arange(360), 30)
    second = np.arange(360) * 48 // 360 if nested else second
    first = second // 4 if nested else first
    z = rng.uniform(-1, 1, 12)[first]
    y = (
        effect * z**2
        + rng.normal(size=12)[first]
        + rng.normal(size=48)[second]
        + rng.normal(size=360)
    )
    data = {"z": z, "a": first, "b": second, "y": y}
    return {
        term: supported(fv.fit(f"y ~ {term}(z) + ranef(a) + ranef(b)", data), term, rng)
        for term in ("pwl", "ps")
    }


def between_subjects(rng, effect=0.0, unequal=False):
    """z belongs to 25 subjects, so that a few of them carry any shape."""
    g, z = np.repeat(np.arange(25), 10), rng.normal(size=25)
    own = effect * np.abs(z) + rng.normal(size=25) * np.exp(z / 2 * unequal)
    data = {"z": z[g], "g": g, "y": own[g] + rng.normal(size=250)}
    return {
        term: supported(fv.fit(f"y ~ {term}(z) + ranef(g)", data), term, rng)
        for term in ("pwl", "ps")
    }


def panel(rng):
    y = np.concatenate([series(rng, 50, 0.8) for _ in range(4)])
    data = {"t": np.arange(200) % 50, "g": np.arange(200) // 50, "y": y}
    return {"pwl": supported(fv.fit("y ~ pwl(t) + C(g)", data), "pwl", rng)}


def one_noisy_level(rng):
    x, g = rng.uniform(size=200), np.arange(200) < 30
    result = fv.fit(
        "y ~ ps(x, by=g)", {"x": x, "g": g, "y": x + rng.normal(size=200) * np.where(g, 3, 0.5)}
    )
    return rejections(result, ["robust_line", "equal_curves"], rng)


add("other tests", "one level is noisy", one_noisy_level, robust_line=AT_MOST, equal_curves=AT_MOST)
group = "false findings in dependent rows"
add(group, "crossed random terms", partial(items, nested=False), pwl=FALSE, ps=FALSE)
add(group, "nested random terms", partial(items, nested=True), pwl=FALSE, ps=FALSE)
add(group, "a covariate of 25 subjects", between_subjects, pwl=FALSE, ps=FALSE)
add(
    group,
    "the same, with unequal variance",
    partial(between_subjects, unequal=True),
    pwl=FALSE,
    ps=FALSE,
)
add(group, "four series with a level each, AR 0.8", panel, pwl=FALSE)
add(group, "a line, AR 0.6", false_degree, poly=FALSE)
add(group, "Poisson counts, AR 0.6 in the log rate", false_in_counts, pwl=FALSE, ps=FALSE)
add(group, "no change of level, AR 0.5", false_level_change, after=FALSE)
for count in (4, 6):
    study = partial(false_between_groups, count=count)
    add(group, f"a covariate of {count} groups", study, ranef=FALSE, cluster=FALSE)

group, bounds = (
    "95% intervals where the errors are not plain",
    {"mean": (0.91, 1), "observation": (0.91, 0.99)},
)
add(
    group,
    "a sine, at its noisy end",
    partial(at_the_noisy_end, term="ps(x)", truth=sine, at=0.9),
    **bounds,
)
add(
    group,
    "a sine, at its quiet end",
    partial(at_the_noisy_end, term="ps(x)", truth=sine, at=0.1),
    **bounds,
)
add(
    group,
    "a parabola, at its noisy end",
    partial(at_the_noisy_end, term="poly(x, 2)", truth=np.square, at=0.98),
    **bounds,
)
for rho in (0.5, 0.8):
    add(group, f"a sine, AR {rho}", partial(band_in_a_series, rho=rho), mean=(0.88, 1))

group = "obvious effects"
add(
    group,
    "a V in a covariate of 25 subjects",
    partial(between_subjects, effect=6),
    pwl=FOUND,
    ps=FOUND,
)
add(
    group,
    "a parabola across 12 items",
    partial(items, nested=False, effect=15),
    pwl=FOUND,
    ps=FOUND,
)
add(group, "a logarithm's steep start", partial(steep_start, truth=np.log), as_close=FOUND)
add(group, "a hyperbola's steep start", partial(steep_start, truth=lambda x: 4 / x), as_close=FOUND)
add(group, "a logarithm of skewed x", logarithm_of_skewed_x, pwl=FOUND, poly=FOUND, ps=FOUND)
add(group, "four cycles of 12 steps", cycle, ps=FOUND)
add(group, "the last three of 40 years rise", three_years, pwl=FOUND, auto=FOUND)
add(group, "a V on 8 points", short_v, auto=FOUND)
add(group, "three groups of four animals", animals, equal_curves=FOUND)


def false_in_a_series(rng, n, rho, share=1.0):
    return shapes(rng, np.arange(n), series(rng, n, rho, share), ("pwl(x)", "ps(x)", "poly(x, 4)"))


for name, arguments in {
    "AR 0.92": (120, 0.92),
    "AR 0.99": (120, 0.99),
    "AR 0.99, with a fifth of the variance white": (120, 0.99, 0.8),
    "AR 0.8, with four fifths white": (120, 0.8, 0.2),
    "AR 0.8, 35 rows": (35, 0.8),
}.items():
    add(
        "limits: false shapes in a series",
        name,
        lambda rng, own=arguments: false_in_a_series(rng, *own),
    )
