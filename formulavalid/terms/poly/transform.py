"""`poly` as a patsy transform."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulavalid.numerics.arrays import Array
from formulavalid.terms.poly.term import learn_polynomials
from formulavalid.terms.transform import Transform, apply_directly, stateful


class _Poly(Transform):
    def learn(self, x: Array, degree: int) -> None:
        self.polynomials = learn_polynomials("poly()", x, np.ones(len(x)), degree)[0]
        self.norm = np.sqrt(len(x))

    def columns(self, x: Array) -> Array:
        return np.asarray(self.polynomials.values(x)[:, 1:] / self.norm)


@stateful(_Poly)
def poly(x: ArrayLike, degree: int) -> Array | pd.DataFrame:
    """Polynomials of degree 1 to `degree`, orthonormal on the data.

    Parameters
    ----------
    x : array_like
        Numbers or dates.
    degree : int
        The highest degree.

    Returns
    -------
    ndarray or DataFrame
        A column per degree.
    """
    return apply_directly(_Poly(), x, degree=degree)
