"""`interaction`: does a surface need more than two additive curves?"""

from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.effects.departure import departure_sentence
from formulavalid.fitting.nuisance import effective_columns
from formulavalid.inference.alternatives import random_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.terms.ps.fitted import FittedSurface

_SMOOTHEST = 80


def interaction(fitted: FittedSurface, settings: Settings) -> TestResult:
    fit, term = fitted.fit, fitted.term
    x, z = (variable.label for variable in term.variables)
    null = NullModel(
        fitted.errors, [term], [effective_columns(fit, term, term.additive)], term.variables[0].key
    )
    # Each direction's penalty in units of its broadest bend, so that neither dominates.
    roughness = sum(p.diagonal / p.diagonal[p.diagonal > 0].min() for p in term.penalties)
    roughness = np.where(term.additive, np.inf, np.maximum(roughness, 0.5))
    chosen = np.argsort(roughness, kind="stable")[: min(_SMOOTHEST, np.sum(~term.additive))]
    departures = np.eye(len(roughness))[:, chosen] / np.sqrt(roughness[chosen])
    departure = partial(random_columns, block=fit.block(term).combined(departures))
    result = shape_test(
        null, [departure], f"a curve in {x} plus a curve in {z} is enough", settings
    )
    finding = (
        f"The data support a surface: the curve in {x} changes shape with {z}, and two additive "
        f"curves are rejected ({result.p_text})."
        if result.pvalue <= settings.alpha
        else f"The data do not support an interaction: ps({x}) + ps({z}) is not rejected "
        f"({result.p_text}).{departure_sentence([fitted.model], null.design, settings.alpha)}"
    )
    return replace(result, finding=finding, claim=f"an interaction of {x} and {z}")
