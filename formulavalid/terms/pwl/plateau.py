"""`plateau`: is the outer segment level, and how steep could it be?"""

from dataclasses import replace

import numpy as np

from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import wald_table
from formulavalid.reporting import formats
from formulavalid.terms.pwl.fitted import FittedLine, freed


def plateau(fitted: FittedLine, settings: Settings) -> TestResult:
    """Tests the side that `flat` names, in the model without that constraint; else the flatter."""
    side = fitted.term.flat
    fitted = freed(fitted)
    fit, line = fitted.fit, fitted.term
    if not line.count or fit.is_saturated:
        raise Inapplicable("It needs a break, and some residual degrees of freedom.")
    contrasts = fitted.slope_contrasts[[0, -1]]
    slopes = fit.beyond_rounding(contrasts)
    which = int(side == "right" if side else abs(slopes[1]) <= abs(slopes[0]))
    name, slope = ("left", "right")[which], slopes[which]
    row = wald_table(fit, fitted.model.covariance, contrasts, settings.alpha).iloc[which]
    margin = (row["upper"] - row["lower"]) / 2
    result = TestResult(
        f"the {name} segment is level",
        float(row["statistic"]),
        float(row["pvalue"]),
        note="The slope is that of the model without flat=." if side else "",
        details={
            "side": name,
            "slope": slope,
            "lower": slope - margin,
            "upper": slope + margin,
            "largest_slope": abs(slope) + margin,
        },
    )
    # Unasked, it is in question only where the line levels off along a dose, and not a time.
    levels_off = result.pvalue > settings.alpha or (line.count == 1 and slopes.prod() > 0)
    is_open = levels_off and not fitted.is_time(line.x)
    if not side and not (
        is_open and all(own.identified for own in fitted.profiles(settings.alpha))
    ):
        return result
    per = f"per {line.x.unit}{fitted.fit.problem.family.link.scale_words}"
    finding = (
        f"The {name} segment is not a plateau: its slope is {formats.number(slope, 3)} {per} "
        f"({formats.number(slope - margin, 3)} to {formats.number(slope + margin, 3)}; "
        f"{result.p_text}){f', which speaks against flat={side!r}' if side else ''}."
        if result.pvalue <= settings.alpha
        else f"A plateau on the {name} is not rejected ({result.p_text}), but the data allow a "
        f"slope as steep as {formats.number(slope + np.copysign(margin, slope), 3)} {per}."
    )
    return replace(result, finding=finding)
