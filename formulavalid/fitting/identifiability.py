"""Errors for models that the data cannot determine."""

from collections.abc import Sequence

import numpy as np

from formulavalid.design.matrix import Design
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError, listing
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import independent


class Unidentified(FormulaValidError):
    """The data cannot determine the coefficients. A search may pass over such a candidate."""


class Separated(Unidentified):
    """A `culprit` fits the outcomes of some `rows` (a mask) only with an infinite coefficient.

    `deviance` is what the fit was running towards.
    """

    def __init__(
        self, culprit: str, rows: Array, where: str = "some outcomes", deviance: float = np.inf
    ) -> None:
        super().__init__(
            f"Perfect separation: {culprit} predicts {where} without error (all events, or none), "
            "so a coefficient is infinite. Remove the term, merge levels, or leave those rows out."
        )
        self.culprit, self.rows, self.deviance = culprit, rows, deviance

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Unidentified, (str(self),)


def _owners(terms: Sequence[Term], design: Design) -> list[str]:
    pairs = zip(terms, design.blocks, strict=True)
    return [term.owner(column) for term, block in pairs for column in range(block.width)]


def check_rows(terms: Sequence[Term], design: Design, columns: Array, spare: int) -> None:
    """Refuse a model with fewer rows than unpenalised `columns` plus `spare`."""
    if design.nobs < len(columns) + spare:
        owners = dict.fromkeys(np.array(_owners(terms, design))[columns])
        raise Unidentified(
            f"There are too few rows: {listing(owners, 8)} need at least "
            f"{len(columns) + spare:,}, and {design.nobs:,} can be used."
        )


def check_rank(
    terms: Sequence[Term], design: Design, columns: Array, upper: Array, tolerance: float
) -> None:
    """Name the first of `columns`, whose QR triangle is `upper`, that repeats earlier ones."""
    kept = independent(upper, tolerance)
    if kept.all():
        return
    first = int(np.argmin(kept))
    owners = np.array(_owners(terms, design))[columns]
    lengths = np.linalg.norm(upper[:, : first + 1], axis=0)
    parts = np.linalg.lstsq(upper[:, :first] / lengths[:-1], upper[:, first])[0]
    others = set(owners[:first][np.abs(parts) > 1e-5 * lengths[-1]]) - {owners[first]}
    if others <= {"Intercept"}:
        raise Unidentified(
            f"{owners[first]} cannot be estimated: it does not vary enough in the rows used (too "
            "few distinct values, or a level with no rows). Remove or simplify the term."
        )
    raise Unidentified(
        f"{owners[first]} is collinear with {listing(sorted(others - {'Intercept'}))}: the data "
        "cannot tell them apart. Remove one. (pwl, poly and ps include their own straight line.)"
    )
