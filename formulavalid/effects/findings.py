"""What `Results.term` returns for every kind of term."""

from typing import TYPE_CHECKING, Generic, TypeVar

import pandas as pd

from formulavalid.data.formula.variables import Positions
from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import on_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


Fitted = TypeVar("Fitted", bound=FittedTerm[Term], covariant=True)


class Findings(Generic[Fitted]):
    """One term of a fitted model."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def variables(self) -> list[str]:
        """The variables along which the term has a shape."""
        return self._fitted.variables

    @property
    def edf(self) -> float:
        """The term's effective degrees of freedom: without the constant, with any breaks."""
        return self._fitted.edf

    def curve(self, at: Positions | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """The fitted curve on the scale of the link, with the other terms at their means.

        Parameters
        ----------
        at : array_like, optional
            Values of x; by default 200 even steps over the data.
        alpha : float
            0.05 gives 95% bands.

        Returns
        -------
        DataFrame
            x, `estimate`, `se`, `lower`, `upper`, `simultaneous_lower`, `simultaneous_upper`.
        """
        fitted = self._fitted
        points = {fitted.term.axes[0].key: fitted.grid(at)}
        frame = fitted.bands(fitted.contrasts(points), alpha)
        return fitted.labelled(
            fitted.widened(fitted.without_unfounded(frame), points, alpha), points
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the term over the data, and return the matplotlib axes."""
        return on_axes(ax, self._draw)

    def _draw(self, ax: "Axes") -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        numbers = ", ".join(
            f"{name} = {formats.number(value)}"
            for part in self._fitted.headline().values()
            for name, value in part.items()
        )
        return f"<{self._fitted.term.label}: {numbers}>"
