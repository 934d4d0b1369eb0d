"""`fit`, and the model that it fits."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Literal, Never, Unpack

from formulavalid.analyses.bound_formula import BoundFormula
from formulavalid.analyses.request import FitOptions, read_request, specify
from formulavalid.analyses.results import Results
from formulavalid.data.formula.source import Data, RowValues, Source
from formulavalid.effects.fitted_model import FittedModel, Specification
from formulavalid.errors import warn
from formulavalid.families.registry import FamilyOption
from formulavalid.fitting.identifiability import Separated
from formulavalid.numerics.progress import waiting
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.registry import fit_terms


def solve(specification: Specification) -> FittedModel:
    with single_threaded_blas(), waiting("fitting"):
        try:
            errors = fit_terms(specification.problem, specification.errors, specification.alpha)
        except Separated as error:
            where = f"the outcomes {specification.data.describe_mask(error.rows)}"
            raise Separated(error.culprit, error.rows, where) from None
    return FittedModel(specification, errors, solve, publish)


def publish(fitted: FittedModel) -> Results:
    model = Model(fitted.specification)
    model._fitted = fitted
    with single_threaded_blas():
        return Results(model, fitted)


def solve_and_warn(specification: Specification) -> Results:
    results = publish(solve(specification))
    for message in results.warnings:
        warn(message)
    return results


class Model(BoundFormula):
    """A formula bound to its data. Make one with `from_formula`.

    Attributes
    ----------
    formula : str
        The formula as it was read.
    endog_names : str
        The response.
    """

    @cached_property
    def _fitted(self) -> FittedModel:
        """The columns of an estimated break are known only from a fit."""
        return solve(self._specification)

    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, alpha: float = 0.05, **options: Unpack[FitOptions]
    ) -> Model:
        """Bind a formula to data. The arguments are those of `fit`."""
        return cls(specify(*read_request(formula, Source(data), {**options, "alpha": alpha})))

    def fit(self, reml: bool | None = None) -> Results:
        """Fit the model.

        Parameters
        ----------
        reml : bool, optional
            False for maximum likelihood in a model with `ps` or `ranef`. The default is REML.

        Returns
        -------
        Results
        """
        own = self._specification
        if reml is not None:
            own = replace(own, problem=replace(own.problem, reml=reml))
        return solve_and_warn(own)


def fit(
    formula: str,
    data: Data,
    *,
    family: FamilyOption = None,
    weights: RowValues | None = None,
    cluster: RowValues | None = None,
    exposure: RowValues | None = None,
    offset: RowValues | None = None,
    trials: RowValues | None = None,
    sampling_weights: RowValues | None = None,
    strata: RowValues | None = None,
    freq_weights: RowValues | None = None,
    subset: RowValues | None = None,
    cov_type: str = "auto",
    time: RowValues | Literal[False] | None = None,
    scale: float | None = None,
    missing: str = "drop",
    reml: bool = True,
    positive: Hashable = None,
    alpha: float = 0.05,
    **unknown: Never,
) -> Results:
    """Fit a formula.

    Parameters
    ----------
    formula : str
        patsy syntax, with the terms ``pwl``, ``step``, ``poly``, ``ps`` and ``ranef``. It is
        evaluated as Python, so it must come from someone you trust.
    data : DataFrame or dict
        pandas, polars, or a dict of arrays. It is never changed.
    family : {"gaussian", "poisson", "negativebinomial", "binomial", "gamma"} or statsmodels family
        Gaussian by default. "gamma" has the log link, and "negativebinomial" estimates `theta`.
        A left side of ``Surv(time, event)`` or ``Surv(start, stop, event)`` makes a Cox model.
    weights, cluster, exposure, offset, trials : str or array_like, optional
        A column name, or one value per row. Weights are inverse variances.
    sampling_weights, strata : str or array_like, optional
        A survey's design, whose primary sampling units are given as `cluster`.
    freq_weights : str or array_like, optional
        How many times each row occurs.
    subset : str or array_like, optional
        A pandas query or a mask. In a survey it selects a domain, and the design stays whole.
    cov_type : {"auto", "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}
        "auto" follows the model of the errors that the data call for. "nonrobust" is the
        textbook's model of independent errors with equal variance. The rest are statsmodels'.
    time : str, array_like or False, optional
        The column that orders the rows. By default a date or period index does, or else a
        variable of the formula may. False says that the rows are independent.
    scale : float, optional
        A known dispersion. By default it is estimated, and for counts is at least 1.
    missing : {"drop", "raise"}
        What to do with rows that lack a value.
    reml : bool
        False for maximum likelihood in a model with ``ps`` or ``ranef``.
    positive : label, optional
        The response's value that counts as the event.
    alpha : float
        The error rate of ``breaks="auto"``.
    **unknown
        Any other option is an error that offers the nearest name.

    Returns
    -------
    Results

    Raises
    ------
    FormulaValidError
        For any fault in the formula, the data or the options.

    Examples
    --------
    >>> import formulavalid as fv
    >>> fv.fit("population ~ poly(year, 8)", fv.datasets.census()).term().degree
    2
    """
    options = {
        "family": family,
        "weights": weights,
        "cluster": cluster,
        "exposure": exposure,
        "offset": offset,
        "trials": trials,
        "sampling_weights": sampling_weights,
        "strata": strata,
        "freq_weights": freq_weights,
        "subset": subset,
        "cov_type": cov_type,
        "time": time,
        "scale": scale,
        "missing": missing,
        "reml": reml,
        "positive": positive,
        "alpha": alpha,
    }
    return solve_and_warn(specify(*read_request(formula, Source(data), options | unknown)))
