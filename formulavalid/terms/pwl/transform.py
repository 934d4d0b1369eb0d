"""`pwl` as a patsy transform, for known breaks."""

import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.data.formula.variables import Positions
from formulavalid.errors import FormulaValidError, one_of
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.term import check_positions, segment_columns
from formulavalid.terms.transform import Transform, apply_directly, stateful


class _Pwl(Transform):
    def learn(
        self,
        x: Array,
        *others: object,
        at: Positions | None = None,
        flat: Positions | None = None,
        **_: object,
    ) -> None:
        if at is None or others:
            raise FormulaValidError(
                "pwl() can search for breaks only as a term of its own in formulavalid.fit. "
                "Elsewhere, and in interactions, give their positions: pwl(x, at=[24]). "
                "For a break per group, use fit_groups."
            )
        self.flat = one_of("flat", flat, (None, "left", "right"))
        self.breaks = check_positions("pwl()", self.x.from_user(at), x)

    def columns(self, x: Array) -> Array:
        columns = segment_columns(x, self.breaks, self.flat)
        if self.flat != "left":  # Then the intercept is the first segment's own.
            columns[:, 0] += self.breaks[0]
        return columns


@stateful(_Pwl)
def pwl(
    x: ArrayLike, *, at: Positions | None = None, flat: str | None = None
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

    Returns
    -------
    ndarray or DataFrame
        A column per sloped segment, whose coefficient is that segment's slope.
    """
    return apply_directly(_Pwl(), x, at=at, flat=flat)
