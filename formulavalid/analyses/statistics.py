"""A fit's estimates, sums of squares, criteria and residuals, under statsmodels' names."""

import math
import sys
from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid.analyses.stock import check_anova
from formulavalid.dependence.description import cov_type_words
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.errors import FormulaValidError, Unavailable
from formulavalid.fitting.coefficients import null_deviance
from formulavalid.fitting.criteria import (
    for_criteria,
    incomparable,
    log_likelihood,
    parameter_count,
)
from formulavalid.fitting.parameters import ParameterMap
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas


class Statistics:
    """The part of `Results` that describes the fit as a whole."""

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted, self._fit = fitted, fitted.fit
        self.nobs, self.converged = len(fitted.fit.problem.y), fitted.fit.converged

    @cached_property
    def _map(self) -> ParameterMap:
        return ParameterMap.of(self._fit)

    def _by_parameter(self, values: Array) -> pd.Series:
        return pd.Series(values, self._map.names)

    def _column(self, name: str) -> pd.Series:
        return self._by_parameter(self.tidy()[name].to_numpy())

    def _by_row(self, values: Array) -> pd.Series:
        data = self._fitted.data
        return pd.Series(values[data.originals], data.index[data.originals], copy=True)

    @property
    def params(self) -> pd.Series:
        """The fixed effects: a slope per segment of `pwl`, the monic polynomials' coefficients
        for `poly`, and the unpenalised part of `ps`."""
        return self._by_parameter(self._map.matrix @ self._fit.solution.coef * self._map.scale)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, of the kind that `cov_type` names."""
        return self._column("se")

    @property
    def cov_type(self) -> str:
        """How the standard errors were computed, in words."""
        return cov_type_words(self._fitted.errors)

    @property
    def fe_params(self) -> pd.Series:
        """`params`, under MixedLM's name."""
        return self.params

    @property
    def bse_fe(self) -> pd.Series:
        """`bse`, under MixedLM's name."""
        return self.bse

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        matrix = self._map.matrix * self._map.scale[:, None]
        root = matrix @ self._fitted.covariance.root[: matrix.shape[1]]
        return pd.DataFrame(root @ root.T, self._map.names, self._map.names)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self._column("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each parameter being zero."""
        return self._column("pvalue")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, in columns 0 and 1."""
        return self.tidy(alpha)[["lower", "upper"]].set_axis([0, 1], axis=1).rename_axis(None)

    @property
    def edf(self) -> float:
        """The whole model's effective degrees of freedom, one for each estimated break included."""
        return self._fit.edf

    @property
    def df_model(self) -> float:
        """`edf`, less the constant."""
        problem = self._fit.problem
        return self.edf - (
            problem.ordinary.constant is not None and not problem.family.has_baseline
        )

    @property
    def df_resid(self) -> float:
        """`nobs` − `edf`."""
        return self._fit.df_resid

    @property
    def scale(self) -> float:
        """The error variance, or the dispersion."""
        return self._fit.scale

    @property
    def theta(self) -> float:
        """The negative binomial's θ, in its variance μ + μ²/θ. It is infinite where the counts show
        no overdispersion, and NaN under any other family."""
        return self._fit.problem.family.theta

    @property
    def deviance(self) -> float:
        """The deviance, which for the Gaussian family is `ssr`."""
        return self._fit.deviance

    @property
    def ssr(self) -> float:
        """The weighted sum of squared `resid`."""
        caller = sys._getframe(1)
        is_anova = caller.f_globals.get("__name__") == "statsmodels.stats.anova"
        if is_anova and not caller.f_code.co_name.endswith("single"):
            # anova_lm compares several models by this alone, so it can be stopped only here.
            check_anova(self._fitted, "compare_f_test", "formulavalid.compare")
        return float(self._fit.problem.weights @ (self._fit.problem.y - self._fit.expected) ** 2)

    @cached_property
    def null_deviance(self) -> float:
        """That of a constant, with any offset; through the origin, of no terms at all."""
        problem = self._fit.problem
        if problem.ordinary.constant is None:
            mean = problem.family.link.mean(problem.offset + np.zeros(self.nobs))
            return problem.family.deviance(problem.y, mean, problem.weights)
        return null_deviance(problem)

    @property
    def rsquared(self) -> float:
        """The share of `null_deviance` that is explained."""
        if self._fit.problem.family.has_baseline or not self.null_deviance > self._fit.floor:
            return math.nan
        return 1 - self.deviance / self.null_deviance

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for `edf`."""
        return 1 - (1 - self.rsquared) * self._per_resid(self.df_model + self.df_resid)

    def _per_resid(self, total: float) -> float:
        return math.nan if self._fit.is_saturated else total / self.df_resid

    def _check_linear(self, name: str) -> None:
        if not self._fit.problem.family.is_linear:
            raise Unavailable(f"{name} is for least squares. Use deviance, null_deviance or scale.")

    @property
    def effects(self) -> Array:
        """The response along each orthogonalised column, from which type I `anova_lm` works."""
        check_anova(self._fitted, "typ=2", "anova()")
        root_w = np.sqrt(self._fit.problem.weights)
        basis = np.linalg.qr(self._map.columns(self._fit) * root_w[:, None])[0]
        return np.asarray((self._fit.solution.y * root_w) @ basis)

    @property
    def k_constant(self) -> int:
        """1 if the model has a constant."""
        return round(self.edf - self.df_model)

    @property
    def ess(self) -> float:
        """The explained sum of squares."""
        self._check_linear("ess")
        return self.null_deviance - self.deviance

    @property
    def mse_resid(self) -> float:
        """`ssr` over `df_resid`."""
        self._check_linear("mse_resid")
        return self._per_resid(self.ssr)

    @property
    def mse_model(self) -> float:
        """`ess` over `df_model`."""
        return self.ess / self.df_model if self.df_model else math.nan

    @property
    def mse_total(self) -> float:
        """The total sum of squares over its degrees of freedom."""
        return (self.ess + self.ssr) / (self.df_model + self.df_resid)

    @property
    def _has_no_maximum(self) -> bool:
        problem, unbounded = self._fit.problem, self._fit.is_exact or self._fit.is_saturated
        return unbounded and not (problem.family.is_discrete or problem.scale_is_known)

    @cached_property
    def llf(self) -> float:
        """The log likelihood given the fitted curves, with subjects' effects integrated out.

        In a Cox model it is the partial one. In a linear mixed model without curves it is the
        restricted one, as in MixedLM, unless `reml` is False.
        """
        with single_threaded_blas():
            return math.nan if self._has_no_maximum else log_likelihood(self._fit)

    @cached_property
    def _maximum(self) -> tuple[float, float]:
        """The log likelihood that compares models, and its number of parameters."""
        if self._has_no_maximum:
            return math.nan, math.nan
        with single_threaded_blas():
            fit = for_criteria(self._fit)
            return self.llf if fit is self._fit else log_likelihood(fit), parameter_count(fit)

    def _criterion(self, charge: float) -> float:
        return charge * self._maximum[1] - 2 * self._maximum[0]

    @property
    def aic(self) -> float:
        """−2 `llf` + 2 `edf`, with θ counted too, and variances in place of subjects' effects.

        A REML fit with subjects gives that of its maximum-likelihood fit. It is NaN where it cannot
        compare models: in a survey, and for overdispersed counts.
        """
        return math.nan if incomparable(self._fit) else self._criterion(2)

    @property
    def bic(self) -> float:
        """As `aic`, with the log of `nobs`, or of a Cox model's events, in place of 2."""
        rows = self._fit.problem.family.effective_rows(self._fit.problem.y)
        return math.nan if incomparable(self._fit) else self._criterion(math.log(rows))

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted mean of each row used, random effects included. In a Cox model it is the
        hazard ratio against the average row."""
        return self._by_row(self._fit.mean)

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`; in a Cox model, the martingale residuals."""
        return self._by_row(self._fit.problem.y - self._fit.expected)

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the root of its variance function, weighted. For least squares it is also
        over √`scale`, as in OLS. In a Cox model, the deviance residuals."""
        is_scaled = self._fit.problem.family.is_linear and not self._fit.is_exact
        return self._by_row(self._fit.pearson / (math.sqrt(self.scale) if is_scaled else 1.0))

    @property
    def resid_response(self) -> pd.Series:
        """`resid`, under GLM's name."""
        return self.resid

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed root of each row's deviance."""
        problem, expected = self._fit.problem, self._fit.expected
        squares = problem.family.row_deviances(problem.y, expected, problem.own_weights)
        return self._by_row(np.sign(problem.y - expected) * np.sqrt(squares))

    @property
    def pearson_chi2(self) -> float:
        """The sum of squared Pearson residuals, not divided by `scale`."""
        return float(self._fit.pearson @ self._fit.pearson)

    def tidy(self, alpha: float = 0.05, exponentiate: bool = False) -> pd.DataFrame:
        """A row per parameter: `estimate`, `se`, `statistic`, `pvalue`, `lower`, `upper`.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.
        exponentiate : bool
            Gives the estimate and its limits as ratios, under a log or logit link or for a log
            response. `se` stays on the scale of the link.

        Returns
        -------
        DataFrame
        """
        table = wald_table(self._fit, self._fitted.covariance, self._map.matrix, alpha)
        for name in ("estimate", "se", "lower", "upper"):
            table[name] *= self._map.scale
        if exponentiate:
            unit = 1.0 if self._fit.problem.family.ratio else self._fitted.response.log_unit
            if unit is None:
                raise FormulaValidError(
                    "exponentiate needs a log or logit link, or a log response."
                )
            with np.errstate(over="ignore"):
                table[["estimate", "lower", "upper"]] = np.exp(
                    unit * table[["estimate", "lower", "upper"]]
                )
        return table.set_axis(pd.Index(self._map.names, name="term"))
