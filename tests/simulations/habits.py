"""Tests of nested fits, models through the origin, and several random slopes."""

from functools import partial

import numpy as np

import formulavalid as fv

from .crossing import supported
from .effects import FOUND, Sample, each_setting
from .study import AT_LEAST, AT_MOST, add, covers, errors, hinge


def nested(rng, setting):
    """A factor has no effect, or else the levels differ, beside a shared broken line."""
    sample, found = Sample(rng, setting), {}
    for name, size, added in (("false", 0, "C(f)"), ("found", 0.6, "level")):
        shape, state = size * sample.level - 0.3 * hinge(sample.x, 4.5), rng.bit_generator.state
        small = sample.fit("pwl(x)", shape)
        rng.bit_generator.state = state  # The same sample again.
        found[name] = sample.fit(f"pwl(x) + {added}", shape).compare_f_test(small).pvalue <= 0.05
    return found


each_setting("compare_f_test", nested, false="false", found=FOUND)


def through_origin(rng, term, kind):
    x = rng.uniform(1, 10, 60)
    bent = x - (0.9 * hinge(x, 5) if term == "pwl(x)" else 0.07 * x**2)
    line, curve = (
        fv.fit(f"y ~ 0 + {term}", {"x": x, "y": mean + 0.5 * errors(rng, kind, x)})
        for mean in (x, bent)
    )
    return {
        "false": supported(line, term, rng),
        "found": supported(curve, term, rng),
        "mean": covers(curve.term().curve(x), bent).mean(),
    }


group = "origin and slopes"
for term in ("poly(x, 3)", "pwl(x)"):
    for kind in ("normal", "skewed and unequal"):
        study = partial(through_origin, term=term, kind=kind)
        add(group, f"0 + {term}: {kind}", study, false=AT_MOST, found=FOUND, mean=AT_LEAST)


def two_slopes(rng):
    """Twenty subjects of ten visits, with a slope of their own on each side of the fourth."""
    g, t = np.divmod(np.arange(200), 10)
    columns = np.column_stack([np.ones(200), np.minimum(t, 3), hinge(t, 3)])
    y = np.sum(columns * rng.normal([0, 0, 0.5], [1, 0.4, 0.3], (20, 3))[g], axis=1)
    data = {"g": g, "a": columns[:, 1], "b": columns[:, 2], "y": y + rng.normal(size=200)}
    both, with_a, with_b = (
        fv.fit(f"y ~ {right} + ranef(g, slope=[a, b])", data, cov_type="nonrobust")
        for right in ("a + b", "a", "b")
    )
    return {
        "covered": covers(fv.fit(both.model.formula, data).tidy(), np.array([0, 0, 0.5])).mean(),
        "false": both.compare_lr_test(with_b).pvalue <= 0.05,
        "found": both.compare_lr_test(with_a).pvalue <= 0.05,
    }


add(group, "two random slopes", two_slopes, covered=AT_LEAST, false=(0, 0.1), found=FOUND)
