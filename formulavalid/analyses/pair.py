"""The tests of a simple fit against a complex one."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from formulavalid.analyses.nesting import Extension
from formulavalid.dependence.series import serial_correlation
from formulavalid.fitting.nuisance import nuisance_columns
from formulavalid.fitting.problem import Fit
from formulavalid.inference.alternatives import free_columns, more_breaks, random_columns
from formulavalid.inference.null_model import NullModel, canonical_order
from formulavalid.inference.permutation import Refit, closest_line_resid
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wild import wild_test
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.terms.pwl.break_needed import against_larger, against_more, with_breaks
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.ranef.subject_curves import subject_parts


class Pair:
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
        basis = orthonormalise(np.hstack(nuisance_columns(self.simple, [])) * root_w[:, None])[0]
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
