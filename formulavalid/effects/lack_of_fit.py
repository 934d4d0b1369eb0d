"""A curve against a free mean at each x."""

from dataclasses import replace

import numpy as np
from scipy import special

from formulavalid.design.term import Term
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.numerics.rows import Rows


def against_pure_error(fitted: FittedCurve[Term], curve: str, alpha: float) -> TestResult:
    """`curve` names the fitted one in a sentence. A penalised one counts its edf."""
    fit, term, x = fitted.fit, fitted.term, fitted.x.name
    problem, solution = fit.problem, fit.solution
    is_alone = not any(own.penalties for own in problem.terms if own is not term)
    if not is_alone or fitted.errors.rows.units is not None:
        raise Inapplicable("Pure error needs independent rows, and no other penalised term.")
    levels, codes = np.unique(problem.points[fitted.x.key], return_inverse=True)
    if len(levels) == len(codes):
        raise Inapplicable(f"No value of {x} repeats, so there is no pure error.")
    if not problem.family.is_linear:
        raise Inapplicable("The test against pure error is for the Gaussian family.")
    indicators, weights = (
        Rows.indicators(codes, len(levels)),
        solution.noise.precision(solution.weights),
    )
    columns = np.hstack([*nuisance_columns(fit, [term]), solution.resid[:, None]])
    means = indicators.cross(Rows.dense(columns), weights) / np.bincount(codes, weights)[:, None]
    within = (columns - means[codes]) * np.sqrt(weights)[:, None]
    varies = np.sum(within**2, axis=0) > 1e-18 * (weights @ columns**2)
    basis = (
        orthonormalise(within[:, :-1][:, varies[:-1]])[0] if varies[:-1].any() else within[:, :0]
    )
    pure = float(np.sum((within[:, -1] - basis @ (within[:, -1] @ basis)) ** 2))
    pure_dof = len(codes) - len(levels) - basis.shape[1]
    dof, lack = fit.df_resid - pure_dof, float(weights @ solution.resid**2) - pure
    if min(dof, pure_dof) < 1:
        raise Inapplicable(f"The model leaves no freedom between or within the values of {x}.")
    ratio = (
        0.0
        if lack <= fit.floor
        else np.inf
        if pure <= fit.floor
        else lack / dof / (pure / pure_dof)
    )
    assumed = "assumes equal variance" if solution.noise.is_plain else "rows keep the fit's weights"
    result = TestResult(
        f"{curve} in {fitted.x.label} is adequate",
        ratio,
        float(special.fdtrc(dof, pure_dof, ratio)),
        note=f"F on {dof:,.0f} and {pure_dof:,} degrees of freedom; {assumed}.",
        details={"df_lack": round(dof), "df_pure": pure_dof, "pure_error": pure},
    )
    if not (fitted.errors.is_plain or result.pvalue <= alpha):
        return result
    verb = "shows" if result.pvalue <= alpha else "shows no"
    finding = (
        f"Against repeated values of {x}, {curve} {verb} lack of fit "
        f"({result.p_text})"
        f"{'' if fitted.errors.is_plain else ', if the errors are independent and alike'}."
    )
    return replace(result, finding=finding)
