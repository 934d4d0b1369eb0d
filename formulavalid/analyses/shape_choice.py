"""Each shape tested against all the others, under one model of the errors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulavalid.analyses.pair import Pair
from formulavalid.analyses.shape_candidates import SHAPES, UNLISTED
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.inference.alternatives import free_columns
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.shape_test import Departure, shape_test


def _richest(models: dict[str, FittedModel]) -> str:
    return [name for name in SHAPES if name in models][-1]


def nearest(models: dict[str, FittedModel], names: Iterable[str]) -> str:
    """By the BIC. Misfit passes for correlation, and correlation for a step, so all are judged
    under the richest shape's errors. A break that was searched for pays once more (Zhang and
    Siegmund 2007)."""
    reference = models[_richest(models)].fit
    at, scale = reference.solution, float(np.fmax(reference.scale, reference.floor + 1e-290))

    def criterion(name: str) -> float:
        fit = models[name].fit
        resid = at.noise.whiten((at.y - fit.solution.predictor)[:, None], at.weights)
        size = fit.edf + sum(term.searched for term in fit.problem.terms)
        return float(np.sum(resid**2)) / scale + size * math.log(len(resid))

    return min(names, key=criterion)


def _shared_errors(models: dict[str, FittedModel]) -> ErrorModel:
    """Those of the richest shape, unless a break or a jump leaves less of the data unexplained."""
    names = [name for name in models if name in (_richest(models), "break", "step", UNLISTED)]
    return models[nearest(models, names)].errors


def _departures(models: dict[str, FittedModel], errors: ErrorModel, key: str) -> list[Departure]:
    """All that any shape adds to a constant."""
    found: list[Departure] = []
    for model in (own for name, own in models.items() if name not in ("flat", UNLISTED)):
        pair = Pair(models["flat"], replace(model, errors=errors.of(model.fit)))
        own = [each for each in pair.additions if [x.key for x in each.term.axes] == [key]]
        found += [each.alternative for each in own if each.alternative]
        if not own:
            found.append(partial(free_columns, columns=pair.columns))
    return found


@dataclass(frozen=True)
class Choice:
    """The fitted `models`, and under their shared `errors` the test that each is enough."""

    models: dict[str, FittedModel]
    errors: ErrorModel
    tests: dict[str, TestResult]
    alpha: float

    @property
    def plausible(self) -> list[str]:
        """Simplest first."""
        return [name for name, test in self.tests.items() if not test.pvalue <= self.alpha]


def choose(models: dict[str, FittedModel], key: str, settings: Settings) -> Choice:
    errors, tests = _shared_errors(models), {}
    departures = _departures(models, errors, key)
    for name in (own for own in models if own != UNLISTED):
        words = f"{SHAPES[name].words} is enough"
        # A break is held. On one of few doses, its freedom to move would be a jump for nothing.
        fit = models[name].fit
        held = [term for term in fit.problem.terms if term.searched and term.axes[0].key == key]
        null = NullModel(errors.of(fit), held, [fit.block(term).to_array() for term in held], key)
        try:
            test = shape_test(
                null, departures, words, settings.named(name), any_one=True, with_textbook=False
            )
        except Inapplicable as reason:
            # A shape that can take any value at each x leaves nothing to add.
            test = TestResult(words, pvalue=1.0 if null.dof > 1 else math.nan, note=str(reason))
        tests[name] = replace(test, name=name)
    return Choice(models, errors, tests, settings.alpha)
