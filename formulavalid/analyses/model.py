"""From a formula and data to a fitted model."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulavalid import limits
from formulavalid.analyses.results import Results
from formulavalid.data.formula.covariates import Covariates
from formulavalid.data.formula.dataset import COLUMN_OPTIONS, Dataset
from formulavalid.data.formula.source import Source
from formulavalid.design.matrix import absorbed_term
from formulavalid.design.ordinary import Ordinary
from formulavalid.design.term import Context, Readable, Term
from formulavalid.errors import FormulaValidError, one_of, probability, suggestion, warn
from formulavalid.families.base import Family
from formulavalid.families.registry import family_of
from formulavalid.families.response import informative_rows, read_response
from formulavalid.fitting.identifiability import Separated
from formulavalid.fitting.problem import Problem
from formulavalid.inference.null_model import is_nested
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.ps.basis_size import enlarge_bases
from formulavalid.terms.ps.smooth import Spline
from formulavalid.terms.pwl.break_count import choose_breaks
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.ranef.term import RandomEffect
from formulavalid.terms.registry import FUNCTIONS, absorb_largest, build_term, is_special

_FEWEST_CLUSTERS = 6


@dataclass(frozen=True)
class Options:
    """The options that are not columns."""

    family: Family
    scale: float | None = None
    missing: str = "drop"
    reml: bool = True
    positive: Any = None
    alpha: float = 0.05


def read_request(formula: str, source: Source, options: dict[str, Any]) -> tuple[Dataset, Options]:
    """Check the options, and find every column that they and the formula name."""
    known = [*COLUMN_OPTIONS, *Options.__dataclass_fields__]
    for name in options:
        if name not in known:
            raise FormulaValidError(f"There is no option {name!r}. {suggestion(name, known)}")
    if isinstance(formula, str) and formula.replace(" ", "").endswith("~."):
        raise FormulaValidError("'~ .' is for indicators(). Here, name the terms.")
    given = {name: value for name, value in options.items() if name not in COLUMN_OPTIONS}
    settings = Options(family_of(given.pop("family", None)), **given)
    one_of("missing", settings.missing, ("drop", "raise"))
    probability("alpha", settings.alpha)
    if settings.scale is not None and not (
        isinstance(settings.scale, Real) and 0 < settings.scale < np.inf
    ):
        raise FormulaValidError(f"scale must be a positive number or None, not {settings.scale!r}.")
    columns = {name: options.get(name) for name in COLUMN_OPTIONS}
    return Dataset.read(formula, source, columns, FUNCTIONS), settings


def _build_terms(data: Dataset, weights: Array) -> tuple[list[Term], Context]:
    interacting = {code for term in data.syntax.terms if len(term) > 1 for code in term}
    # Tests of a main effect alone would speak only of the reference level, so a term that also
    # stands in an interaction is fitted as plain columns.
    special = [
        t for t in data.syntax.terms if len(t) == 1 and is_special(t[0]) and t[0] not in interacting
    ]
    ordinary = [term for term in data.syntax.terms if term not in special]
    for code in interacting:
        if code.startswith("ps("):
            raise FormulaValidError(
                f"{data.scope.label(code)} cannot be part of an interaction. Write ps(x, by=g) for "
                "a curve per group, or ps(x, z) for a surface."
            )
    if not ordinary:
        raise FormulaValidError("The formula needs its intercept: remove the '- 1' or '0 +'.")
    covariates = Covariates(ordinary, data.scope)
    context, first = Context(data.scope, weights, covariates), Ordinary.learn(covariates)
    context.keep(covariates, covariates.matrix)
    if special and first.constant is None:
        raise FormulaValidError(
            "pwl, poly, ps and ranef need the intercept: remove the '- 1' or '0 +'."
        )
    return absorb_largest([first, *(build_term(code, context) for (code,) in special)]), context


def _check_size(terms: list[Term], ordinary: int) -> None:
    sizes = {term.label: term.size for term in terms if isinstance(term, Spline)}
    sizes |= {t.label: t.count for t in terms if isinstance(t, RandomEffect) and not t.absorbed}
    total, subjects = ordinary + sum(sizes.values()), absorbed_term(terms)
    cells = (
        total * subjects.count * (subjects.margin.k if subjects.margin else 2) if subjects else 0
    )
    if sizes and (total > limits.COEFFICIENTS or cells > limits.DENSE_CELLS):
        raise FormulaValidError(
            f"The model has {total:,} shared coefficients, most in "
            f"{max(sizes, key=lambda k: sizes[k])}. "
            f"The limits are {limits.COEFFICIENTS:,}, and {limits.DENSE_CELLS:,} for their product "
            "with the subjects' own."
        )


def _clusters(data: Dataset, terms: list[Term], context: Context) -> Array | None:
    if "cluster" not in data.options:
        return None
    name, subjects = data.options["cluster"], absorbed_term(terms)
    codes = np.asarray(data.columns[name].labels().codes, np.int64)
    if codes.max() + 1 < _FEWEST_CLUSTERS:
        raise FormulaValidError(
            f"cluster needs at least {_FEWEST_CLUSTERS} clusters for a valid test or standard "
            f"error, but {name!r} has {codes.max() + 1}. For so few, write C({name}) as a term."
        )
    if subjects and not is_nested(subjects.codes(context.points), codes):
        raise FormulaValidError(
            f"Each subject of {subjects.label} must lie in one cluster of {name!r}."
        )
    return codes


class Model:
    """A formula bound to its data. Make one with `from_formula`.

    Attributes
    ----------
    formula : str
        The formula as it was read.
    endog_names : str
        The response.
    """

    def __init__(self, data: Dataset, options: Options) -> None:
        data = informative_rows(data, options.family, options.missing)
        self.data, self.options, self.formula = data, options, data.text
        self.response = response = read_response(data, options.family, options.positive)
        self.endog_names = response.label
        with single_threaded_blas():
            terms, context = _build_terms(data, response.weights)
        _check_size(terms, len(context.covariates.names))
        self.variables: dict[str, Readable] = context.variables
        self.problem = Problem(
            response.y,
            response.weights,
            tuple(terms),
            context.points,
            options.family,
            response.offset,
            response.scale_bounds if options.scale is None else (float(options.scale),) * 2,
            _clusters(data, terms, context),
            bool(options.reml),
            response.trials,
        )

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> "Model":
        """Bind a formula to data. The arguments are those of `fit`."""
        return cls(*read_request(formula, Source(data), options))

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
        results = self.solve(self.problem if reml is None else replace(self.problem, reml=reml))
        for message in results.warnings:
            warn(message)
        return results

    def solve(self, problem: Problem) -> Results:
        """Fit a variant of this model's problem, leaving any warnings on the results."""
        selections: dict[str, pd.DataFrame] = {}
        with single_threaded_blas():
            try:
                fitted = enlarge_bases(fit_with_breaks(problem))
            except Separated as error:
                where = f"the outcomes {self.data.describe_mask(error.rows)}"
                raise Separated(error.culprit, error.rows, where) from None
            for line in problem.each(BrokenLine):
                if line.most is not None:
                    fitted, selections[line.label] = choose_breaks(fitted, line, self.options.alpha)
            return Results(self, fitted, selections)

    def on_rows(self, rows: Array) -> "Model":
        """The same model on some of its rows."""
        return Model(self.data.take(rows), self.options)


def fit(formula: str, data: Any, **options: Any) -> Results:
    """Fit a formula.

    Parameters
    ----------
    formula : str
        patsy syntax, with the terms ``pwl``, ``poly``, ``ps`` and ``ranef``. It is evaluated as
        Python, so it must come from someone you trust.
    data : DataFrame or dict
        pandas, polars, or a dict of arrays. It is never changed.
    **options
        weights, cluster, exposure, offset, trials : str or array_like
            A column name, or one value per row. Weights are inverse variances.
        family : {"gaussian", "poisson", "binomial", "gamma"} or statsmodels family
            "gamma" has the log link.
        scale : float
            A known dispersion. By default it is estimated, and for counts is at least 1.
        missing : {"drop", "raise"}
            What to do with rows that lack a value.
        reml : bool
            False for maximum likelihood in a model with ``ps`` or ``ranef``.
        positive : label
            The response's value that counts as the event.
        alpha : float
            The error rate of ``breaks="auto"``, 0.05 by default.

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
    return Model.from_formula(formula, data, **options).fit()
