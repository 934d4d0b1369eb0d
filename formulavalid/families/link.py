"""The link between a family's mean and the linear predictor."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from statsmodels.genmod.families.links import Link as StockLink

from formulavalid.numerics.arrays import Array

type _Stock = StockLink


def stock_name(value: object, *methods: str) -> str:
    """The name of the statsmodels class that `value` belongs to, if it keeps that class's
    `methods`; otherwise that of its own class."""
    own = type(value)
    stock = next(kind for kind in own.__mro__ if kind.__module__.startswith("statsmodels."))
    kept = all(getattr(own, name) is getattr(stock, name) for name in methods)
    return (stock if kept and stock.__name__ not in ("Family", "Link") else own).__name__.lower()


@dataclass(frozen=True)
class Link:
    """`stock` is statsmodels' link, or None for the identity, which then needs no statsmodels."""

    name: str = "identity"
    stock: _Stock | None = None

    @classmethod
    def of(cls, stock: StockLink) -> Link:
        name = stock_name(stock, "inverse")
        if name == "power":
            name = "identity" if stock.power == 1 else f"power {stock.power:g}"
        return cls(name, stock)

    @property
    def is_log(self) -> bool:
        return self.name == "log"

    @property
    def scale_words(self) -> str:
        """To follow a number that is on this link's scale."""
        return "" if self.is_identity else f" on the {self.name} scale"

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    @property
    def needs_positive(self) -> bool:
        """Whether it is a power other than 1, for which only a positive predictor is valid."""
        return bool(getattr(self.stock, "power", 1) != 1)

    @property
    def has_units(self) -> bool:
        """Under a log or a logit, a step is a relative change; under a power, it has y's units."""
        return self.needs_positive or self.is_identity

    def predictor(self, mean: Array) -> Array:
        if self.stock is None:
            return mean
        with np.errstate(all="ignore"):
            # statsmodels' log link clips at 2e-16, whatever the units.
            return np.asarray(np.log(mean) if self.is_log else self.stock(mean))

    def mean(self, predictor: Array) -> Array:
        if self.stock is None:
            return predictor
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return np.asarray(self.stock.inverse(predictor))

    def slope(self, predictor: Array) -> Array | float:
        """d mean / d predictor."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return 1.0 if self.stock is None else np.asarray(self.stock.inverse_deriv(predictor))

    def limits(self, predictor: Array, half: Array) -> Array:
        """(2, rows): the means at `predictor` ± `half`, lower first."""
        ends = predictor + np.array([[-1.0], [1.0]]) * half
        if self.needs_positive:
            ends = np.where(predictor > 0, np.maximum(ends, 0.0), ends)
        lower, upper = self.mean(ends)
        return np.where(lower > upper, [upper, lower], [lower, upper])

    @property
    def is_decreasing(self) -> bool:
        return bool(np.all(self.slope(np.ones(1)) < 0))

    def bands(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A curve's `estimate`, `se` and limits, taken from the predictor's scale to the mean's."""
        if self.is_identity:
            return frame
        found, estimate = dict[str, Array](), frame["estimate"].to_numpy()
        for name in frame.filter(like="lower"):
            names = [name, name.replace("lower", "upper")]
            ends = frame[names].to_numpy().T
            ends = self.mean(np.maximum(ends, 0.0) if self.needs_positive else ends)
            found |= dict(zip(names, ends[:: -1 if self.is_decreasing else 1], strict=True))
        se = frame["se"] * np.abs(self.slope(estimate))
        return frame.assign(estimate=self.mean(estimate), se=se, **found)

    def applied_to(self, name: str) -> str:
        """What to call a quantity on the predictor's scale."""
        return name if self.is_identity else f"{self.name}({name})"
