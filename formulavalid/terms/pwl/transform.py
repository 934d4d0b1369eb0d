"""`pwl` as a patsy transform, for known breaks."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.data.formula.variables import Positions
from formulavalid.errors import FormulaValidError, flag, one_of
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.build import check_positions
from formulavalid.terms.pwl.term import segment_columns, step_columns
from formulavalid.terms.transform import Transform, apply_directly, stateful


class KnownBreaks(Transform):
    name = "pwl"

    def learn(
        self,
        x: Array,
        *others: object,
        at: Positions | None = None,
        flat: Positions | None = None,
        jump: object = False,
        **options: object,
    ) -> None:
        if at is None or others or "by" in options:
            raise FormulaValidError(
                f"{self.name}() can search for breaks only as a term of its own in "
                "formulavalid.fit. Elsewhere, and in interactions, give their positions: "
                f"{self.name}(x, at=[24]). "
                "For a break per group, write pwl(x, by=g)."
            )
        self.flat = one_of("flat", flat, (None, "left", "right"))
        self.jump = flag("jump", jump)
        self.breaks = check_positions(f"{self.name}()", self.x.from_user(at), x, self.jump)

    def columns(self, x: Array) -> Array:
        columns = segment_columns(x, self.breaks, self.flat)
        if self.flat != "left":  # Then the intercept is the first segment's own.
            columns[:, 0] += self.breaks[0]
        return np.hstack([columns, step_columns(x, self.breaks)]) if self.jump else columns


@stateful(KnownBreaks)
def pwl(
    x: ArrayLike, *, at: Positions | None = None, flat: str | None = None, jump: bool = False
) -> Array | pd.DataFrame:
    """The columns of a broken line with known breaks.

    Inside `fit`, the term also searches for its breaks.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    at : array_like
        The positions of the breaks.
    flat : {None, "left", "right"}
        An outer segment to hold level.
    jump : bool
        Whether the level changes at each break too.

    Returns
    -------
    ndarray or DataFrame
        A column per sloped segment, whose coefficient is that segment's slope; then one per jump.
    """
    return apply_directly(KnownBreaks(), x, at=at, flat=flat, jump=jump)
