"""`equal_curves`: do the levels of `by` share one curve?"""

from dataclasses import replace
from functools import partial

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.inference.alternatives import random_columns
from formulavalid.inference.conclusions import is_doubtful, obstacle
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import TestResult
from formulavalid.inference.shape_test import shape_test
from formulavalid.terms.ps.fitted import FittedSmooth

_DIFFERENCE_SIZE = 14


def equal_curves(fitted: FittedSmooth, settings: Settings) -> TestResult:
    """Each level's departure is a random curve whose level and slope count as much as its
    broadest bend. Where another term holds the levels' means, the null is parallel curves."""
    fit, term = fitted.fit, fitted.term
    assert term.by is not None
    points, margin = fit.problem.points, term.margin
    rows, fixed = margin.rows(points[term.x.key])[0], margin.mixed.fixed
    common = rows.dot(margin.standardised[:, : max(len(fit.problem.y) // 3, fixed + 2)])
    null = NullModel(fitted.errors, [term], [common], term.x.key)
    departures = margin.standardised[:, :_DIFFERENCE_SIZE].copy()
    sizes = np.sqrt(np.mean(departures**2, axis=0))
    departures[:, :fixed] *= sizes[min(fixed, len(sizes) - 1)] / sizes[:fixed]
    departure = partial(random_columns, block=term.each_level(Block(rows, departures), points))
    claim = "share one curve" if term.own_means else "have parallel curves"
    result = shape_test(null, [departure], f"the levels of {term.by.label} {claim}", settings)
    differ = f"the curves differ{'' if term.own_means else ' in shape'} by {term.by.label}"
    verb = "show" if result.pvalue <= settings.alpha else "do not show"
    finding = f"The data {verb} that {differ} ({result.p_text})."
    if is_doubtful(result, fitted.errors, settings.alpha):
        finding = (
            f"The data cannot show whether {differ} ({result.p_text}). {obstacle(fitted.errors)}"
        )
    return replace(result, finding=finding)
