"""Counts with the variance μ + μ²/θ."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special
lazy from statsmodels.genmod import families

from formulavalid.data.formula.dataset import Dataset
from formulavalid.errors import FormulaValidError
from formulavalid.families.base import Family
from formulavalid.families.counts import Counts
from formulavalid.families.outcome import Outcome
from formulavalid.numerics.arrays import Array
from formulavalid.reporting import formats


class NegativeBinomial(Counts):
    """With statsmodels' `alpha`, which is 1/θ, as it was given."""

    @property
    def title(self) -> str:
        return "negative binomial"

    @property
    def theta(self) -> float:
        return 1 / float(self.stock.alpha)

    @property
    def parameters(self) -> str:
        return f"The variance is μ + μ²/θ, with θ fixed at {self.theta:g} (α = {1 / self.theta:g})."


class EstimatedNegativeBinomial(NegativeBinomial):
    """θ takes the place of a dispersion. Where it is infinite, `stock` is the Poisson family."""

    estimates_theta = True

    @property
    def theta(self) -> float:
        return super().theta if hasattr(self.stock, "alpha") else np.inf

    @property
    def parameters(self) -> str:
        if np.isinf(self.theta):
            return "The counts show no overdispersion: θ is infinite, and the fit is Poisson's."
        return f"The variance is μ + μ²/θ, with θ estimated as {formats.number(self.theta, 3)}."

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        """The search for θ asks for it often, so gamma functions are taken once for each count."""
        if np.isinf(theta := self.theta):
            return super().loglike(y, mean, weights, trials, scale)
        codes, counts = pd.factorize(y)
        ways = (
            special.gammaln(counts + theta) - special.gammaln(theta) - special.gammaln(counts + 1)
        )
        ratio = np.maximum(mean / theta, 1e-290)
        return float(weights @ (ways[codes] + y * np.log(ratio) - (y + theta) * np.log1p(ratio)))

    def with_theta(self, theta: float) -> Family:
        link = self.stock.link
        stock = (
            families.NegativeBinomial(link, 1 / theta) if theta < np.inf else families.Poisson(link)
        )
        return replace(self, stock=stock)

    def read(self, data: Dataset, positive: object) -> Outcome:
        outcome = super().read(data, positive)
        if self.is_binary(outcome.y):
            raise FormulaValidError(
                f"{data.response_label!r} is 0 or 1 in every row, which cannot show "
                "overdispersion. Use family='binomial', or 'poisson' for rates."
            )
        return outcome

    def scale_bounds(self, outcome: Outcome) -> tuple[float, float]:
        return 1.0, 1.0
