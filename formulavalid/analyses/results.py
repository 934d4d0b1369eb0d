"""A fitted model, under statsmodels' names."""

import math
import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.analyses.backtest import backtest
from formulavalid.effects.findings import Findings
from formulavalid.effects.prediction import Prediction
from formulavalid.errors import FormulaValidError, listing, probability
from formulavalid.fitting.coefficients import null_deviance
from formulavalid.fitting.parameters import ParameterMap
from formulavalid.fitting.problem import Fit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Validation
from formulavalid.inference.running import run_tests
from formulavalid.inference.wald import t_ratio, uncertainty
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.lookup import find_term, findings_of
from formulavalid.terms.ps.basis_size import shortfalls
from formulavalid.terms.ps.smooth import Spline
from formulavalid.terms.ranef.findings import variance_components

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from formulavalid.analyses.model import Model
    from formulavalid.reporting.document import Report


def _warnings(fit: Fit) -> list[str]:
    found = [] if fit.converged else ["The fit did not converge. Do not rely on its numbers."]
    if fit.problem.is_mixed and np.isnan(fit.scale):
        found.append(
            f"The fit passes through the data ({fit.df_resid:.2f} residual degrees of freedom), so "
            "the errors' size is unknown, and there are no standard errors or intervals."
        )
    for term in fit.problem.each(Spline):
        for direction in shortfalls(fit, term):
            margin, x = term.margins[direction], term.variables[direction].label
            if not margin.adjustable:
                found.append(
                    f"k = {margin.k} may be too small in {term.label}: the residuals still follow "
                    f"{x}. Try a larger k, or leave it out."
                )
    return found


class Results:
    """A fitted model. The attributes that statsmodels has mean what they do there.

    Attributes
    ----------
    model : Model
    nobs : int
        The rows used.
    converged : bool
    warnings : list of str
        What the fit warned of; reports show these at the top.
    """

    def __init__(self, model: "Model", fit: Fit, selections: dict[str, pd.DataFrame]) -> None:
        self.model, self.fit, self.selections = model, fit, selections
        self.nobs, self.converged = len(fit.problem.y), fit.converged
        self.warnings = _warnings(fit)

    @cached_property
    def _map(self) -> ParameterMap:
        return ParameterMap.of(self.fit)

    def _by_parameter(self, values: Array) -> pd.Series:
        return pd.Series(values, self._map.names)

    def _by_row(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.data.index, copy=True)

    @property
    def params(self) -> pd.Series:
        """The fixed effects: a slope per segment of `pwl`, the monic polynomials' coefficients
        for `poly`, and the unpenalised part of `ps`."""
        return self._by_parameter(self._map.matrix @ self.fit.solution.coef * self._map.scale)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, of the kind that `cov_type` names."""
        return self._by_parameter(uncertainty(self.fit).errors(self._map.matrix) * self._map.scale)

    @property
    def cov_type(self) -> str:
        """How the standard errors were computed, in words."""
        return uncertainty(self.fit).description

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        matrix = self._map.matrix * self._map.scale[:, None]
        root = matrix @ uncertainty(self.fit).root[: matrix.shape[1]]
        return pd.DataFrame(root @ root.T, self._map.names, self._map.names)

    def _resolved(self) -> tuple[Array, Array]:
        matrix = self._map.matrix
        return self.fit.beyond_rounding(matrix), uncertainty(self.fit).errors(matrix)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self._by_parameter(t_ratio(*self._resolved()))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each parameter being zero."""
        return self._by_parameter(uncertainty(self.fit).pvalues(*self._resolved()))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, in columns 0 and 1."""
        half = uncertainty(self.fit).critical(probability("alpha", alpha)) * self.bse
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

    @property
    def edf(self) -> float:
        """The whole model's effective degrees of freedom, one for each estimated break included."""
        return self.fit.edf

    @property
    def df_model(self) -> float:
        """`edf`, less the constant."""
        return self.edf - (self.fit.problem.ordinary.constant is not None)

    @property
    def df_resid(self) -> float:
        """`nobs` − `edf`."""
        return self.fit.df_resid

    @property
    def scale(self) -> float:
        """The error variance, or the dispersion."""
        return self.fit.scale

    @property
    def deviance(self) -> float:
        """The deviance, which for the Gaussian family is `ssr`."""
        return self.fit.deviance

    @cached_property
    def ssr(self) -> float:
        """The weighted sum of squared `resid`."""
        return float(self.fit.problem.weights @ (self.fit.problem.y - self.fit.mean) ** 2)

    @cached_property
    def rsquared(self) -> float:
        """The share of the null model's deviance that is explained."""
        problem = self.fit.problem
        if problem.family.is_linear:
            y = self.fit.solution.y
            centre = (
                0.0 if problem.ordinary.constant is None else np.average(y, weights=problem.weights)
            )
            null = float(problem.weights @ (y - centre) ** 2)
        else:
            null = null_deviance(problem)
        return 1 - self.deviance / null if null > self.fit.floor else math.nan

    @cached_property
    def llf(self) -> float:
        """The log likelihood given the fitted curves and effects. `mixedlm.llf` is the REML one."""
        unbounded = self.fit.is_exact or self.fit.is_saturated
        if unbounded and not (
            self.fit.problem.family.is_discrete or self.fit.problem.scale_is_known
        ):
            return math.nan
        return self.fit.problem.loglike(self.fit.mean, self.scale)

    @property
    def aic(self) -> float:
        """−2 `llf` + 2 `edf`."""
        return -2 * self.llf + 2 * self.edf

    @property
    def bic(self) -> float:
        """−2 `llf` + log(`nobs`) `edf`."""
        return -2 * self.llf + math.log(self.nobs) * self.edf

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted mean of each row used, random effects included."""
        return self._by_row(self.fit.mean)

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._by_row(self.fit.problem.y - self.fit.mean)

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the root of its variance function, weighted."""
        return self._by_row(self.fit.pearson)

    def get_prediction(self, new: Any = None, **options: Any) -> Prediction:
        """Predictions with their intervals; see `Prediction.summary_frame`.

        Parameters
        ----------
        new : DataFrame or dict, optional
            The rows to predict; by default, those that were fitted.
        **options
            `exposure`, `offset`, `weights` or `trials` of the new rows: a column name, an array
            or one number. By default, the column that the fit used.

        Returns
        -------
        Prediction
        """
        prediction = Prediction(self.model, self.fit, new, options)
        prediction.warn()
        return prediction

    def predict(self, new: Any = None, **options: Any) -> pd.Series:
        """The expected response, indexed like `new`. The arguments are `get_prediction`'s."""
        prediction = self.get_prediction(new, **options)
        return pd.Series(prediction.predicted_mean, prediction.index, copy=True)

    def forecast(self, new: Any, alpha: float = 0.05, **options: Any) -> pd.DataFrame:
        """Predictions past the data, with the columns of `summary_frame`.

        A P-spline goes on by extending its knots and letting the penalty fill them. Rows with no
        exposure get rates. The other arguments are `get_prediction`'s.
        """
        prediction = Prediction(self.model, self.fit, new, options)
        prediction.warn(forecasting=True)
        return prediction.summary_frame(alpha)

    def backtest(
        self,
        periods: int | None = None,
        time: str | None = None,
        orders: Sequence[int] = (1, 2, 3),
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Hold out the last periods, and forecast them with each penalty order.

        Parameters
        ----------
        periods : int, optional
            How many distinct values of `time` to hold out; a fifth of them by default.
        time : str, optional
            A variable of a `ps` term; by default the last one.
        orders : sequence of int
            The penalty orders along `time` to compare.
        alpha : float
            0.05 checks 95% intervals.

        Returns
        -------
        DataFrame
            Per order: `rmse`, `mae` and `bias` of the forecasts (per unit of exposure), the mean
            `deviance`, and the `coverage` of the intervals for new observations.
        """
        return backtest(self, periods, time, orders, alpha)

    def term(self, key: str | None = None) -> Any:
        """One term's findings.

        Parameters
        ----------
        key : str, optional
            The term as written, or its variable. Leave it out where there is one term.

        Returns
        -------
        BrokenLineFindings, PolynomialFindings, SmoothFindings, SurfaceFindings or SubjectFindings
        """
        return find_term(self.findings, key)

    @property
    def findings(self) -> list[Findings]:
        """Every term's findings, in the formula's order."""
        return [findings_of(self, term) for term in self.fit.problem.terms[1:]]

    @property
    def variance_components(self) -> pd.DataFrame:
        """The `variance`, `sd`, `lam` = σ²/variance and `edf` of each random part."""
        return variance_components(self)

    def _engine(self) -> Any:
        if self.fit.solution.engine is None:
            terms = listing(term.label for term in self.fit.problem.terms[1:]) or "ordinary terms"
            raise FormulaValidError(f"Only ps and ranef make a mixed model; this one has {terms}.")
        return self.fit.solution.engine

    @cached_property
    def mixedlm(self) -> Any:
        """statsmodels' MixedLM results; for other families, those of the last working model."""
        engine = self.fit.solution.engine
        with single_threaded_blas():
            return None if engine is None else engine.fit()

    def mixed_form(self) -> tuple[Array, Any]:
        """X and Z of y = Xβ + Zα + ε. Z is a SciPy sparse array if it would be very large."""
        parts = self._engine().components
        return parts.fixed_matrix(), parts.random_matrix()

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row per parameter: `estimate`, `se`, `statistic`, `pvalue`, `lower`, `upper`."""
        ends = self.conf_int(alpha)
        columns = {"estimate": self.params, "se": self.bse, "statistic": self.tvalues}
        columns |= {"pvalue": self.pvalues, "lower": ends[0], "upper": ends[1]}
        return pd.DataFrame(columns).rename_axis("term")

    def glance(self) -> pd.DataFrame:
        """One row that describes the whole fit."""
        names = ["nobs", "edf", "df_resid", "scale", "deviance", "rsquared", "llf", "aic", "bic"]
        return pd.DataFrame({name: [getattr(self, name)] for name in [*names, "converged"]})

    def augment(self) -> pd.DataFrame:
        """The rows and columns used, with `fitted`, `fitted_se` and `resid`."""
        frame = self.model.data.to_frame()
        added = {"fitted": self.fit.mean, "fitted_se": self.get_prediction().se_mean}
        for name, values in (added | {"resid": self.resid.to_numpy()}).items():
            frame["." * (name in frame) + name] = values
        return frame

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the first shaped term over the data, and return the matplotlib axes."""
        from formulavalid.analyses.residual_figures import draw_residuals
        from formulavalid.reporting.canvas import on_axes

        shaped = [found for found in self.findings if found.term.axes]
        return shaped[0].plot(ax) if shaped else on_axes(ax, lambda own: draw_residuals(own, self))

    def validate(
        self,
        tests: Sequence[str] | None = None,
        n_resamples: int | None = None,
        alpha: float = 0.05,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Validation:
        """Test whether the data support each term's shape.

        Parameters
        ----------
        tests : list of str, optional
            The tests to run; by default, all that apply.
        n_resamples : int, optional
            9,999 by default, and fewer on large data, but never below 199.
        alpha : float
            The level at which the verdict is drawn.
        rng : int or numpy.random.Generator, optional
            The seed. One that is not given is drawn, and recorded in the result.
        n_jobs : int, optional
            The number of threads; all cores by default. It never changes the result.

        Returns
        -------
        Validation
        """
        settings = Settings.checked(n_resamples, alpha, rng, n_jobs)
        return self.validation(tests, settings)

    def validation(self, tests: Sequence[str] | None, settings: Settings) -> Validation:
        """`validate`, with settings that are already checked."""
        variables = {found.term.label: found.keys for found in self.findings}
        results = run_tests(self.fit, tests, settings)
        return Validation(
            results,
            settings.seed,
            settings.alpha,
            self.model.formula,
            variables,
            self.model.data.describe_rows(),
            self.model.data.attrs,
        )

    def summary(
        self,
        tests: Sequence[str] | None = None,
        n_resamples: int | None = None,
        alpha: float = 0.05,
        rng: Any = None,
        n_jobs: int | None = None,
        *,
        title: str | None = None,
        template_dir: str | os.PathLike[str] | None = None,
    ) -> "Report":
        """Validate the model and write its report.

        Parameters
        ----------
        tests, n_resamples, alpha, rng, n_jobs
            As for `validate`.
        title : str, optional
            By default, the formula.
        template_dir : path, optional
            A folder of templates that override the built-in ones.

        Returns
        -------
        Report
        """
        from formulavalid.analyses.model_report import model_analysis

        validation = self.validate(tests, n_resamples, alpha, rng, n_jobs)
        with single_threaded_blas():
            return model_analysis(self, validation).to_report(title, template_dir)

    def __repr__(self) -> str:
        return (
            f"<Results of {self.model.formula}: {self.nobs:,} rows. See .summary() and "
            ".validate().>"
        )

    def _repr_html_(self) -> str:
        # Displaying a result must not start a long run, so it shows no tests.
        from formulavalid.analyses.model_report import model_analysis

        return model_analysis(self, None).to_report()._repr_html_()
