"""The engine of every model with `ps` or `ranef`: a MixedLM that works on cross-products."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base._penalties import Penalty as StockPenalty
from statsmodels.regression.mixed_linear_model import (
    MixedLM,
    MixedLMParams,
    MixedLMResults,
    MixedLMResultsWrapper,
)
from statsmodels.tools.numdiff import approx_fprime, approx_hess3
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from formulavalid.design.matrix import Design
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.fitting.mixed.components import Components
from formulavalid.fitting.mixed.likelihood import Evaluation, Variances
from formulavalid.fitting.mixed.stock_rows import StockRows, stock_rows
from formulavalid.fitting.mixed.sums import Sums
from formulavalid.fitting.mixed.variance_search import VarianceSearch
from formulavalid.fitting.problem import Problem
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas

type Packed = MixedLMParams | Array


class _Deferred:
    """Runs `_initialise` when an attribute is first missed.

    statsmodels' own set-up makes dense copies of the rows, which a fit does not need.
    """

    _initialise: Callable[[], None]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not vars(self).pop("_pending", False):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._initialise()
        return getattr(self, name)


class PenalizedResults(_Deferred, MixedLMResults):  # type: ignore[misc]
    """statsmodels' results, which `complete` works out when they are first looked at."""

    def __init__(self, model: MixedLM, complete: Callable[[], MixedLMResults]) -> None:
        self.model, self._complete, self._pending = model, complete, True

    def _initialise(self) -> None:
        self.__dict__.update(vars(self._complete()))

    def profile_re(self, *args: Any, **options: Any) -> Array:
        """statsmodels builds the model again from its arrays, so a stock one stands in."""
        assert self.params is not None
        stock = copy.copy(self)
        stock.model = MixedLM(*self.model.rows, use_sqrt=False)
        profile = np.asarray(MixedLMResults.profile_re(stock, *args, **options))
        profile[:, 1] += np.log(self.model.row_weights).sum() / 2
        return profile

    def predict(self, exog: Any = None, transform: bool = True, *args: Any, **options: Any) -> Any:
        """The fixed effects' part, at the rows of a table or of a matrix of their columns."""
        if transform and isinstance(exog, pd.DataFrame | Mapping) and self.model.fixed_columns:
            return self.model.fixed_columns(exog) @ np.asarray(self.fe_params)
        return MixedLMResults.predict(self, exog, False, *args, **options)


class PenalizedMixedLM(_Deferred, MixedLM):  # type: ignore[misc]
    """A MixedLM whose likelihood costs nothing per row, and whose own optimiser is global.

    `fixed_columns` reads a new table, once the model is handed to a user.
    """

    fixed_columns: Callable[[Any], pd.DataFrame] | None = None

    def __init__(self, problem: Problem, design: Design, y: Array, weights: Array) -> None:
        self.problem, self.design, self.response, self.row_weights = problem, design, y, weights
        self.sums = Sums.of(problem, design, y, weights)
        self.optimum: Evaluation
        self.reml, self.converged, self._pending = problem.reml, False, True
        self.cov_pen = self.fe_pen = self._freepat = None

    def _initialise(self) -> None:
        self._pending = False
        settings = {name: vars(self)[name] for name in ("reml", "cov_pen", "fe_pen", "_freepat")}
        super().__init__(*self.rows, use_sqrt=False)
        self.__dict__.update(settings)

    @cached_property
    def components(self) -> Components:
        """The variances as statsmodels' parameters, which take their axes from the optimum."""
        if "optimum" not in vars(self):
            self._optimise(None, search=True)
        return Components(self.problem, self.design, self.optimum.variances)

    @property
    def rows(self) -> StockRows:
        return stock_rows(self.problem, self.components, self.response, self.row_weights)

    def _optimise(self, start: Variances | None, search: bool) -> None:
        searcher = VarianceSearch(self.sums.products, self.problem.terms)
        if search and not self.sums.is_exact:
            self.optimum, self.converged = searcher.run(start)
        else:
            variances = searcher.start(0.0) if search or start is None else start
            self.optimum, self.converged = Evaluation(self.sums.products, variances), True
        if np.isinf(self.optimum.objective):
            raise Unidentified(
                "The mixed model's equations are singular to working precision. "
                "Use a smaller k or penalty order, or a larger lam."
            )

    def fit(
        self,
        start_params: Packed | Variances | None = None,
        reml: bool | None = None,
        niter_sa: int = 0,
        do_cg: bool = True,
        fe_pen: StockPenalty | None = None,
        cov_pen: StockPenalty | None = None,
        free: MixedLMParams | None = None,
        full_output: bool = False,
        method: str | list[str] | None = None,
        **options: Any,
    ) -> MixedLMResultsWrapper:
        """As MixedLM's, but `reml` defaults to the formula's, and `method` to `VarianceSearch`.

        Naming a `method`, or giving penalties or `free`, runs statsmodels' optimiser on the same
        likelihood. Without `do_cg`, the variances stay at `start_params`.
        """
        stock = any(own is not None for own in (method, fe_pen, cov_pen, free))
        reml = self.problem.reml if reml is None else bool(reml)
        if isinstance(start_params, Variances) or start_params is None:
            start = start_params
        else:
            params = self._unpack(start_params)
            start = self.components.variances(params.cov_re, params.vcomp)
        model = self
        if reml != self.problem.reml or "optimum" in vars(self):  # Earlier results must stay true.
            problem = replace(self.problem, reml=reml)
            model = type(self)(problem, self.design, self.response, self.row_weights)
            model.fixed_columns = self.fixed_columns
        if stock:
            model.__dict__["components"] = self.components
            model._initialise()
            model.use_sqrt = True  # As in stock MixedLM, this keeps the variances positive.
            arguments = (start_params, reml, niter_sa, do_cg, fe_pen, cov_pen, free, full_output)
            found = MixedLM.fit(model, *arguments, method, **options)._results
            return MixedLMResultsWrapper(PenalizedResults(model, partial(copy.copy, found)))
        model._optimise(start, search=do_cg)
        return MixedLMResultsWrapper(PenalizedResults(model, model._results_at_optimum))

    def _results_at_optimum(self) -> MixedLMResults:
        start = MixedLMParams.from_components(
            np.zeros(self.k_fe), self.components.free, vcomp=self.components.ratios
        )
        with warnings.catch_warnings(), single_threaded_blas():
            # Its warning of a boundary compares variances with 0.01, whatever their units.
            warnings.simplefilter("ignore", ConvergenceWarning)
            results = super().fit(start_params=start, reml=self.reml, gtol=np.inf)._results
        results.converged = self.converged
        return results

    def _unpack(self, params: Packed) -> MixedLMParams:
        if isinstance(params, MixedLMParams):
            return params
        has_fe = len(params) > self.k_re2 + self.k_vc
        return MixedLMParams.from_packed(params, self.k_fe, self.k_re, self.use_sqrt, has_fe)

    def _at(self, cov_re: Array, vcomp: Array) -> Evaluation:
        return Evaluation(self.sums.products, self.components.variances(cov_re, vcomp))

    def _information(self, at: Evaluation) -> Array:
        """X′V⁻¹X."""
        root = at.coef_root[self.sums.fixed]
        return np.linalg.inv(root @ root.T)

    def _profiled(self, at: Evaluation, fe_params: Array | None) -> tuple[float, float]:
        q = at.q
        if fe_params is not None:
            gap = fe_params - self._fixed_effects(at)
            q += float(gap @ self._information(at) @ gap)
        scale, misfit = self.sums.products.profiled(q)
        return float(scale), float(misfit)

    def loglike(self, params: Packed, profile_fe: bool = True) -> float:
        params = self._unpack(params)
        at = self._at(params.cov_re, params.vcomp)
        misfit = self._profiled(at, None if profile_fe else params.fe_params)[1]
        penalty = 0.0
        if self.cov_pen is not None and self.k_re:
            penalty += self.cov_pen.func(params.cov_re, np.linalg.pinv(params.cov_re))
        if self.fe_pen is not None:
            penalty += self.fe_pen.func(self._fixed_effects(at) if profile_fe else params.fe_params)
        # Scaling the rows by their weights has a Jacobian.
        constant = float(
            self.sums.products.dof * np.log(2 * np.pi) - np.log(self.row_weights).sum()
        )
        return -(at.log_det + misfit + constant) / 2 - penalty

    def _fixed_effects(self, at: Evaluation) -> Array:
        return np.asarray((at.coef + self.sums.shift)[self.sums.fixed])

    def get_fe_params(self, cov_re: Array, vcomp: Array, tol: float = 1e-10) -> tuple[Array, bool]:
        return self._fixed_effects(self._at(cov_re, vcomp)), False

    def get_scale(self, fe_params: Array, cov_re: Array, vcomp: Array) -> float:
        return self._profiled(self._at(cov_re, vcomp), fe_params)[0]

    def _steps(self, params: MixedLMParams, use_sqrt: bool) -> tuple[Array, Array]:
        """The variance parameters, or their roots, and a small step for each."""
        spread, (rows, columns) = np.sqrt(np.diag(params.cov_re)), np.tril_indices(self.k_re)
        sizes = np.append(spread[rows] * spread[columns], params.vcomp)
        if use_sqrt:
            sizes = np.append(spread[rows], np.sqrt(params.vcomp))
        return params.get_packed(use_sqrt=use_sqrt), 1e-3 * np.maximum(sizes, 1e-30)

    def score(self, params: Packed, profile_fe: bool = True) -> Array:
        given = None if isinstance(params, MixedLMParams) else params[-self.k_re2 - self.k_vc :]
        params = self._unpack(params)
        packed, steps = self._steps(params, self.use_sqrt)
        packed = packed if given is None else given  # A root's sign is the optimiser's own.

        def loglike(variances: Array) -> float:
            return self.loglike(np.append(params.fe_params, variances), profile_fe)

        slope = np.ravel(approx_fprime(packed, loglike, steps / 10, centered=True))
        if self._freepat is not None:
            slope *= self._freepat.get_packed(use_sqrt=False)
        if profile_fe:
            return slope
        at = self._at(params.cov_re, params.vcomp)
        gap = self._fixed_effects(at) - params.fe_params
        return np.append(
            self._information(at) @ gap / self._profiled(at, params.fe_params)[0], slope
        )

    def hessian(self, params: Packed) -> tuple[Array, bool]:
        """At the best fixed effects. A variance on its boundary is treated as known."""
        params = self._unpack(params)
        packed, steps = self._steps(params, use_sqrt=False)
        at = self._at(params.cov_re, params.vcomp)
        information = self._information(at) / at.scale

        def unpack(variances: Array) -> MixedLMParams:
            return MixedLMParams.from_packed(variances, self.k_fe, self.k_re, False, False)

        def fixed_effects(variances: Array) -> Array:
            moved = unpack(variances)
            return self.get_fe_params(moved.cov_re, moved.vcomp)[0]

        profile = approx_hess3(packed, lambda variances: self.loglike(unpack(variances)), steps)
        drift = approx_fprime(packed, fixed_effects, steps, centered=True).reshape(self.k_fe, -1)
        flat = np.diag(profile) * steps**2 > -1e-10
        profile[flat], profile[:, flat], drift[:, flat] = 0.0, 0.0, 0.0
        profile[flat, flat] = -(steps[flat] ** -2.0)
        cross = information @ drift
        return np.block([[-information, cross], [cross.T, profile - drift.T @ cross]]), False
