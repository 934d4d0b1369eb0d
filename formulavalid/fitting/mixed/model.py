"""The one engine for models with `ps` or `ranef`: a MixedLM that works on cross-products."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec
from statsmodels.tools.numdiff import approx_fprime, approx_hess3
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import Design, absorbed_term
from formulavalid.fitting.identifiability import Unidentified, check_rank, check_rows
from formulavalid.fitting.mixed.components import Components
from formulavalid.fitting.mixed.likelihood import CrossProducts, Evaluation, Variances
from formulavalid.fitting.mixed.variance_search import VarianceSearch
from formulavalid.fitting.problem import Problem
from formulavalid.fitting.solution import Solution
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import rounding_floor, upper_factor
from formulavalid.numerics.rows import Rows
from formulavalid.numerics.subject_blocks import compact, square_root


class PenalizedMixedLM(MixedLM):  # type: ignore[misc]
    """A MixedLM whose likelihood costs nothing per row, and whose search finds the optimum.

    `solve` is all that a fit needs. statsmodels' dense copies of the rows are made only by `fit`,
    which returns its usual results. Weights enter there by scaling each row by their root.
    """

    def __init__(self, problem: Problem, design: Design, y: Array, weights: Array) -> None:
        self.problem, self.design, self.response, self.row_weights = problem, design, y, weights
        self.reml = problem.reml
        penalties = design.penalty_matrix(problem.terms)
        self.fixed = np.flatnonzero(~penalties.any(axis=0))
        check_rows(problem.terms, design, self.fixed, 1)
        # The response is taken about a rough fixed part, or its square would swamp the residual's.
        self.shift = np.zeros(design.width)
        constant = problem.ordinary.constant
        assert constant is not None
        level = weights @ y / weights.sum()
        self.shift[: len(constant)] = level * constant
        centred = design.with_block(Block.dense((y - level)[:, None]))
        gram = centred.gram(weights)
        line = self._fixed_fit(gram)
        if gram[-1, -1] - gram[-1, self.fixed] @ line < 1e-6 * gram[-1, -1]:
            self.shift[self.fixed] += line
            centred = design.with_block(Block.dense((y - design.dot(self.shift))[:, None]))
            gram[-1] = gram[:, -1] = centred.cross(centred.blocks[-1], weights)[:, 0]
            line = self._fixed_fit(gram)
        self.is_exact = gram[-1, -1] - gram[-1, self.fixed] @ line <= rounding_floor(y, weights)
        self.products = CrossProducts(gram, penalties, len(y), problem.reml, problem.scale_bounds)
        if (subject := design.subject) is not None:
            q = subject.values.shape[1]
            within = subject.rows.cross(Rows.dense(subject.values), weights).reshape(-1, q, q)
            between = compact(centred.subject_cross(subject, weights))
            self.products = replace(
                self.products, within=within, between=between, correlated=subject.correlated
            )

    def _fixed_fit(self, gram: Array) -> Array:
        own = gram[np.ix_(self.fixed, self.fixed)]
        unit = np.sqrt(np.maximum(np.diag(own), 1e-290))
        own = own / unit / unit[:, None]
        upper = upper_factor(square_root(own).T)
        check_rank(self.problem.terms, self.design, self.fixed, upper * (np.diag(own) > 0), 1e-6)
        return np.asarray(np.linalg.solve(own, gram[-1, self.fixed] / unit) / unit)

    def solve(self, previous: Variances | None = None, search: bool = True) -> Solution:
        """The coefficients at the best variances, or at `previous` without a `search`."""
        given = [penalty.lam for term in self.problem.terms for penalty in term.penalties]
        searcher = VarianceSearch(self.products, np.array(given, float))
        if search and not self.is_exact:
            self.optimum, self.converged = searcher.run(previous)
        else:
            variances = searcher.start(0.0) if search or previous is None else previous
            self.optimum, self.converged = Evaluation(self.products, variances), True
        at = self.optimum
        if np.isinf(at.objective):
            raise Unidentified(
                "The mixed model's equations are singular to working precision. "
                "Use a smaller k or penalty order, or a larger lam."
            )
        effects = at.effects if self.design.subject else None
        arrays = self.response, self.row_weights, at.coef + self.shift, at.coef_root
        return Solution(self.design, *arrays, at, self, effects, self.converged)

    @cached_property
    def components(self) -> Components:
        if not hasattr(self, "optimum"):
            self.solve()
        return Components(self.problem, self.design, self.optimum.variances)

    def _load_rows(self) -> None:
        parts, root_w = self.components, np.sqrt(self.row_weights)
        names = [
            name + " (standardised)" * bool(scale != 1)
            for own in (term.parameters() for term in self.problem.terms)
            for name, scale in zip(
                own.names, np.broadcast_to(own.scale, len(own.names)), strict=True
            )
        ]
        exog = pd.DataFrame(parts.fixed_matrix() * root_w[:, None], columns=names)
        groups, exog_re = np.zeros(len(root_w), int), None
        term = absorbed_term(self.problem.terms)
        if parts.grouped and term and self.design.subject:
            codes = self.design.subject.codes
            groups = term.levels.to_flat_index().to_numpy()[codes]
            own = parts.own_columns(parts.subject_columns) * root_w[:, None]
            exog_re = pd.DataFrame(own, columns=["Group", *([term.x.label] if term.x else [])])
            rows = pd.Series(groups).groupby(groups).indices
            curves = (parts.own_columns(item.weights) * root_w[:, None] for item in parts.items)
            matrices = [[curve[rows[group]] for group in sorted(rows)] for curve in curves]
        else:
            matrices = [[sparse.diags_array(root_w) @ parts.matrix(item)] for item in parts.items]
        columns = [[list(map(str, range(m.shape[1]))) for m in per_group] for per_group in matrices]
        spec = VCSpec([item.name for item in parts.items], columns, matrices)
        endog = pd.Series(self.response * root_w, name="y")
        super().__init__(endog, exog, groups, exog_re, spec, use_sqrt=False)
        self.reml = self.problem.reml

    def fit(self, start_params: Any = None, reml: bool | None = None, **options: Any) -> Any:
        """statsmodels' results at the optimum that `solve` finds."""
        if reml is not None and reml != self.problem.reml:
            problem = replace(self.problem, reml=bool(reml))
            return type(self)(problem, self.design, self.response, self.row_weights).fit()
        self._load_rows()
        start = MixedLMParams.from_components(
            np.zeros(self.k_fe), self.components.free, vcomp=self.components.ratios
        )
        with warnings.catch_warnings():
            # Its warning of a boundary compares variances with 0.01, whatever their units.
            warnings.simplefilter("ignore", ConvergenceWarning)
            results = super().fit(start_params=start, reml=self.problem.reml, gtol=np.inf)
        results._results.converged = self.converged
        return results

    def _unpack(self, params: Any) -> Any:
        if isinstance(params, MixedLMParams):
            return params
        has_fe = len(params) > self.k_re2 + self.k_vc
        return MixedLMParams.from_packed(params, self.k_fe, self.k_re, self.use_sqrt, has_fe)

    def _at(self, cov_re: Array, vcomp: Array) -> Evaluation:
        return Evaluation(self.products, self.components.variances(cov_re, vcomp))

    def _information(self, at: Evaluation) -> Array:
        """X′V⁻¹X."""
        root = at.coef_root[self.fixed]
        return np.linalg.inv(root @ root.T)

    def _profiled(self, at: Evaluation, fe_params: Array | None) -> tuple[float, float]:
        q = at.q
        if fe_params is not None:
            gap = fe_params - (at.coef + self.shift)[self.fixed]
            q += float(gap @ self._information(at) @ gap)
        scale, misfit = self.products.profiled(q)
        return float(scale), float(misfit)

    def loglike(self, params: Any, profile_fe: bool = True) -> float:
        params = self._unpack(params)
        at = self._at(params.cov_re, params.vcomp)
        misfit = self._profiled(at, None if profile_fe else params.fe_params)[1]
        return -(at.log_det + misfit + self.products.dof * float(np.log(2 * np.pi))) / 2

    def get_fe_params(self, cov_re: Array, vcomp: Array, tol: float = 1e-10) -> tuple[Array, bool]:
        return (self._at(cov_re, vcomp).coef + self.shift)[self.fixed], False

    def get_scale(self, fe_params: Array, cov_re: Array, vcomp: Array) -> float:
        return self._profiled(self._at(cov_re, vcomp), fe_params)[0]

    def _steps(self, params: Any) -> tuple[Array, Array]:
        """The variance parameters, and a small step for each."""
        spread = np.sqrt(np.diag(params.cov_re))
        sizes = np.append(np.outer(spread, spread)[np.tril_indices(self.k_re)], params.vcomp)
        return params.get_packed(use_sqrt=False), 1e-3 * np.maximum(sizes, 1e-30)

    def score(self, params: Any, profile_fe: bool = True) -> Array:
        params = self._unpack(params)
        packed, steps = self._steps(params)

        def loglike(variances: Array) -> float:
            return self.loglike(np.append(params.fe_params, variances), profile_fe)

        slope = np.ravel(approx_fprime(packed, loglike, steps / 10, centered=True))
        if profile_fe:
            return slope
        at = self._at(params.cov_re, params.vcomp)
        gap = (at.coef + self.shift)[self.fixed] - params.fe_params
        return np.append(
            self._information(at) @ gap / self._profiled(at, params.fe_params)[0], slope
        )

    def hessian(self, params: Any) -> tuple[Array, bool]:
        """At the best fixed effects. A variance on its boundary is treated as known."""
        params = self._unpack(params)
        packed, steps = self._steps(params)
        at = self._at(params.cov_re, params.vcomp)
        information = self._information(at) / at.scale

        def fixed_effects(variances: Array) -> Array:
            moved = self._unpack(variances)
            return self.get_fe_params(moved.cov_re, moved.vcomp)[0]

        profile = approx_hess3(packed, self.loglike, steps)
        drift = approx_fprime(packed, fixed_effects, steps, centered=True).reshape(self.k_fe, -1)
        flat = np.diag(profile) * steps**2 > -1e-10
        profile[flat], profile[:, flat], drift[:, flat] = 0.0, 0.0, 0.0
        profile[flat, flat] = -(steps[flat] ** -2.0)
        cross = information @ drift
        return np.block([[-information, cross], [cross.T, profile - drift.T @ cross]]), False
