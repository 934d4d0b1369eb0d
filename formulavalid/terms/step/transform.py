"""`step` as a patsy transform, for known breaks."""

import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.data.formula.variables import Positions
from formulavalid.numerics.arrays import Array
from formulavalid.terms.pwl.term import step_columns
from formulavalid.terms.pwl.transform import KnownBreaks
from formulavalid.terms.transform import apply_directly, stateful


class _KnownSteps(KnownBreaks):
    name = "step"

    def learn(self, x: Array, *others: object, at: Positions | None = None, **_: object) -> None:
        super().learn(x, *others, at=at, jump=True)

    def columns(self, x: Array) -> Array:
        return step_columns(x, self.breaks)


@stateful(_KnownSteps)
def step(x: ArrayLike, *, at: Positions | None = None) -> Array | pd.DataFrame:
    """The columns of a level that jumps at known places.

    Inside `fit`, the term also searches for its breaks.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    at : array_like
        The first x of each new level.

    Returns
    -------
    ndarray or DataFrame
        A column per break, whose coefficient is the change of level there.
    """
    return apply_directly(_KnownSteps(), x, at=at)
