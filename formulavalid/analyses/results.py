"""A fitted model, under statsmodels' names."""

import math
import os
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from formulavalid.analyses.anova import anova
from formulavalid.analyses.backtest import backtest
from formulavalid.analyses.model_report import Tables, model_analysis
from formulavalid.data.formula.source import Data, RowValues
from formulavalid.data.formula.variables import Positions
from formulavalid.dependence.description import cov_type_words, lonely_warning
from formulavalid.design.term import Term
from formulavalid.effects.curve_findings import CurveFindings, Scale
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.effects.prediction import Prediction, predict
from formulavalid.errors import FormulaValidError, listing
from formulavalid.fitting.coefficients import null_deviance
from formulavalid.fitting.criteria import incomparable, log_likelihood, parameter_count
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.mixed.components import Components
from formulavalid.fitting.parameters import ParameterMap
from formulavalid.inference.proportional_hazards import proportional_hazards
from formulavalid.inference.resampling import Settings
from formulavalid.inference.validation import Validation, same_text
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import Seed, single_threaded_blas
from formulavalid.reporting.canvas import on_axes
from formulavalid.reporting.document import Analysis, Report
from formulavalid.terms.registry import TermFindings, findings_of, fitted_terms
from formulavalid.terms.testing import run_tests, test_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.regression.mixed_linear_model import MixedLMResultsWrapper


class BoundFormula(Protocol):
    """`Results.model`, which is the `Model` that was fitted."""

    formula: str
    endog_names: str

    def fit(self, reml: bool | None = None) -> "Results": ...


def _warnings(fit: Fit, terms: list[FittedTerm[Term]]) -> list[str]:
    found = [] if fit.converged else ["The fit did not converge. Do not rely on its numbers."]
    if fit.problem.is_mixed and np.isnan(fit.scale):
        found.append(
            f"The fit passes through the data ({fit.df_resid:.2f} residual degrees of freedom), so "
            "the errors' size is unknown, and there are no standard errors or intervals."
        )
    found += lonely_warning(fit.problem.survey)
    return found + [message for term in terms for message in term.warnings]


def _find_term(every: list[FittedTerm[Term]], key: str | None) -> FittedTerm[Term]:
    """The term that `key` names. A population term wins over a random one on the same variable."""
    if not every:
        raise FormulaValidError(
            "The formula has no pwl, step, poly, ps or ranef term outside an interaction."
        )
    matches = [own for own in every if key is not None and same_text(str(key), own.term.label)]
    matches = matches or [own for own in every if key is None or key in own.keys]
    matches = [own for own in matches if not own.term.is_random] or matches
    if len(matches) != 1:
        fault = "Say which term" if key is None else f"{key!r} names {len(matches)} terms"
        raise FormulaValidError(
            f"{fault}. The terms are {listing((own.term.label for own in every), 10)}."
        )
    return matches[0]


class Results:
    """A fitted model. The attributes that statsmodels has mean what they do there.

    Attributes
    ----------
    model : Model
    nobs : int
        The rows used, each counted as often as `freq_weights` says.
    converged : bool
    warnings : list of str
        What the fit warned of; reports show these at the top.
    """

    def __init__(self, model: BoundFormula, fitted: FittedModel) -> None:
        self.model, self._fitted, self._fit = model, fitted, fitted.fit
        self._terms = fitted_terms(fitted)
        self.nobs, self.converged = len(fitted.fit.problem.y), fitted.fit.converged
        self.warnings = _warnings(fitted.fit, self._terms)

    @cached_property
    def _map(self) -> ParameterMap:
        found = ParameterMap.of(self._fit)
        first = int(self._fit.problem.family.has_baseline)  # A Cox model has no intercept.
        return ParameterMap(found.names[first:], found.matrix[first:], found.scale[first:])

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

    @cached_property
    def ssr(self) -> float:
        """The weighted sum of squared `resid`."""
        return float(self._fit.problem.weights @ (self._fit.problem.y - self._fit.expected) ** 2)

    @cached_property
    def rsquared(self) -> float:
        """The share of the null model's deviance that is explained."""
        problem = self._fit.problem
        if problem.family.has_baseline:
            return math.nan
        if problem.family.is_linear:
            y = self._fit.solution.y
            centre = (
                0.0 if problem.ordinary.constant is None else np.average(y, weights=problem.weights)
            )
            null = float(problem.weights @ (y - centre) ** 2)
        else:
            null = null_deviance(problem)
        return 1 - self.deviance / null if null > self._fit.floor else math.nan

    @cached_property
    def llf(self) -> float:
        """The log likelihood given the fitted curves; in a Cox model, the partial one.

        Subjects' effects are integrated out, except under the Gaussian family, where they are taken
        as fitted and `mixedlm.llf` is the marginal one.
        """
        unbounded = self._fit.is_exact or self._fit.is_saturated
        if unbounded and not (
            self._fit.problem.family.is_discrete or self._fit.problem.scale_is_known
        ):
            return math.nan
        return log_likelihood(self._fit)

    def _criterion(self, charge: float) -> float:
        return (
            math.nan
            if incomparable(self._fit)
            else charge * parameter_count(self._fit) - 2 * self.llf
        )

    @property
    def aic(self) -> float:
        """−2 `llf` + 2 `edf`, with θ counted too, and variances in place of the effects that `llf`
        integrates out. NaN where it cannot compare models: in a survey, and for overdispersed
        counts."""
        return self._criterion(2)

    @property
    def bic(self) -> float:
        """As `aic`, with the log of `nobs`, or of a Cox model's events, in place of 2."""
        problem = self._fit.problem
        return self._criterion(math.log(problem.family.effective_rows(problem.y)))

    @cached_property
    def proportional_hazards(self) -> pd.DataFrame:
        """A Cox model's test, for each term, that its hazard ratio does not change with time:
        `statistic`, `df` and `pvalue`, as from R's ``cox.zph``."""
        if self._fit.baseline is None:
            raise FormulaValidError("Only a Cox model, with Surv() on the left, has hazards.")
        with single_threaded_blas():
            return proportional_hazards(self._fitted.errors)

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
        """`resid` over the root of its variance function, weighted; in a Cox model, the deviance
        residuals."""
        return self._by_row(self._fit.pearson)

    def get_prediction(self, new: Data | None = None, **options: RowValues | None) -> Prediction:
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
        return predict(self._fitted, new, options, self._terms)

    def predict(self, new: Data | None = None, **options: RowValues | None) -> pd.Series:
        """The expected response, indexed like `new`. The arguments are `get_prediction`'s."""
        prediction = self.get_prediction(new, **options)
        return pd.Series(prediction.predicted_mean, prediction.index, copy=True)

    def forecast(self, new: Data, alpha: float = 0.05, **options: RowValues | None) -> pd.DataFrame:
        """Predictions past the data, with the columns of `summary_frame`.

        A P-spline goes on by extending its knots and letting the penalty fill them. Rows with no
        exposure get rates. The other arguments are `get_prediction`'s.
        """
        found = predict(self._fitted, new, options, self._terms, forecasting=True)
        return found.summary_frame(alpha)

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
        return backtest(self._fitted, periods, time, orders, alpha)

    def term(self, key: str | None = None) -> TermFindings:
        """One term's findings.

        Parameters
        ----------
        key : str, optional
            The term as written, or its variable. Leave it out where there is one term.

        Returns
        -------
        BrokenLineFindings, PolynomialFindings, SmoothFindings, SurfaceFindings or SubjectFindings
        """
        return findings_of(_find_term(self._terms, key))

    @property
    def findings(self) -> list[TermFindings]:
        """Every term's findings, in the formula's order."""
        return list(map(findings_of, self._terms))

    @property
    def variance_components(self) -> pd.DataFrame:
        """The `variance`, `sd`, `lam` = σ²/variance and `edf` of each random part."""
        scale = self._fit.scale
        rows = {name: row for own in self._terms for name, row in own.variance_components().items()}
        rows["residual"] = scale, np.nan
        table = pd.DataFrame(
            list(rows.values()), pd.Index(rows, name="component"), ["variance", "edf"]
        )
        table.insert(1, "sd", np.sqrt(table["variance"]))
        table.insert(2, "lam", (scale / table["variance"]).iloc[:-1])
        return table

    @property
    def mixedlm(self) -> "MixedLMResultsWrapper | None":
        """statsmodels' MixedLM results; for other families, those of the last working model.
        A Cox model has none."""
        return self._fit.solution.mixedlm

    def mixed_form(self) -> tuple[Array, Array | sparse.csr_array]:
        """X and Z of y = Xβ + Zα + ε. Z is a SciPy sparse array if it would be very large."""
        if self._fit.solution.mixed is None:
            terms = listing(own.term.label for own in self._terms) or "ordinary terms"
            raise FormulaValidError(f"Only ps and ranef make a mixed model; this one has {terms}.")
        solution = self._fit.solution
        assert solution.mixed is not None
        parts = Components(self._fit.problem, solution.design, solution.mixed.variances)
        return parts.fixed_matrix(), parts.random_matrix()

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

    def anova(
        self, n_resamples: int | None = None, rng: Seed = 0, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Test each term, given all the others.

        Parameters
        ----------
        n_resamples, rng, n_jobs
            As for `validate`, but the seed is fixed by default.

        Returns
        -------
        DataFrame
            A row per term as written: `edf`, the `statistic` and `pvalue` of its having no effect
            at all, and `pvalue_nonlinear`, of a straight line being enough. An ordinary term is
            tested together with the interactions that contain it.
        """
        return anova(self._fitted, self._terms, Settings.checked(n_resamples, 0.05, rng, n_jobs))

    def glance(self) -> pd.DataFrame:
        """One row that describes the whole fit."""
        names = ["nobs", "edf", "df_resid", "scale", "deviance", "rsquared", "llf", "aic", "bic"]
        return pd.DataFrame({name: [getattr(self, name)] for name in [*names, "converged"]})

    def augment(self) -> pd.DataFrame:
        """The rows and columns used, with `fitted`, `fitted_se` and `resid`."""
        frame = self._fitted.data.to_frame().iloc[self._fitted.data.originals].copy()
        added = {"fitted": self.fittedvalues.to_numpy(), "fitted_se": self.get_prediction().se_mean}
        for name, values in (added | {"resid": self.resid.to_numpy()}).items():
            frame[f".{name}" if name in frame else name] = values
        return frame

    def plot(
        self,
        ax: "Axes | None" = None,
        scale: Scale = "response",
        reference: Positions | None = None,
    ) -> "Axes":
        """Draw the first shaped term, and return the matplotlib axes. For a curve, `scale` and
        `reference` are those of its own `plot`."""
        from formulavalid.analyses.residual_figures import draw_residuals

        shaped = [own.term.label for own in self._terms if own.term.axes]
        if not shaped:
            return on_axes(ax, partial(draw_residuals, fit=self._fit))
        found = self.term(shaped[0])
        return (
            found.plot(ax, scale, reference) if isinstance(found, CurveFindings) else found.plot(ax)
        )

    def validate(
        self,
        tests: Sequence[str] | None = None,
        n_resamples: int | None = None,
        alpha: float = 0.05,
        rng: Seed = None,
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
        return self._validate(tests, settings)

    def _validate(self, tests: Sequence[str] | None, settings: Settings) -> Validation:
        data = self._fitted.data
        return Validation(
            run_tests(self._terms, tests, settings),
            settings.seed,
            settings.alpha,
            self.model.formula,
            {own.term.label: own.keys for own in self._terms},
            data.describe_rows(),
            data.attrs,
        )

    @cached_property
    def influential(self) -> pd.Series:
        """The labels of the few rows on which a verdict hangs; most often, none.

        They also index the series, so ``data.drop(result.influential)`` leaves those rows out.
        The deciding tests are run for this, with a fixed seed.
        """
        deciding = test_names((own.term for own in self._terms), deciding=True)
        labels = [row for test in self.validate(deciding, rng=0) for row in test.influential]
        index = self._fitted.data.index
        return index[index.isin(labels) & ~index.duplicated()].to_series()

    def _analysis(self, validation: Validation | None) -> Analysis:
        alpha = validation.alpha if validation else 0.05
        components = self.variance_components if self._fit.problem.is_mixed else None
        tables = Tables(self.tidy(alpha), self.glance(), components)
        with single_threaded_blas():
            return model_analysis(self._fitted, self._terms, tables, validation, self.warnings)

    def summary(
        self,
        tests: Sequence[str] | None = None,
        n_resamples: int | None = None,
        alpha: float = 0.05,
        rng: Seed = None,
        n_jobs: int | None = None,
        *,
        title: str | None = None,
        template_dir: str | os.PathLike[str] | None = None,
    ) -> Report:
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
        validation = self.validate(tests, n_resamples, alpha, rng, n_jobs)
        return self._analysis(validation).to_report(title, template_dir)

    def __repr__(self) -> str:
        return (
            f"<Results of {self.model.formula}: {self.nobs:,} rows. See .summary() and "
            ".validate().>"
        )

    def _repr_html_(self) -> str:
        # Displaying a result must not start a long run, so it shows no tests.
        return self._analysis(None).to_report()._repr_html_()
