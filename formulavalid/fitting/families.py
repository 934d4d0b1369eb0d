"""Response distributions, on statsmodels' family objects."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulavalid.arrays import Array
from formulavalid.errors import one_of

_COUNTS = ("poisson", "binomial", "negativebinomial")


@dataclass(frozen=True)
class Family:
    """`model` is the statsmodels family, or None for plain least squares."""

    name: str = "gaussian"
    model: Any = None

    @classmethod
    def named(cls, family: Any) -> "Family":
        if family is None or (isinstance(family, str) and family.lower() == "gaussian"):
            return cls()
        from statsmodels.genmod import families

        if isinstance(family, type) and issubclass(family, families.Family):
            family = family()
        if not isinstance(family, families.Family):
            makers = {
                "gaussian": families.Gaussian,
                "poisson": families.Poisson,
                "binomial": families.Binomial,
                # The canonical inverse link can give negative means.
                "gamma": lambda: families.Gamma(families.links.Log()),
            }
            name = family.lower() if isinstance(family, str) else family
            family = makers[one_of("family", name, makers)]()
        named = cls(type(family).__name__.lower(), copy.deepcopy(family))
        if named.name == "binomial":
            named.model.n = 1  # A family that statsmodels has used remembers its trials.
        return cls() if (named.name, named.link_name) == ("gaussian", "identity") else named

    @property
    def is_linear(self) -> bool:
        return self.model is None

    @property
    def is_count(self) -> bool:
        return self.name in _COUNTS

    @property
    def link_name(self) -> str:
        return "identity" if self.is_linear else type(self.model.link).__name__.lower()

    def mean(self, predictor: Array) -> Array:
        if self.is_linear:
            return predictor
        with np.errstate(over="ignore", divide="ignore"):
            return np.asarray(self.model.link.inverse(predictor))

    def slope(self, predictor: Array) -> Array | float:
        """d mean / d predictor."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return 1.0 if self.is_linear else np.asarray(self.model.link.inverse_deriv(predictor))

    def variance(self, mean: Array) -> Array | float:
        return 1.0 if self.is_linear else np.asarray(self.model.variance(mean))

    def start(self, y: Array, weights: Array) -> Array:
        """A predictor near the data from which to iterate."""
        if self.name == "binomial":
            return np.asarray(self.model.link((weights * y + 0.5) / (weights + 1)))
        nudge = 0.1 * min(float(y.mean()), 1.0) if self.is_count else 0.0
        mean = y + nudge if np.all(y + nudge > 0) else self.model.starting_mu(y)
        with np.errstate(all="ignore"):
            return np.asarray(self.model.link(mean))

    def working(self, y: Array, weights: Array, predictor: Array) -> tuple[Array, Array]:
        """The response and weights of the linear model that approximates this one."""
        mean = self.mean(predictor)
        mean = np.maximum(mean, 1e-15) if self.is_count else mean  # Where statsmodels' links clip.
        with np.errstate(all="ignore"):
            stretch = self.model.link.deriv(mean)
            return predictor + (y - mean) * stretch, weights / (stretch**2 * self.variance(mean))

    def deviance(self, y: Array, mean: Array, weights: Array) -> float:
        if self.is_linear:
            return float(weights @ (y - mean) ** 2)
        with np.errstate(all="ignore"):
            valid = np.all(np.isfinite(mean)) and (self.name == "gaussian" or mean.min() >= 0)
            return float(self.model.deviance(y, mean, weights)) if valid else np.inf

    def loglike(
        self, y: Array, mean: Array, weights: Array, trials: Array | float, scale: float
    ) -> float:
        if self.name == "binomial":
            model = copy.copy(self.model)
            model.n = trials
            return float(model.loglike(y, mean, weights / trials))
        if self.is_count:
            return float(self.model.loglike(y, mean, weights))
        if self.name != "gaussian":
            return float(self.model.loglike(y, mean, weights, scale=max(scale, 1e-30)))
        variance = max(self.deviance(y, mean, weights) / len(y), np.finfo(float).tiny)
        return float(np.log(weights).sum() - len(y) * (np.log(2 * np.pi * variance) + 1)) / 2
