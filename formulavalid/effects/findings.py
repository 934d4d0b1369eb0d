"""What `Results.term` returns for every kind of term."""

lazy from matplotlib.axes import Axes

from formulavalid.design.term import Term
from formulavalid.effects.fitted_term import FittedTerm
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import on_axes


class Findings[Fitted: FittedTerm[Term]]:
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

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the term over the data, and return the matplotlib axes."""
        return on_axes(ax, self._draw)

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        numbers = ", ".join(
            f"{name} = {formats.number(value)}"
            for part in self._fitted.headline().values()
            for name, value in part.items()
        )
        return f"<{self._fitted.term.label}: {numbers}>"
