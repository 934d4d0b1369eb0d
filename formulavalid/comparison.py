"""Senko's method for any nested pair of models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from formulavalid.arrays import Array
from formulavalid.errors import FormulaValidError
from formulavalid.fitting.background import background
from formulavalid.fitting.problem import Fit
from formulavalid.fitting.serial import serial_correlation
from formulavalid.formula.source import Source
from formulavalid.model import Model, read_request
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.terms.pwl import BrokenLine
from formulavalid.validity import outcome, selected
from formulavalid.validity.alternatives import free_columns, more_breaks, random_columns
from formulavalid.validity.break_needed import against_larger, against_more, with_breaks
from formulavalid.validity.nesting import Extension, NotNested, extension
from formulavalid.validity.null_model import NullModel, canonical_order
from formulavalid.validity.permutation import Refit, closest_line_resid
from formulavalid.validity.resampling import Settings
from formulavalid.validity.result import Inapplicable, TestResult, Validation
from formulavalid.validity.subject_curves import subject_parts
from formulavalid.validity.wild import wild_test


class _Pair:
    """The tests of a simple fit against a complex one, under the names that `pwl` uses."""

    def __init__(
        self, simple: Fit, complex_: Fit, added: Extension, names: tuple[str, str]
    ) -> None:
        self.simple, self.complex, self.added, self.names = simple, complex_, added, names
        terms = [
            *(line for line, _ in added.lines),
            *(term for term, _ in added.curves),
            *complex_.problem.terms,
        ]
        self.shaped = next((term for term in terms if term.axes), None)
        self.only_breaks = len(added.lines) == 1 and not (
            added.columns.shape[1] or added.curves or added.lines[0][0].flat
        )

    @cached_property
    def _refit(self) -> Refit:
        lines = [line for line in self.complex.problem.each(BrokenLine) if line.estimated]
        return Refit(
            self.complex, lines, self.added.curves[0] if self.added.curves and not lines else None
        )

    def independence(self, settings: Settings) -> TestResult:
        y, weights = self.complex.solution.y, self.complex.solution.weights
        return self._refit.test(
            y - np.average(y, weights=weights), "the response depends on no term", settings
        )

    def least_squares_line(self, settings: Settings) -> TestResult:
        words = "the fitted simple model describes the data fully"
        return self._refit.test(self.simple.solution.resid, words, settings)

    def _closest_resid(self) -> Array:
        if self.shaped is None:
            raise Inapplicable("Without a shaped term, the closest simple model is the fitted one.")
        if self.only_breaks and not self.added.lines[0][1].count:
            return closest_line_resid(self.complex, self.added.lines[0][0])
        # The integral over x, by the trapezoidal rule on the data's own values.
        x = self.complex.problem.points[self.shaped.axes[0].key]
        distinct, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
        widths = np.convolve(np.diff(distinct), [0.5, 0.5])
        root_w = np.sqrt(widths / counts)[codes]
        basis = orthonormalise(np.hstack(background(self.simple, [])) * root_w[:, None])[0]
        gap = (self.complex.solution.predictor - self.simple.solution.predictor) * root_w
        return np.asarray(self.simple.solution.resid - basis @ (gap @ basis) / root_w)

    def closest_line(self, settings: Settings) -> TestResult:
        words = "the simple model closest to the complex fit describes the data fully"
        return self._refit.test(self._closest_resid(), words, settings)

    def _mean_test(self, settings: Settings) -> TestResult:
        added = self.added
        rho = serial_correlation(self.complex, self.shaped) if self.shaped else 0.0
        key = self.shaped.axes[0].key if self.shaped else ""
        # The simple model may not know all the columns that fix the order of the rows.
        self.simple.cache["order", key] = canonical_order(self.complex, key)
        extras = [max(line.count - own.count, 1) for line, own in added.lines]
        if self.only_breaks:
            line, own = added.lines[0]
            if own.estimated and line.count == own.count + 1:
                return against_larger(
                    with_breaks(self.complex, line, own.count), self.complex, line, 1, settings
                )
            return against_more(self.simple, own, extras[0], rho, settings)
        null = NullModel(self.simple, [], [], key, rho)
        alternatives = [
            more_breaks(null, line, own.breaks, extra)
            for (line, own), extra in zip(added.lines, extras, strict=True)
        ]
        alternatives += [free_columns(null, added.columns)] if added.columns.shape[1] else []
        alternatives += [random_columns(null, block) for _, block in added.curves]
        return wild_test(null, alternatives, "", settings)

    def robust_line(self, settings: Settings) -> TestResult:
        found = [self._mean_test(settings)] if self.added.changes_mean else []
        found += (
            [subject_parts(self.complex, *self.added.subjects, settings)]
            if self.added.subjects
            else []
        )
        result = min(found, key=lambda each: each.pvalue)
        if len(found) > 1:
            note = "The smaller of two p-values, for the mean and for the subjects, doubled."
            result = replace(result, pvalue=min(2 * result.pvalue, 1.0), note=note)
        simple, complex_ = self.names
        finding = (
            f"The data support {complex_}: the simpler {simple} is rejected ({result.p_text})."
            if result.pvalue <= settings.alpha
            else f"The data do not support {complex_} over {simple}: the simpler model is not "
            f"rejected ({result.p_text}), which does not prove it true."
        )
        return replace(result, null="the simple model is enough", finding=finding)


def _extension(simple: Fit, complex_: Fit, names: tuple[str, str]) -> Extension:
    try:
        added = extension(simple, complex_)
    except NotNested as reason:
        try:
            extension(complex_, simple)
            advice = " The reverse holds: give the simple model first."
        except NotNested:
            advice = ""
        raise FormulaValidError(
            f"{names[0]!r} is not nested in {names[1]!r}: {reason}.{advice}"
        ) from None
    if not (added.changes_mean or added.subjects):
        raise FormulaValidError(
            f"{names[1]!r} adds nothing to {names[0]!r}, so the pair is not strictly nested."
        )
    return added


def compare(
    simple_formula: str,
    complex_formula: str,
    data: Any,
    tests: Sequence[str] | None = None,
    n_resamples: int | None = None,
    alpha: float = 0.05,
    rng: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Validation:
    """Test a simple model against a complex one that contains it.

    Parameters
    ----------
    simple_formula, complex_formula : str
        A nested pair with one response. Both are fitted to the rows that both can use.
    data : DataFrame or dict
        The table.
    tests, n_resamples, alpha, rng, n_jobs
        As for `Results.validate`.
    **options
        As for `fit`.

    Returns
    -------
    Validation
        The paper's permutation tests, `independence`, `least_squares_line` and `closest_line`,
        and the deciding `robust_line`. In these names, "line" stands for the simple model.
    """
    settings, source = Settings.checked(n_resamples, alpha, rng, n_jobs), Source(data)
    requests = [
        read_request(formula, source, options) for formula in (simple_formula, complex_formula)
    ]
    columns = requests[0][0].columns | requests[1][0].columns
    simple, complex_ = (Model(replace(own, columns=columns), chosen) for own, chosen in requests)
    if not np.array_equal(simple.response.y, complex_.response.y):
        raise FormulaValidError(
            f"The models are not nested: their responses differ ({simple.endog_names} and "
            f"{complex_.endog_names})."
        )
    names, fitted = (
        (simple.formula, complex_.formula),
        [model.fit().fit for model in (simple, complex_)],
    )
    with single_threaded_blas():
        pair = _Pair(fitted[0], fitted[1], _extension(fitted[0], fitted[1], names), names)
        runs: list[Callable[[Settings], TestResult]] = [
            pair.independence,
            pair.least_squares_line,
            pair.closest_line,
            pair.robust_line,
        ]
        chosen = selected(tests, [run.__name__ for run in runs])
        results = tuple(
            outcome(
                run,
                settings.named(run.__name__),
                run.__name__,
                names[1],
                run == pair.robust_line,
            )
            for run in runs
            if run.__name__ in chosen
        )
    return Validation(
        results,
        settings.seed,
        settings.alpha,
        " against ".join(names),
        {},
        complex_.data.describe_rows(),
        complex_.data.attrs,
    )
