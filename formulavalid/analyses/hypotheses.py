"""statsmodels' tests of linear hypotheses, under the fit's own model of the errors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy
from scipy import special
lazy from statsmodels.base.model import LikelihoodModelResults
lazy from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from formulavalid.analyses.bound_formula import BoundFormula, term_columns
from formulavalid.analyses.restrictions import restrictions
from formulavalid.analyses.statistics import Statistics
from formulavalid.analyses.stock import check_linear_tests
from formulavalid.dependence.description import assumption
from formulavalid.errors import FormulaValidError, Unavailable, listing
from formulavalid.fitting.criteria import incomparable
from formulavalid.inference.result import Inapplicable
from formulavalid.inference.wald import t_ratio, wald_test
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise


class Comparison(NamedTuple):
    """A test of a restricted model."""

    statistic: float
    pvalue: float
    df_diff: float


class Hypotheses(Statistics):
    """The part of `Results` that tests its parameters."""

    model: BoundFormula

    def _constraints(self, r_matrix: Any) -> tuple[Array, Array]:
        """The contrasts of the coefficients, and their null values."""
        try:
            found = patsy.DesignInfo(self._map.names).linear_constraint(r_matrix)
        except (patsy.PatsyError, ValueError) as error:
            raise FormulaValidError(
                f"The hypothesis cannot be read: {getattr(error, 'message', error)}. The "
                f"parameters are {listing(self._map.names, 12)}."
            ) from None
        return self._map.contrasts(found.coefs), found.constants[:, 0]

    def _check_breaks(self, contrasts: Array, values: Array) -> None:
        """Refuse a null under which an estimated break vanishes (Davies 1987)."""
        fit = self._fit
        for term in (own for own in fit.problem.terms if own.searched):
            effects = term.searched_effects @ np.eye(contrasts.shape[1])[fit.span(term)]
            mixtures = np.linalg.lstsq(contrasts.T, effects.T)[0].T
            implied = np.abs(mixtures @ contrasts - effects).max(axis=1) < 1e-8
            if np.any(implied & (np.abs(mixtures @ values) <= 1e-8 * np.abs(values).max())):
                raise FormulaValidError(
                    f"Under this hypothesis a break of {term.label} vanishes. It was searched "
                    "for, so a t, F or χ² test would reject too often. Use validate()."
                )

    def _given(self, cov_p: Array | None) -> Any:
        """statsmodels' results with another covariance; None where it is our own."""
        if cov_p is None or np.array_equal(cov_p, self.cov_params()):
            return None
        given = LikelihoodModelResults(self.model, self.params.to_numpy(), np.asarray(cov_p))
        given.df_resid, given.use_t = self.df_resid, bool(np.isfinite(self._fit.dof))
        return given

    def t_test(
        self, r_matrix: Any, cov_p: Array | None = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test each of some combinations of `params`.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As in statsmodels: text such as ``"x = z"``, a matrix, or a matrix with null values.
        cov_p : array_like, optional
            A covariance to use in place of `cov_params`.
        use_t : bool, optional
            False takes normal quantiles. By default each row has its own degrees of freedom.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        contrasts, values = self._constraints(r_matrix)
        for row in range(len(values)):
            self._check_breaks(contrasts[[row]], values[[row]])
        if given := self._given(cov_p):
            return given.t_test(r_matrix, use_t=use_t)
        covariance, effect = self._fitted.covariance, contrasts @ self._fit.solution.coef
        sd, dof = covariance.errors(contrasts), covariance.dof(contrasts)
        ratio = t_ratio(self._fit.beyond_rounding(contrasts) - values, sd)
        if use_t is False or (np.all(np.isinf(dof)) and not use_t):
            return ContrastResults(effect=effect, statistic=ratio, sd=sd, distribution="norm")
        return ContrastResults(effect=effect, t=ratio, sd=sd, df_denom=self._denominator(dof))

    def _denominator(self, dof: Array | float) -> Array | float:
        """Where t or F is asked for and the scale is known, statsmodels takes `df_resid`."""
        return np.where(np.asarray(dof) < 1e9, dof, self.df_resid)[()]

    def _joint(self, contrasts: Array, values: Array, use_f: bool | None) -> ContrastResults:
        kept = orthonormalise(contrasts.T)[1]
        if orthonormalise(np.column_stack([contrasts, values]).T)[1].sum() > kept.sum():
            raise FormulaValidError("The parts of the hypothesis contradict each other.")
        contrasts, values, count = contrasts[kept], values[kept], int(kept.sum())
        self._check_breaks(contrasts, values)
        try:
            found = wald_test(self._fit, self._fitted.covariance, contrasts, "", values)
        except Inapplicable as reason:
            raise Unavailable(str(reason)) from None
        dof = float(found.details.get("df_denom", self.df_resid))
        if dof < 1e9 if use_f is None else use_f:
            return ContrastResults(F=found.statistic, df_denom=self._denominator(dof), df_num=count)
        chi2 = count * found.statistic
        return ContrastResults(
            chi2=chi2, df_denom=count, statistic=chi2, distribution="chi2", distargs=(count,)
        )

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Array | None = None,
        *,
        use_f: bool | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test some combinations of `params` at once.

        Parameters
        ----------
        r_matrix, cov_p
            As for `t_test`.
        use_f : bool, optional
            F or χ². By default F, unless the degrees of freedom have no limit.
        scalar : bool
            The statistic is a single number in either case.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        contrasts, values = self._constraints(r_matrix)
        if given := self._given(cov_p):
            self._check_breaks(contrasts, values)
            return given.wald_test(r_matrix, use_f=use_f, scalar=True)
        return self._joint(contrasts, values, use_f)

    def f_test(self, r_matrix: Any, cov_p: Array | None = None) -> ContrastResults:
        """`wald_test` as an F."""
        return self.wald_test(r_matrix, cov_p, use_f=True)

    def _check_fixed(self, habit: str) -> None:
        terms = [term for term in self._fit.problem.terms if not term.is_random]
        check_linear_tests(terms, habit, "anova()")

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """A `wald_test` of each term's columns.

        Parameters
        ----------
        skip_single : bool
            Leaves out the terms with one column.
        extra_constraints : list of (name, r_matrix), optional
            Further tests.
        combine_terms : list of str, optional
            For each, a joint test of all the terms whose names hold it.
        scalar : bool
            As for `wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
        """
        self._check_fixed("wald_test_terms")
        rows, terms = np.eye(len(self._map.names)), term_columns(self._fit)
        wanted = [(name, rows[own]) for name, own in terms.items() if len(own) > skip_single]
        for part in combine_terms or ():
            wanted.append((part, rows[[i for name in terms if part in name for i in terms[name]]]))
        wanted += extra_constraints or ()
        use_f = bool(np.all(self._fitted.covariance.dof(self._map.matrix) < 1e9))
        tests = [self.wald_test(own, use_f=use_f) for _, own in wanted]
        columns = {
            "statistic": [own.statistic for own in tests],
            "pvalue": [float(own.pvalue) for own in tests],
            "df_constraint": [int(own.df_num if use_f else own.df_denom) for own in tests],
        } | ({"df_denom": [own.df_denom for own in tests]} if use_f else {})
        table = pd.DataFrame(columns, [name for name, _ in wanted])
        return WaldTestResults(None, "F" if use_f else "chi2", None, table=table)

    def _overall(self) -> tuple[float, float]:
        try:
            self._check_fixed("An overall F-test")
        except FormulaValidError as error:
            raise Unavailable(str(error)) from None
        rows, constant = np.eye(len(self._map.names)), self._fit.problem.ordinary.constant
        if constant is not None and not self._fit.problem.family.has_baseline:
            rows = np.linalg.svd(np.pad(constant, (0, len(rows) - len(constant)))[None])[2][1:]
        if not len(rows) or self._fit.is_saturated:
            return np.nan, np.nan
        found = self.f_test(rows)
        return float(found.fvalue), float(found.pvalue)

    @property
    def fvalue(self) -> float:
        """The F of all the parameters but the constant being zero."""
        return self._overall()[0]

    @property
    def f_pvalue(self) -> float:
        """Its p-value."""
        return self._overall()[1]

    def _restrictions(self, restricted: Statistics, habit: str) -> Array:
        if not isinstance(restricted, Statistics):
            raise FormulaValidError(f"{habit} needs the results of another formulavalid.fit.")
        return restrictions(self._fit, restricted._fit, habit)

    def compare_f_test(self, restricted: Statistics) -> Comparison:
        """Test a smaller model by an F, under this one's model of the errors.

        Parameters
        ----------
        restricted : Results
            Fitted to the same rows, with the same estimated breaks, curves and random terms.

        Returns
        -------
        statistic, pvalue, df_diff : float
        """
        contrasts = self._restrictions(restricted, "compare_f_test")
        found = self._joint(contrasts, np.zeros(len(contrasts)), use_f=True)
        return Comparison(float(found.fvalue), float(found.pvalue), float(len(contrasts)))

    def compare_lr_test(self, restricted: Statistics) -> Comparison:
        """Test a smaller model by the likelihood ratio. REML fits are made again by maximum
        likelihood. The argument and the result are as for `compare_f_test`."""
        count, errors = len(self._restrictions(restricted, "compare_lr_test")), self._fitted.errors
        is_robust = errors.sandwich_units is not None and not errors.rows.inner_terms
        if reason := incomparable(self._fit):
            raise FormulaValidError(f"{reason} A likelihood ratio fails too. Use compare_f_test.")
        if is_robust or self._fit.problem.clusters is not None or not errors.estimates.is_plain:
            raise FormulaValidError(
                f"The errors are {assumption(errors)}, which a likelihood ratio ignores. Use "
                "compare_f_test, or fit with cov_type='nonrobust'."
            )
        if any(term.penalties and not term.is_random for term in self._fit.problem.terms):
            raise FormulaValidError(
                "The two fits smooth their curves differently, so their likelihood ratio is no "
                "χ². Use compare_f_test."
            )
        ratio = 2 * (self._maximum[0] - restricted._maximum[0])
        return Comparison(ratio, float(special.chdtrc(count, max(ratio, 0.0))), float(count))
