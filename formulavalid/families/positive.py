"""Positive amounts: the gamma, inverse Gaussian and Tweedie families."""

from formulavalid.data.formula.dataset import Dataset
from formulavalid.families.base import Family
from formulavalid.families.outcome import Outcome


class Positive(Family):
    def read(self, data: Dataset, positive: object) -> Outcome:
        outcome = super().read(data, positive)
        remedy = f"The {self.name} family needs positive values."
        data.refuse(outcome.y <= 0, data.response_label, "zero or negative", remedy)
        return outcome


class Tweedie(Family):
    @property
    def parameters(self) -> str:
        return f"The variance is proportional to μ to the fixed power {self.stock.var_power:g}."

    def read(self, data: Dataset, positive: object) -> Outcome:
        outcome = super().read(data, positive)
        remedy = "The tweedie family needs zero or more."
        data.refuse(outcome.y < 0, data.response_label, "negative", remedy)
        return outcome
