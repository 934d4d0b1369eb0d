"""`plateau`: is the outer segment level, and how steep could it be?"""

from dataclasses import replace

import numpy as np

from formulavalid.fitting.problem import Fit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import t_ratio, uncertainty
from formulavalid.reporting import formats
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.profile import break_profiles, slope_contrasts
from formulavalid.terms.pwl.term import BrokenLine


def plateau(fit: Fit, line: BrokenLine, settings: Settings) -> TestResult:
    """Tests the side that `flat` names, in the model without that constraint; else the flatter."""
    side = line.flat
    if side and line.count:
        freed = replace(line if line.known else line.with_count(line.count), flat=None)
        fit = fit_with_breaks(fit.problem.replacing(freed))
    line = fit.problem.named(line)
    if not line.count or fit.is_saturated:
        raise Inapplicable("It needs a break, and some residual degrees of freedom.")
    contrasts, spread = slope_contrasts(fit, line)[[0, -1]], uncertainty(fit, guarded=True)
    slopes, errors = fit.beyond_rounding(contrasts), spread.errors(contrasts)
    which = int(side == "right" if side else abs(slopes[1]) <= abs(slopes[0]))
    name = ("left", "right")[which]
    slope = slopes[which]
    margin = spread.critical(settings.alpha) * errors[which]
    result = TestResult(
        f"the {name} segment is level",
        float(t_ratio(slopes, errors)[which]),
        float(spread.pvalues(slopes, errors)[which]),
        note="The slope is that of the model without flat=." if side else "",
        details={
            "side": name,
            "slope": slope,
            "lower": slope - margin,
            "upper": slope + margin,
            "largest_slope": abs(slope) + margin,
        },
    )
    if not side and not all(profile.identified for profile in break_profiles(fit, line)):
        return result
    per = f"per {line.x.unit}"
    finding = (
        f"The {name} segment is not a plateau: its slope is {formats.number(slope, 3)} {per} "
        f"({formats.number(slope - margin, 3)} to {formats.number(slope + margin, 3)}; "
        f"{result.p_text}){f', which speaks against flat={side!r}' if side else ''}."
        if result.pvalue <= settings.alpha
        else f"A plateau on the {name} is not rejected ({result.p_text}), but the data allow a "
        f"slope as steep as {formats.number(slope + np.copysign(margin, slope), 3)} {per}."
    )
    return replace(result, finding=finding)
