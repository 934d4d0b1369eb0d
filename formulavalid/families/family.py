"""Response distributions, on statsmodels' family objects."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulavalid.errors import one_of
from formulavalid.numerics.arrays import Array

_COUNTS = ("poisson", "binomial", "negativebinomial")


def _kind(value: object, *methods: str) -> str:
    """The name of the statsmodels class that `value` belongs to, if it keeps that class's
    `methods`; otherwise that of its own class."""
    own = type(value)
    stock = next(kind for kind in own.__mro__ if kind.__module__.startswith("statsmodels."))
    kept = all(getattr(own, name) is getattr(stock, name) for name in methods)
    return (stock if kept and stock.__name__ not in ("Family", "Link") else own).__name__.lower()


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
        named = cls(_kind(family), copy.deepcopy(family))
        if named.name == "binomial":
            named.model.n = 1  # A family that statsmodels has used remembers its trials.
        plain = family.variance is families.varfuncs.constant and named.link_name == "identity"
        return cls() if named.name == "gaussian" and plain else named

    @property
    def is_linear(self) -> bool:
        return self.model is None

    @property
    def is_count(self) -> bool:
        return self.name in _COUNTS

    @property
    def link_name(self) -> str:
        if self.is_linear:
            return "identity"
        name = _kind(self.model.link, "inverse")
        if name != "power":
            return name
        return "identity" if self.model.link.power == 1 else f"power {self.model.link.power:g}"

    @property
    def is_power_link(self) -> bool:
        """Whether the link is a power other than 1, so that only a positive predictor is valid."""
        return not self.is_linear and getattr(self.model.link, "power", 1) != 1

    @property
    def link_has_units(self) -> bool:
        """Under a log or a logit, a step is a relative change; under a power, it has y's units."""
        return self.is_power_link or self.link_name == "identity"

    def mean_limits(self, predictor: Array, half: Array) -> Array:
        """(2, rows): the means at `predictor` ± `half`, lower first."""
        ends = predictor + np.array([[-1.0], [1.0]]) * half
        if self.is_power_link:
            ends = np.where(predictor > 0, np.maximum(ends, 0.0), ends)
        lower, upper = self.mean(ends)
        return np.where(lower > upper, [upper, lower], [lower, upper])

    def mean(self, predictor: Array) -> Array:
        if self.is_linear:
            return predictor
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return np.asarray(self.model.link.inverse(predictor))

    def slope(self, predictor: Array) -> Array | float:
        """d mean / d predictor."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return 1.0 if self.is_linear else np.asarray(self.model.link.inverse_deriv(predictor))

    def variance(self, mean: Array) -> Array | float:
        return 1.0 if self.is_linear else np.asarray(self.model.variance(mean))

    def link(self, mean: Array) -> Array:
        with np.errstate(all="ignore"):
            # statsmodels' log link clips at 2e-16, whatever the units.
            return np.asarray(np.log(mean) if self.link_name == "log" else self.model.link(mean))

    def start(self, y: Array, weights: Array) -> Array:
        """A predictor near the data from which to iterate."""
        if self.name == "binomial":
            return self.link((weights * y + 0.5) / (weights + 1))
        nudge = 0.1 * min(float(y.mean()), 1.0) if self.is_count else 0.0
        if np.all(y + nudge > 0):
            return self.link(y + nudge)
        return self.link(np.maximum(self.model.starting_mu(y), np.abs(y).mean() / 10))

    def working(self, y: Array, weights: Array, predictor: Array) -> tuple[Array, Array]:
        """The response and weights of the linear model that approximates this one."""
        mean = self.mean(predictor)
        with np.errstate(all="ignore"):
            if self.is_count:
                mean = np.maximum(mean, 1e-15)  # Where statsmodels' links clip.
                stretch = self.model.link.deriv(mean)
            else:
                stretch = 1 / self.slope(predictor)
            return predictor + (y - mean) * stretch, weights / (stretch**2 * self.variance(mean))

    def deviance(self, y: Array, mean: Array, weights: Array) -> float:
        """Infinite where a mean is not one that the family can have."""
        if self.is_linear:
            return float(weights @ (y - mean) ** 2)
        low = -np.inf if self.name == "gaussian" else 0.0
        high = 1.0 if self.name == "binomial" else np.inf
        with np.errstate(all="ignore"):
            valid = np.all(np.isfinite(mean)) and low <= mean.min() and mean.max() <= high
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
