"""Which shape? A constant, a line, a logarithm, a parabola, a break, a step or a curve."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Unpack

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from formulavalid.analyses.model import publish, solve
from formulavalid.analyses.request import FitOptions, read_request, specify
from formulavalid.analyses.results import Results
from formulavalid.analyses.shape_candidates import SHAPES, UNLISTED, chosen_term, formulas
from formulavalid.analyses.shape_choice import Choice, choose, nearest
from formulavalid.analyses.shape_report import draw_shapes, shape_analysis, shape_verdict
from formulavalid.data.formula.columns import name_rows
from formulavalid.data.formula.source import Data, Source
from formulavalid.data.formula.variables import Number
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.errors import FormulaValidError, suggestion, warn
from formulavalid.fitting.criteria import incomparable
from formulavalid.fitting.influence import suspect_rows
from formulavalid.fitting.nuisance import population_columns
from formulavalid.inference.resampling import Settings
from formulavalid.numerics.scheduling import Seed, single_threaded_blas
from formulavalid.reporting import formats
from formulavalid.reporting.canvas import on_axes
from formulavalid.reporting.document import Report
from formulavalid.terms.testing import run_tests

_RESAMPLES = 1_999


def _aics(fits: dict[str, Results]) -> dict[str, float]:
    """A shape's misfit passes for overdispersion, so they stand or fall by the best of them."""
    if all(incomparable(own._fit) for own in fits.values()):
        return dict.fromkeys(fits, np.nan)
    return {name: own._criterion(2) for name, own in fits.items()}


class ShapeResults(Mapping[str, Results]):
    """The answer of `shapes`, and a mapping from each fitted shape's name to its `Results`.

    Attributes
    ----------
    table : DataFrame
        A row per shape: `edf`, `aic`, `pvalue` (of the null that this shape is enough),
        `plausible`, its `formula`, and in `note` why it could not be fitted or tested.
    best : str
        The simplest plausible shape. If none is plausible, the verdict says so, and this is the
        nearest.
    seed : int
        Pass it as `rng` to get the same p-values again.
    """

    def __init__(
        self,
        choice: Choice,
        written: dict[str, str],
        failures: dict[str, str],
        x: Number,
        settings: Settings,
    ) -> None:
        self._choice, self._failures, self._x, self._settings = choice, failures, x, settings
        self._fits = fits = {name: publish(choice.models[name]) for name in choice.tests}
        columns = {
            "edf": {name: own.edf for name, own in fits.items()},
            "aic": _aics(fits),
            "pvalue": {name: test.pvalue for name, test in choice.tests.items()},
            "plausible": {name: name in choice.plausible for name in written},
            "formula": written,
            "note": dict.fromkeys(written, "")
            | {name: test.note for name, test in choice.tests.items() if not test.pvalue >= 0}
            | failures,
        }
        self.table = pd.DataFrame(columns, pd.Index(written, name="shape"))
        self.best: str = (choice.plausible or [nearest(choice.models, fits)])[0]
        self.seed = settings.seed

    def __getitem__(self, name: str) -> Results:
        if name in self._failures:
            raise FormulaValidError(
                f"The shape {name!r} could not be fitted. {self._failures[name]}"
            )
        if name not in self._fits:
            raise KeyError(f"There is no shape {name!r} here. {suggestion(str(name), self._fits)}")
        return self._fits[name]

    def __contains__(self, name: object) -> bool:
        return name in self._fits

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def _hanging(self) -> str:
        """A sentence on the few rows without which the answer is another."""
        models = self._choice.models
        model, line = models[self.best], np.hstack(population_columns(models["line"].fit))
        suspects = suspect_rows(model.fit, line)
        for rows in (suspects[: count + 1] for count in range(len(suspects))):
            smaller = {name: found for name, own in models.items() if (found := own.without(rows))}
            if set(smaller) != set(models):
                break
            other = (choose(smaller, self._x.key, self._settings).plausible or [self.best])[0]
            if other != self.best:
                named = name_rows(model.data.index, np.isin(np.arange(len(model.data.index)), rows))
                return (
                    f"This hangs on {named}: without {'it' if len(rows) == 1 else 'them'}, the "
                    f"simplest shape that is enough is {SHAPES[other].words}."
                )
        return ""

    @cached_property
    def verdict(self) -> str:
        """The simplest shape that is enough, and those that the data cannot tell from it."""
        said = [shape_verdict(self._choice, self.best, self._x.label)]
        if self._failures:
            unfitted = formats.series([SHAPES[name].words for name in self._failures])
            said.append(
                f"That leaves out {unfitted}, which could not be fitted; the table says why."
            )
        if (shape := SHAPES[self.best]).on in self:
            own = [term for term in self[shape.on]._terms if term.variables == [self._x.label]]
            said += [test.finding for test in run_tests(own, shape.checks, self._settings)]
        with single_threaded_blas():
            return " ".join(filter(None, [*said, self._hanging()]))

    def _draw(self, ax: Axes) -> None:
        draw_shapes(ax, self._fits, self._choice.plausible, self.best, self._x)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw every shape over the data, and return the matplotlib axes."""
        return on_axes(ax, self._draw)

    def summary(
        self, *, title: str | None = None, template_dir: str | os.PathLike[str] | None = None
    ) -> Report:
        """The verdict, the figure and the table. The arguments are `Results.summary`'s."""
        found = shape_analysis(
            self._choice, self.table, self.best, self.verdict, self._x.label, self._draw, self.seed
        )
        return found.to_report(title, template_dir)

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table[['edf', 'aic', 'pvalue', 'plausible']]}"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _ordinary(model: FittedModel) -> int:
    return len(model.fit.problem.ordinary.covariates.names)


def shapes(
    formula: str,
    data: Data,
    x: str | None = None,
    rng: Seed = None,
    n_resamples: int | None = None,
    alpha: float = 0.05,
    n_jobs: int | None = None,
    **options: Unpack[FitOptions],
) -> ShapeResults:
    """Find the simplest shape in x that the data do not reject.

    The shapes are "flat", "line", "log" (where x > 0), "parabola", "break", "step" and "curve".

    Parameters
    ----------
    formula : str
        With x as a plain term, beside any covariates: ``"y ~ x + z"``.
    data : DataFrame or dict
        The table.
    x : str, optional
        The term whose shape is in question; by default the first.
    rng, alpha, n_jobs
        As for `Results.validate`.
    n_resamples : int, optional
        For each shape's test; 1,999 by default.
    **options
        As for `fit`.

    Returns
    -------
    ShapeResults

    Examples
    --------
    >>> import formulavalid as fv
    >>> fv.shapes("log(pth) ~ vitd", fv.datasets.vitamin_d(), rng=1).table.loc["line", "plausible"]
    np.False_
    """
    settings, source = Settings.checked(n_resamples, alpha, rng, n_jobs), Source(data)
    if settings.n_resamples is None:
        settings = replace(settings, n_resamples=max(_RESAMPLES, settings.resamples(np.inf)))
    elif settings.n_resamples < 1 / settings.alpha - 1:
        raise FormulaValidError(
            f"With {n_resamples} resamples, no shape could be rejected at alpha = {alpha}."
        )
    given, chosen = read_request(formula, source, {**options, "alpha": alpha})
    code, used = chosen_term(given, x), specify(given, chosen).data
    variable, values = Number.learn(code, used.scope)
    if len(np.unique(values)) < 3:
        raise FormulaValidError(
            f"{variable.label} has fewer than three values, and so no shape but a line."
        )
    written, models, failures = formulas(used, code, variable, values), dict[str, FittedModel](), {}
    read = partial(read_request, source=source, options={**options, "alpha": alpha})
    for name, text in written.items():
        try:
            models[name] = solve(specify(replace(read(text)[0], columns=given.columns), chosen))
        except FormulaValidError as error:
            if name in ("flat", "line"):
                raise
            failures[name] = str(error)
        if name == "line" and _ordinary(models["line"]) != _ordinary(models["flat"]) + 1:
            raise FormulaValidError(
                f"{variable.label} is a factor, and has no shape. Name a number as x."
            )
    del written[UNLISTED]
    failures.pop(UNLISTED, None)
    if set(models) <= {"flat", "line", "log"}:
        raise FormulaValidError(f"No shape beyond a line can be fitted. {failures['parabola']}")
    with single_threaded_blas():
        found = ShapeResults(
            choose(models, variable.key, settings), written, failures, variable, settings
        )
    for message in found[found.best].warnings:
        warn(message)
    return found
