"""What the user has said about the errors."""

from dataclasses import dataclass

from formulavalid.dependence.axes import Axis
from formulavalid.errors import FormulaValidError
from formulavalid.numerics.arrays import Array

ROW_SANDWICHES = ("HC0", "HC1", "HC2", "HC3")
COV_TYPES = ("auto", "nonrobust", *ROW_SANDWICHES, "cluster")


@dataclass(frozen=True)
class ErrorRequest:
    """`time` orders the rows, if the user or the index says what does. Otherwise a variable of the
    formula may, unless the rows were declared `independent`. With a `known_scale`, the variances
    are taken as given. `panels` holds the codes of the index's other levels. With `use_t`, a
    sandwich of single rows gets t quantiles."""

    cov_type: str = "auto"
    time: Axis | None = None
    independent: bool = False
    known_scale: bool = False
    panels: tuple[Array, ...] = ()
    use_t: bool = False


def check_grouping(cov_type: str, is_grouped: bool) -> None:
    if cov_type == "cluster" and not is_grouped:
        raise FormulaValidError("cov_type='cluster' needs cluster= or a ranef term.")
    if cov_type in ROW_SANDWICHES and is_grouped:
        raise FormulaValidError(
            f"cov_type={cov_type!r} takes the rows for independent, and clusters or subjects say "
            "that they are not. Leave out one of them."
        )
