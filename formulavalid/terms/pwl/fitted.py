"""A fitted broken line."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm, Headline
from formulavalid.fitting.fit import Fit
from formulavalid.inference.conclusions import MARKED
from formulavalid.inference.permutation import Refit
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinge_pool import HingePool
from formulavalid.terms.pwl.placement import fit_with_breaks
from formulavalid.terms.pwl.profile import (
    BreakProfile,
    break_profiles,
    profile_pool,
    slope_contrasts,
)
from formulavalid.terms.pwl.refit import break_refit
from formulavalid.terms.pwl.term import BrokenLine


class FittedLine(FittedTerm[BrokenLine]):
    def __init__(self, model: FittedModel, term: BrokenLine) -> None:
        super().__init__(model, term)
        self._profiles: dict[float, list[BreakProfile]] = {}

    @property
    def slope_contrasts(self) -> Array:
        return slope_contrasts(self.fit, self.term)

    @cached_property
    def _pool(self) -> HingePool:
        return profile_pool(self.fit)

    def profiles(self, alpha: float = 0.05) -> list[BreakProfile]:
        """One for each estimated break."""
        if self.term.estimated and alpha not in self._profiles:
            self._profiles[alpha] = break_profiles(
                self.fit, self.model.covariance, self._pool, self.term, alpha
            )
        return self._profiles.get(alpha, [])

    @cached_property
    def refit(self) -> Refit:
        """Shared by the three permutation tests."""
        return break_refit(self.errors, [] if self.term.known else [self.term])

    def refitted(self, fit: Fit) -> "FittedLine":
        """This line in another fit, under the same model of the errors."""
        return FittedLine(
            replace(self.model, errors=self.errors.of(fit)), fit.problem.named(self.term)
        )

    def differs_from(self, other: Self, alpha: float) -> bool:
        ours, theirs = self.profiles(alpha), other.profiles(alpha)
        if len(ours) != len(theirs):
            return True
        errors = [own.model.covariance.errors(own.slope_contrasts) for own in (self, other)]
        return bool(np.any(errors[1] > MARKED * errors[0])) or any(
            not (a.lower <= b.estimate <= a.upper or b.lower <= a.estimate <= b.upper)
            or a.identified < b.identified
            for a, b in zip(ours, theirs, strict=True)
        )

    def release(self) -> None:
        vars(self).pop("refit", None)

    def wald(self, contrasts: Array, name: str, alpha: float) -> pd.DataFrame:
        """The estimates under `name`, with `se`, `lower`, `upper` and `pvalue`."""
        table = wald_table(self.fit, self.model.covariance, contrasts, alpha)
        return table[["estimate", "se", "lower", "upper", "pvalue"]].rename(
            columns={"estimate": name}
        )

    def headline(self, alpha: float = 0.05) -> Headline:
        line, profiles = self.term, self.profiles(alpha)
        found: dict[str, object] = {} if line.most is None else {"breaks": line.count}
        for j, profile in enumerate(profiles, 1):
            suffix = f"_{j}" if len(profiles) > 1 or line.most is not None else ""
            ends = line.x.to_user(np.array([profile.estimate, profile.lower, profile.upper]))
            found |= dict(
                zip((f"break{suffix}", f"lower{suffix}", f"upper{suffix}"), ends, strict=True)
            )
        slopes = enumerate(self.estimate(self.slope_contrasts), 1)
        return {"Estimates": found, "Slopes": {f"slope_{j}": slope for j, slope in slopes}}


def freed(fitted: FittedLine) -> FittedLine:
    """The model without `flat`."""
    line = fitted.term
    if not (line.flat and line.count):
        return fitted
    free = replace(line if line.known else line.with_count(line.count), flat=None)
    return fitted.refitted(fit_with_breaks(fitted.fit.problem.replacing(free)))
