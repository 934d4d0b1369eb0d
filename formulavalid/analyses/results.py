"""A fitted model, under statsmodels' names."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
lazy from matplotlib.axes import Axes
lazy from statsmodels.regression.mixed_linear_model import MixedLMResultsWrapper

from formulavalid.analyses.anova import anova
from formulavalid.analyses.backtest import backtest
from formulavalid.analyses.bound_formula import BoundFormula
from formulavalid.analyses.hypotheses import Hypotheses
from formulavalid.analyses.model_report import Tables, model_analysis
from formulavalid.analyses.robust import with_cov_type
from formulavalid.analyses.stock import held_attribute, influence, stock_results
from formulavalid.data.formula.source import Data, RowValues
from formulavalid.data.formula.variables import NamedPositions, Positions
from formulavalid.dependence.description import lonely_warning
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.effects.curve_findings import CurveFindings, Scale
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.effects.prediction import Prediction, fixed_columns, predict
from formulavalid.errors import FormulaValidError, Unavailable, listing, one_of
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.mixed.components import Components
from formulavalid.inference.resampling import Settings
from formulavalid.inference.validation import Validation, same_text
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.progress import waiting
from formulavalid.numerics.scheduling import Seed, single_threaded_blas
from formulavalid.reporting.canvas import on_axes
from formulavalid.reporting.document import Analysis, Report
from formulavalid.terms.registry import SubjectFindings, TermFindings, findings_of, fitted_terms
from formulavalid.terms.testing import run_tests, test_names
lazy from formulavalid.analyses.residual_figures import draw_residuals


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


class Results(Hypotheses):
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
        super().__init__(fitted)
        self.model, self._terms = model, fitted_terms(fitted)
        self.warnings = _warnings(fitted.fit, self._terms)

    @cached_property
    def proportional_hazards(self) -> pd.DataFrame:
        """A Cox model's test, for each term, that its hazard ratio does not change with time:
        `statistic`, `df` and `pvalue`, as from R's ``cox.zph``."""
        if self._fit.baseline is None:
            raise FormulaValidError("Only a Cox model, with Surv() on the left, has hazards.")
        return self._fitted.proportional_hazards.copy()

    def get_prediction(
        self, new: Data | None = None, *, exog: Data | None = None, **options: RowValues | None
    ) -> Prediction:
        """Predictions with their intervals; see `Prediction.summary_frame`.

        Parameters
        ----------
        new : DataFrame or dict, optional
            The rows to predict; by default, those that were fitted. `exog` is statsmodels' name
            for it.
        **options
            `exposure`, `offset`, `weights` or `trials` of the new rows: a column name, an array
            or one number. By default, the column that the fit used.

        Returns
        -------
        Prediction
        """
        return predict(self._fitted, exog if new is None else new, options, self._terms)

    def predict(
        self,
        new: Data | None = None,
        *,
        exog: Data | None = None,
        which: str = "mean",
        **options: RowValues | None,
    ) -> pd.Series:
        """Predictions without intervals, indexed like `new`.

        Parameters
        ----------
        new, **options
            As for `get_prediction`. `exog` is statsmodels' name for `new`.
        which : {"mean", "linear", "var_unscaled"}
            The expected response, the linear predictor, or the family's variance function.

        Returns
        -------
        Series
        """
        which = one_of("which", which, ("mean", "linear", "var_unscaled"))
        found = self.get_prediction(new, exog=exog, **options)
        values = found.linear_predictor if which == "linear" else found.predicted_mean
        if which == "var_unscaled":
            values = self._fit.problem.family.variance(values) + 0 * values
        return pd.Series(values, found.index, copy=True)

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
    def mixedlm(self) -> MixedLMResultsWrapper | None:
        """statsmodels' MixedLM results; for other families, those of the last working model.
        A Cox model has none."""
        if (found := self._fit.solution.mixedlm) is not None:
            found.model.formula = self.model.formula
            found.model.fixed_columns = partial(fixed_columns, self._fitted)
        return found

    def _subjects(self, name: str) -> tuple[SubjectFindings, list[str]]:
        """The one random term, and MixedLM's names for its effects."""
        terms = random_terms(self._fit.problem.terms)
        if len(terms) != 1:
            raise Unavailable(
                f"{name} needs one random term, and this model has {len(terms)}. Each has its own "
                "term(name).effects and covariance."
            )
        found = self.term(terms[0].label)
        assert isinstance(found, SubjectFindings)
        return found, ["Group", *terms[0].slope_labels]

    @property
    def random_effects(self) -> dict[Hashable, pd.Series]:
        """Each subject's predicted intercept, named "Group", and slopes."""
        found, names = self._subjects("random_effects")
        return dict(found.effects.set_axis(names, axis=1).iterrows())

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance matrix of the subjects' intercepts and slopes."""
        found, names = self._subjects("cov_re")
        return pd.DataFrame(found.covariance.to_numpy(), names, names)

    def to_statsmodels(self) -> Any:
        """statsmodels' own OLS, WLS or GLM results on `model.exog`, with the textbook's errors.

        An estimated kink adds a column for its place, so that the other errors allow for it.
        """
        return stock_results(self._fitted)

    def get_influence(self) -> Any:
        """statsmodels' measures of leverage and influence, for `to_statsmodels`."""
        return influence(self._fitted)

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **options: Any
    ) -> Any:
        """The model fitted again with another covariance.

        Parameters
        ----------
        cov_type : str
            One of `fit`'s, or of statsmodels' others, such as "HAC".
        use_t : bool, optional
            False takes normal quantiles.
        **options
            As in statsmodels, such as `groups` or `maxlags`.

        Returns
        -------
        Results
            Or statsmodels' own, for a covariance or an option that `fit` lacks.
        """
        return with_cov_type(self._fitted, cov_type, use_t, options)

    @property
    def _results(self) -> SimpleNamespace:
        """statsmodels' plots look here for plain arrays."""
        arrays = {
            name: getattr(self, name).to_numpy() for name in ("params", "fittedvalues", "resid")
        }
        numbers = {
            name: getattr(self, name) for name in ("df_resid", "mse_resid") if hasattr(self, name)
        }
        return SimpleNamespace(
            model=self.model, cov_params=self.cov_params().to_numpy, **arrays, **numbers
        )

    if not TYPE_CHECKING:  # A type checker should still catch a misspelt name.

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)  # Raises the attribute's own error.
            return held_attribute(self._fitted, name, [n for n in dir(self) if n[0] != "_"])

    def mixed_form(self) -> tuple[Array, Array | sparse.csr_array]:
        """X and Z of y = Xβ + Zα + ε. Z is a SciPy sparse array if it would be very large."""
        if self._fit.solution.mixed is None:
            terms = listing(own.term.label for own in self._terms) or "ordinary terms"
            raise FormulaValidError(f"Only ps and ranef make a mixed model; this one has {terms}.")
        solution = self._fit.solution
        assert solution.mixed is not None
        parts = Components(self._fit.problem, solution.design, solution.mixed.variances)
        return parts.fixed_matrix(), parts.random_matrix()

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
        ax: Axes | None = None,
        scale: Scale = "response",
        reference: Positions | None = None,
    ) -> Axes:
        """Draw the first shaped term, and return the matplotlib axes. For a curve, `scale` and
        `reference` are those of its own `plot`."""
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

    def _analysis(
        self, validation: Validation | None, terms: Sequence[FittedTerm[Term]]
    ) -> Analysis:
        alpha = validation.alpha if validation else 0.05
        components = self.variance_components if self._fit.problem.is_mixed else None
        tables = Tables(self.tidy(alpha), self._map.matrix, self.glance(), components)
        with single_threaded_blas(), waiting("reporting"):
            return model_analysis(self._fitted, terms, tables, validation, self.warnings)

    def summary(
        self,
        tests: Sequence[str] | None = None,
        n_resamples: int | None = None,
        alpha: float = 0.05,
        rng: Seed = None,
        n_jobs: int | None = None,
        *,
        reference: NamedPositions | None = None,
        title: str | None = None,
        template_dir: str | os.PathLike[str] | None = None,
    ) -> Report:
        """Validate the model and write its report.

        Parameters
        ----------
        tests, n_resamples, alpha, rng, n_jobs
            As for `validate`.
        reference : number, date or dict, optional
            The value of x against which a curve's ratios are given; by default, its median. With
            several curves, name each: ``{"bmi": 25}``. That is a BMI of 25 for `log(bmi)` too.
        title : str, optional
            By default, the formula.
        template_dir : path, optional
            A folder of templates that override the built-in ones.

        Returns
        -------
        Report
        """
        terms = self._referred(reference)
        validation = self.validate(tests, n_resamples, alpha, rng, n_jobs)
        return self._analysis(validation, terms).to_report(title, template_dir)

    def _referred(self, reference: NamedPositions | None) -> list[FittedTerm[Term]]:
        """The terms, with the curves that are given a reference set to it."""
        if reference is None:
            return list(self._terms)
        named: Mapping[Any, Any] = (
            reference if isinstance(reference, Mapping) else {None: reference}
        )
        terms = {own.term.label: own for own in self._terms}
        for name, at in named.items():
            if not isinstance(own := self.term(name)._fitted, FittedCurve):
                raise FormulaValidError(f"{own.term.label} is not a curve, so it has no reference.")
            is_variable = name in (own.x.name, own.x.label)
            terms[own.term.label] = own.against(own.reference_at({name: at} if is_variable else at))
        return list(terms.values())

    def __repr__(self) -> str:
        return (
            f"<Results of {self.model.formula}: {self.nobs:,} rows. See .summary() and "
            ".validate().>"
        )

    def _repr_html_(self) -> str:
        # Displaying a result must not start a long run, so it shows no tests.
        return self._analysis(None, self._terms).to_report()._repr_html_()
