"""A fit's columns in statsmodels' own classes, for the diagnostics that it has already."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy import statsmodels.api as sm
lazy from statsmodels.genmod.generalized_linear_model import GLMResults
lazy from statsmodels.regression.linear_model import OLSResults
lazy from statsmodels.regression.mixed_linear_model import MixedLMResults

from formulavalid.dependence.description import assumption
from formulavalid.design.term import Term
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.errors import FormulaValidError, Unavailable, suggestion
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.parameters import ParameterMap

# These do not depend on the model of the errors, or name their own.
_BORROWED = frozenset(
    [
        *(form.format(i) for form in ("HC{}_se", "cov_HC{}") for i in range(4)),
        *("centered_tss", "uncentered_tss", "condition_number", "eigenvals", "wresid"),
        *("resid_working", "resid_anscombe", "llnull", "pseudo_rsquared", "get_hat_matrix_diag"),
        *("outlier_test", "plot_partial_residuals", "plot_added_variable", "plot_ceres_residuals"),
    ]
)
_INSTEAD = {
    "summary2": "Use summary(), or tidy() for the coefficients.",
    "save": "Use summary().save() for a report, or pickle for the object.",
    "get_margeff": "Use term().effect() or term().derivative(), or to_statsmodels().get_margeff().",
    "t_test_pairwise": "Use t_test, or to_statsmodels().t_test_pairwise().",
    "compare_lm_test": "Use compare_f_test, or formulavalid.compare.",
    "score_test": "Use compare_f_test, or formulavalid.compare.",
    "normalized_cov_params": "Use cov_params().",
    "mu": "Use fittedvalues.",
    "vcomp": "Use variance_components.",
    "use_t": "Each estimate has its own degrees of freedom; t_test gives them as df_denom.",
}


def irregular(term: Term) -> str:
    """Why no F or χ² test of the whole term holds; empty where one does."""
    if term.searched or term.is_selected:
        return f"{term.label} has breaks that were searched for"
    if term.is_random:
        return f"{term.label} is a variance, whose null value lies on a boundary"
    return f"{term.label} is penalised" if term.penalties else ""


def check_linear_tests(terms: Sequence[Term], habit: str, instead: str) -> None:
    for reason in filter(None, map(irregular, terms)):
        raise FormulaValidError(f"{habit} would mislead here, since {reason}. Use {instead}.")


def check_sums_of_squares(fit: Fit, instead: str) -> None:
    check_linear_tests(fit.problem.terms, "anova_lm", instead)
    if not fit.problem.family.is_linear:
        raise FormulaValidError("anova_lm is for least squares. Use anova() or compare_lr_test.")


def check_anova(model: FittedModel, for_errors: str, for_terms: str) -> None:
    """For the tables of `anova_lm` that know only the textbook's errors."""
    check_sums_of_squares(model.fit, for_terms)
    if not model.errors.is_plain:
        raise FormulaValidError(
            f"The errors are {assumption(model.errors)}, which this anova_lm would ignore. Use "
            f"{for_errors}, or fit with cov_type='nonrobust'."
        )


def _columns(model: FittedModel) -> pd.DataFrame:
    """Those of `params`, and then each estimated kink's tangent."""
    fit, parameters = model.fit, ParameterMap.of(model.fit)
    index = model.data.index if model.data.index.is_unique else None
    frame = pd.DataFrame(parameters.columns(fit), index, parameters.names)
    for term in fit.problem.terms:
        if (tangents := term.tangents(fit.problem.points)) is not None:
            frame[[f"{term.label}[break {j}]" for j in range(1, term.searched + 1)]] = tangents
    return frame


def stock_results(model: FittedModel, as_glm: bool = False, **options: Any) -> Any:
    """OLS, WLS or GLM on the fit's columns. The `options` are those of their `fit`."""
    fit, problem = model.fit, model.fit.problem
    if problem.is_mixed:
        raise Unavailable("With ps or ranef, statsmodels' own results are those in mixedlm.")
    if problem.family.has_baseline:
        raise Unavailable("statsmodels' OLS and GLM have no counterpart of a Cox model.")
    columns = _columns(model)
    y = pd.Series(problem.y, columns.index, name=model.response.label)
    if as_glm or not problem.family.is_linear:
        offset = problem.offset if np.ndim(problem.offset) else None
        if np.max(problem.trials) > 1:
            y = pd.DataFrame(
                {"successes": y * problem.trials, "failures": (1 - y) * problem.trials}
            )
        weights = problem.weights / problem.trials
        stock = sm.GLM(y, columns, problem.family.stock, offset, var_weights=weights)
        start = np.linalg.lstsq(columns, fit.solution.predictor)[0]
        scale = None if fit.scale == 1 else fit.scale if problem.scale_is_known else "X2"
        return stock.fit(start, scale=scale, **options)
    if np.all(problem.weights == 1):
        return sm.OLS(y - problem.offset, columns).fit(**options)
    return sm.WLS(y - problem.offset, columns, problem.weights).fit(**options)


def influence(model: FittedModel) -> Any:
    """statsmodels' WLS has none, so a weighted fit gives that of the Gaussian GLM."""
    problem = model.fit.problem
    if problem.is_mixed or problem.family.has_baseline:
        raise FormulaValidError(
            "statsmodels measures influence in OLS and GLM alone. Use influential, which names "
            "the rows on which a verdict hangs."
        )
    return stock_results(model, as_glm=not np.all(problem.weights == 1)).get_influence()


def held_attribute(model: FittedModel, name: str, ours: list[str]) -> Any:
    """One of statsmodels' that `Results` does not define, or an error that says what to use."""
    problem = model.fit.problem
    kind = OLSResults if problem.family.is_linear else GLMResults
    has_twin = not (problem.is_mixed or problem.family.has_baseline)
    if name in _BORROWED and has_twin and hasattr(kind, name):
        return getattr(stock_results(model), name)
    if name in _INSTEAD:
        advice = _INSTEAD[name]
    elif has_twin and hasattr(kind, name):
        advice = f"to_statsmodels().{name} has it, for the textbook's errors."
    elif model.fit.solution.mixedlm is not None and hasattr(MixedLMResults, name):
        advice = f"Use mixedlm.{name}."
    elif any(hasattr(own, name) for own in (OLSResults, GLMResults, MixedLMResults)):
        advice = "In statsmodels it belongs to another kind of model. See glance() and tidy()."
    else:
        advice = suggestion(name, ours)
    raise Unavailable(f"These results have no {name}. {advice}")
