"""Positive amounts: the gamma, inverse Gaussian and Tweedie families."""

from formulavalid.data.formula.dataset import Dataset
from formulavalid.families.base import Family
from formulavalid.families.outcome import Outcome, refuse_rows


class Positive(Family):
    def read(self, data: Dataset, positive: object) -> Outcome:
        outcome = super().read(data, positive)
        remedy = f"The {self.name} family needs positive values."
        refuse_rows(data, outcome.y <= 0, data.response_label, "zero or negative", remedy)
        return outcome


class Tweedie(Family):
    def read(self, data: Dataset, positive: object) -> Outcome:
        outcome = super().read(data, positive)
        remedy = "The tweedie family needs zero or more."
        refuse_rows(data, outcome.y < 0, data.response_label, "negative", remedy)
        return outcome
