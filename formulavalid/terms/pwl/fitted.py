"""A fitted broken line."""

from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import FittedTerm, Headline
from formulavalid.inference.permutation import Refit
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.hinge_pool import HingePool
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

    def release(self) -> None:
        vars(self).pop("refit", None)

    def wald(self, contrasts: Array, name: str, alpha: float) -> pd.DataFrame:
        """The estimates under `name`, with `se`, `lower`, `upper` and `pvalue`."""
        table = wald_table(self.fit, self.model.guarded_covariance, contrasts, alpha)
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
