"""A survey's design: primary sampling units (PSUs), drawn with replacement within strata."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulavalid.data.formula.columns import Column
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.rows import Rows


@dataclass(frozen=True, eq=False)
class Survey:
    """Each row's `psu` and `stratum`, or −1 where one is missing. `sizes` counts the PSUs of each
    stratum in the whole sample, and stays as it is when rows are left out."""

    psu: Array
    stratum: Array
    sizes: Array
    names: pd.Index

    @classmethod
    def read(cls, strata: Column | None, clusters: Column | None, rows: int) -> Survey:
        """Without clusters, each row is a PSU. A label may repeat across strata."""
        labels = strata.labels() if strata else pd.Categorical.from_codes(np.zeros(rows, int), [""])
        stratum = np.asarray(labels.codes, np.int64)
        within = np.asarray(clusters.labels().codes, np.int64) if clusters else np.arange(rows)
        known, psu = np.minimum(stratum, within) >= 0, np.full(rows, -1)
        pairs, psu[known] = np.unique((stratum * rows + within)[known], return_inverse=True)
        return cls(psu, stratum, np.bincount(pairs // rows), labels.categories)

    def take(self, rows: Array) -> Survey:
        return replace(self, psu=self.psu[rows], stratum=self.stratum[rows])

    @cached_property
    def units(self) -> Array:
        """Codes for the PSUs that these rows lie in."""
        return np.unique(self.psu, return_inverse=True)[1]

    @cached_property
    def _homes(self) -> Array:
        """The stratum of each of the `units`."""
        return np.asarray(self.stratum[np.unique(self.units, return_index=True)[1]])

    @property
    def strata(self) -> int:
        return len(np.unique(self._homes))

    @property
    def dof(self) -> int:
        """PSUs less strata, counting only those that hold some of the rows."""
        return len(self._homes) - self.strata

    @property
    def lonely(self) -> pd.Index:
        """The strata in use that have one PSU in the whole sample."""
        return self.names[np.unique(self._homes[self.sizes[self._homes] == 1])]

    def check(self) -> None:
        if not self.dof:
            raise FormulaValidError(
                "No stratum has two PSUs among the rows used, so the design cannot show any "
                "sampling error. Check strata and cluster, or merge strata."
            )

    def spread(self, totals: Array) -> Array:
        """From the `units`' totals of a score, rows R such that R′R is the variance of their sum:

            Σₕ nₕ/(nₕ − 1) Σⱼ (totalₕⱼ − meanₕ)²

        A PSU with none of the rows has a total of zero. One that is alone in its stratum is
        measured from zero, the score's mean, which errs on the side of caution.
        """
        homes, sizes = self._homes, np.maximum(self.sizes, 1)
        sums = Rows.indicators(homes, len(sizes)).cross(Rows.dense(totals), np.ones(len(homes)))
        means = sums * ((sizes > 1) / sizes)[:, None]
        factors = sizes / np.maximum(sizes - 1, 1)
        empty = sizes - np.bincount(homes, minlength=len(sizes))
        return np.vstack(
            [
                (totals - means[homes]) * np.sqrt(factors[homes, None]),
                (means * np.sqrt(factors * empty)[:, None])[empty > 0],
            ]
        )
