"""`ps` as a patsy transform: its basis, with nothing penalised."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.design.margin import LARGEST_DEFAULT, Margin
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array
from formulavalid.terms.ps.smooth import Smooth
from formulavalid.terms.transform import Transform, apply_directly, stateful


class _Ps(Transform):
    def learn(self, x: Array, *args: Any, **options: Any) -> None:
        if {"by", "subject", "z", "shape"} & set(options) or any(np.ndim(arg) for arg in args):
            raise FormulaValidError("Surfaces, by=, subject= and shape= need formulavalid.fit.")
        self.smooth = Smooth(
            "ps", (self.x,), (Margin.learn("ps()", x, LARGEST_DEFAULT, *args, **options),)
        )

    def columns(self, x: Array) -> Array:
        return self.smooth.continued({"x": x}, [np.inf])[0].to_array()


@stateful(_Ps)
def ps(x: ArrayLike, k: int | None = None, **options: Any) -> Array | pd.DataFrame:
    """The basis of a P-spline, without its constant.

    Outside `fit`, nothing is penalised.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    k : int, optional
        The number of basis functions, the constant included.
    **options
        `degree`, `order`, `basis` and `period`, as in the formula term.

    Returns
    -------
    ndarray or DataFrame
        k − 1 columns.
    """
    return apply_directly(_Ps(), x, k=k, **options)
