"""The tests of a simple fit against a complex one, under the names that `pwl` uses."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from formulavalid.effects.departure import departure_sentence
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.nuisance import nuisance_columns, population_columns
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.permutation import PenalisedRefit, Refit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.running import Test
from formulavalid.inference.shape_test import shape_test
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.terms.nesting import Addition, outside_span
from formulavalid.terms.registry import KINDS, nesting_of


class Pair:
    """Raises `NotNested`, with the reason as a clause, unless `simple` lies within `complex_`."""

    def __init__(self, simple: FittedModel, complex_: FittedModel) -> None:
        self.names = simple.specification.formula, complex_.specification.formula
        self.models = simple, complex_
        self.simple, self.complex, self.errors = simple.fit, complex_.fit, complex_.errors
        # The simple model may not know all the columns that fix the order of the rows.
        self.simple_errors = self.errors.of(simple.fit)
        for term in self.simple.problem.terms:
            nesting_of(term).check(term, self.simple, self.complex)
        terms = self.complex.problem.terms
        found = (nesting_of(term).addition(term, self.simple_errors, self.errors) for term in terms)
        self.additions = sorted(filter(None, found), key=lambda own: own.penalised is not None)
        columns = np.hstack(_fixed_columns(self.complex))
        self.columns = columns[:, outside_span(columns, _fixed_columns(self.simple))]
        self.in_mean = [own for own in self.additions if own.alternative]
        candidates = [*(own.term for own in self.in_mean), *terms]
        self.shaped = next((term for term in candidates if term.axes), None)

    @property
    def adds_anything(self) -> bool:
        return bool(self.additions or self.columns.shape[1])

    @property
    def only(self) -> Addition | None:
        """The addition to the mean, if there is just one."""
        return self.in_mean[0] if len(self.in_mean) == 1 and not self.columns.shape[1] else None

    @cached_property
    def refit(self) -> Refit:
        for kind in KINDS:
            if searching := kind.nesting.refit(self.errors):
                return searching
        for addition in self.in_mean:
            if addition.penalised is not None:
                return PenalisedRefit(self.errors, addition.term, addition.penalised)
        return Refit(self.errors, [], [])

    def closest_resid(self) -> Array:
        if self.shaped is None:
            raise Inapplicable("Without a shaped term, the closest simple model is the fitted one.")
        if self.only and self.only.closest_resid:
            return self.only.closest_resid()
        # The integral over x, by the trapezoidal rule on the data's own values.
        x = self.complex.problem.points[self.shaped.axes[0].key]
        distinct, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
        widths = np.convolve(np.diff(distinct), [0.5, 0.5])
        root_w = np.sqrt(widths / counts)[codes]
        basis = orthonormalise(np.hstack(nuisance_columns(self.simple, [])) * root_w[:, None])[0]
        gap = (self.complex.solution.predictor - self.simple.solution.predictor) * root_w
        return np.asarray(self.simple.solution.resid - basis @ (gap @ basis) / root_w)

    def mean_test(self, settings: Settings) -> TestResult:
        if self.only and self.only.alone:
            return self.only.alone(settings)
        key = self.shaped.axes[0].key if self.shaped else ""
        departures = [own.alternative for own in self.additions if own.alternative]
        if self.columns.shape[1]:
            departures.append(partial(free_columns, columns=self.columns))
        return shape_test(NullModel(self.simple_errors, [], [], key), departures, "", settings)


def _fixed_columns(fit: Fit) -> list[Array]:
    return [term.fixed_columns(fit.problem.points) for term in fit.problem.terms]


def independence(pair: Pair, settings: Settings) -> TestResult:
    y, weights = pair.complex.solution.y, pair.complex.solution.weights
    resid = y - np.average(y, weights=weights)
    return pair.refit.test(resid, "the response depends on no term", settings)


def least_squares_line(pair: Pair, settings: Settings) -> TestResult:
    words = "the fitted simple model describes the data fully"
    return pair.refit.test(pair.simple.solution.resid, words, settings)


def closest_line(pair: Pair, settings: Settings) -> TestResult:
    words = "the simple model closest to the complex fit describes the data fully"
    return pair.refit.test(pair.closest_resid(), words, settings)


def robust_line(pair: Pair, settings: Settings) -> TestResult:
    found = [pair.mean_test(settings)] if pair.in_mean or pair.columns.shape[1] else []
    found += [own.apart(settings) for own in pair.additions if own.apart]
    result = min(found, key=lambda each: each.pvalue)
    if len(found) > 1:
        note = "The smaller of two p-values, for the mean and for the subjects, doubled."
        result = replace(result, pvalue=min(2 * result.pvalue, 1.0), note=note)
    simple, complex_ = pair.names
    finding = (
        f"The data support {complex_}: the simpler {simple} is rejected ({result.p_text})."
        if result.pvalue <= settings.alpha
        else f"The data do not support {complex_} over {simple}: the simpler model is not "
        f"rejected ({result.p_text}), which does not prove it true."
    )
    if result.pvalue > settings.alpha and not any(own.apart for own in pair.additions):
        finding += departure_sentence(
            pair.models[1:], np.hstack(population_columns(pair.simple)), settings.alpha
        )
    return replace(
        result,
        null="the simple model is enough",
        finding=finding,
        claim=f"what {complex_} adds to {simple}",
    )


PAIR_TESTS: tuple[Test[Pair], ...] = (
    Test(independence, "Any relation"),
    Test(least_squares_line, "Against the simple fit", classical=True),
    Test(closest_line, "Against the nearest simple model", classical=True),
    Test(robust_line, "The larger model", deciding=True),
)
