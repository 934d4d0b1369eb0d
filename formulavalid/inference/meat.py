"""The covariance of a linear model's scores, in coordinates where the textbook's is scale × I."""

from dataclasses import dataclass, field

import numpy as np

from formulavalid.dependence.clusters import ClusterFits, cluster_sums
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.frailty import Frailties
from formulavalid.dependence.request import ROW_SANDWICHES
from formulavalid.dependence.whitening import Scenario, Whitening
from formulavalid.families.rare import usual_squares
from formulavalid.fitting.solution import Solution
from formulavalid.inference.doubts import ClusterShares, Doubt, EstimatedPart, Mixture, Sensitivity
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, gram_root, times
from formulavalid.numerics.subject_blocks import Between

# Past this many rows, the doubt about a variance function is judged from evenly spaced ones.
ENOUGH_ROWS = 5_000
_STEP = 0.1
_WEIGHTIEST = 30


def row_variances(resid: Array, leverage: Array, kind: str) -> Array:
    """Each row's own estimate of its variance, as MacKinnon and White (1985) number the forms."""
    room = np.maximum(1 - leverage, 1e-8)
    return np.asarray(resid * resid / room ** {"HC2": 1, "HC3": 2}.get(kind, 0))


@dataclass(frozen=True)
class Meat:
    """`dof` is what all combinations have, before the `doubts`. `scale` is the errors' variance,
    which is known to `scale_dof` degrees of freedom."""

    matrix: Array
    dof: float
    scale: float
    scale_dof: float
    doubts: list[Doubt] = field(default_factory=list)
    is_sandwich: bool = False


class Scores:
    """The scores of `linear`, the fit with its breaks' tangents, whose subjects have `loadings`."""

    def __init__(self, errors: ErrorModel, linear: Solution, loadings: Between | None) -> None:
        self.errors, self.fit, self.linear, self.loadings = errors, errors.fit, linear, loadings
        self.size = linear.root.shape[1]
        self.dof = self.fit.df_resid if self.fit.has_theta and not errors.is_plain else self.fit.dof
        # The penalty's share of the Bayesian covariance, which stands for the smoothing bias.
        self.prior = self.fit.scale * self.fit.problem.design_effect * linear.penalty_share

    def meat(self) -> Meat:
        errors, fit = self.errors, self.fit
        if fit.is_exact or fit.is_saturated or errors.is_plain:
            return Meat(fit.scale * np.eye(self.size), self.dof, fit.scale, self.dof)
        if (units := errors.sandwich_units) is None:
            return self._modelled()
        if fit.problem.survey is not None or fit.baseline is not None:
            return self._by_scores(units)
        if errors.request.cov_type in ROW_SANDWICHES:
            return self._by_row(errors.request.cov_type)
        return self._by_cluster(units)

    def _root(self, matrix: Array) -> Array:
        return np.asarray(self.linear.root @ gram_root(matrix))

    def _columns(self, rows: Array | slice = slice(None)) -> Array:
        return times(self.linear.net_columns(rows, self.loadings), self.linear.root)

    def _weighted_gram(self, weights: Array) -> Array:
        gram = np.zeros((self.size, self.size))
        for rows in chunks(len(weights), self.size):
            columns = self._columns(rows)
            gram += columns.T @ (columns * weights[rows, None])
        return gram

    def _by_row(self, kind: str) -> Meat:
        fit, linear = self.fit, self.linear
        squares = row_variances(
            linear.weights * fit.solution.resid, linear.leverage(self.loadings), kind
        )
        if kind == "HC1":
            squares *= len(squares) / fit.df_resid
        dof = self.dof if self.errors.request.use_t else np.inf
        return Meat(self._weighted_gram(squares) + self.prior, dof, fit.scale, self.dof)

    def _by_scores(self, units: Array) -> Meat:
        """Taylor linearisation (Binder 1983), which for a Cox model is Lin and Wei's sandwich."""
        fit, dof = self.fit, self.errors.sandwich_dof
        scores = self.errors.spread(fit.score_totals(units, self._columns()))
        if self.errors.has_few_groups:
            return self._with_frailties(units, scores.T @ scores)
        return Meat(scores.T @ scores + self.prior, dof, fit.scale, dof, [], bool(np.isfinite(dof)))

    def _with_frailties(self, units: Array, sandwich: Array) -> Meat:
        """A covariate of the clusters hides part of their differences from both estimates, and
        that part is put back.

        The information is not taken as known. Clusters that happen to be alike give a larger hazard
        ratio and a smaller variance at once, so all of it has the clusters' degrees of freedom.
        """
        assert self.fit.baseline is not None
        model, dof = (
            Frailties.of(self.fit.baseline, units, self._columns()),
            self.errors.sandwich_dof,
        )
        between = model.between * dof / model.dof
        matrix = (sandwich - model.between + model.information) / 2 + between + self.prior
        doubt = EstimatedPart(self._root(matrix), self._root(between), 1 / model.dof - 1 / dof)
        return Meat(matrix, dof, self.fit.scale, dof, [doubt])

    def _marginal_resid(self) -> Array:
        solution = self.fit.solution
        return np.asarray(solution.y - solution.design.dot(solution.coef))[:, None]

    def _by_cluster(self, units: Array) -> Meat:
        fit, linear, count = self.fit, self.linear, self.errors.rows.count
        whiten = Whitening(linear, linear.weights, Scenario(1.0, linear.noise))
        basis, resid = whiten(linear.design.dot(linear.root)), whiten(self._marginal_resid())[:, 0]
        if self.errors.request.cov_type == "cluster":  # statsmodels' factor, and Stata's dof.
            shared = fit.edf - (linear.mixed.subject_edf if linear.mixed else 0)
            scores = cluster_sums(units, basis, resid)
            factor = count / (count - 1) * (len(resid) - 1) / (len(resid) - shared)
            return Meat(
                factor * scores.T @ scores + self.prior, count - 1, fit.scale, self.dof, [], True
            )
        fitted = ClusterFits(units, basis)
        scores = cluster_sums(units, basis, fitted.restored(resid))
        matrix = scores.T @ scores + fit.scale * fitted.unseen + self.prior
        largest = fitted.weightiest(_WEIGHTIEST)
        doubt = ClusterShares(
            linear.root,
            [linear.root @ own.T for own in largest],
            count - len(largest),
            self._root(fitted.squared),
        )
        # How far the clusters' mean squares differ says how well the errors' size is known.
        excess = np.bincount(units, resid**2 / np.mean(resid**2) - 1) / len(resid)
        scale_dof = np.clip(2 * (1 - 2 / count) / (excess @ excess + 1e-290), count - 1, self.dof)
        return Meat(matrix, np.inf, fit.scale, float(scale_dof), [doubt], True)

    def _scale(self, scenario: Scenario) -> float:
        """The fit's, changed as the residuals' sum of squares is by whitening them this way.

        Where the correlation is of another form than the model's, that can fall short of the
        residuals' own mean square, which the errors' cannot. An estimated θ sets the scale to 1
        only under the textbook's errors, so there the residuals' own is taken.
        """
        linear, resid, rare = self.linear, self._marginal_resid(), self.fit.rare_rates
        own, fitted = (
            usual_squares(Whitening(linear, linear.weights, each)(resid), rare)
            for each in (scenario, Scenario(1.0, linear.noise))
        )
        root_w = np.sqrt(scenario.noise.precision(linear.weights))
        least = usual_squares(root_w * self.fit.solution.resid, rare) / len(root_w)
        if self.fit.has_theta:
            return float(max(own / self.fit.df_resid, least))
        scale = max(self.fit.dispersion * own / fitted, least)
        return float(np.clip(scale, *self.fit.problem.scale_bounds))

    def _modelled(self) -> Meat:
        linear, scenarios = self.linear, self.errors.scenarios
        noise, subject = linear.noise, linear.design.subject
        scales = np.array([self._scale(each) for each in scenarios])
        if subject is None and not self.errors.estimates.correlated:
            weights = noise.precision(linear.weights) ** 2 / scenarios[0].noise.precision(
                linear.weights
            )
            forms = [
                self._weighted_gram(weights)
                if noise.is_plain
                else np.eye(self.size) - self.prior / self.fit.scale
            ]
        else:
            influence = noise.solve(self._columns(), linear.weights)
            forms = [each.noise.form(influence, linear.weights) for each in scenarios]
            if subject is not None and linear.mixed is not None:
                sums = subject.rows.against(influence)
                sums = sums.reshape(subject.levels, -1, self.size)
                for form, each in zip(forms, scenarios, strict=True):
                    own = linear.mixed.variances.subject if each.subject is None else each.subject
                    form += np.einsum("gai,ab,gbj->ij", sums, own, sums, optimize=True)
        matrices = np.array(
            [scale * form + self.prior for scale, form in zip(scales, forms, strict=True)]
        )
        doubts = self._variance_doubt()
        if len(scenarios) == 1:
            return Meat(matrices[0], self.dof, scales[0], self.dof, doubts)
        weights = np.array([each.probability for each in scenarios])
        # Harmonic means, as the square of a t distribution's scale is one.
        matrix = np.linalg.inv(np.tensordot(weights, np.linalg.inv(matrices), 1))
        doubts.append(Mixture(weights, [*map(self._root, matrices)], self._root(matrix)))
        # A new observation's interval has the mixture's doubt already, through that of the mean.
        return Meat(matrix, self.dof, 1 / float(weights @ (1 / scales)), self.dof, doubts)

    def _variance_doubt(self) -> list[Doubt]:
        if (variance := self.errors.estimates.variance) is None:
            return []
        linear, step = self.linear, -(-len(variance.values) // ENOUGH_ROWS)
        rows = variance.axes[0].order[step // 2 :: step]
        columns = self._columns(rows)
        columns *= (
            linear.noise.precision(linear.weights) * np.sqrt(variance.values / linear.weights)
        )[rows, None]
        changes = variance.columns(rows) @ variance.root
        changes = changes[:, np.abs(changes).max(axis=0) > 0.02]

        def root(factors: Array) -> Array:
            return self._root(
                step * columns.T @ (columns * factors[:, None]) + self.prior / self.fit.scale
            )

        moved = [root(np.exp(_STEP * change)) for change in changes.T]
        return [Sensitivity(root(np.ones(len(rows))), moved, _STEP)] if moved else []
