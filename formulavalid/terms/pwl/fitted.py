"""A fitted broken line."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from formulavalid.data.formula.variables import Points
from formulavalid.effects.course import course_sentences
from formulavalid.effects.deciding import with_conclusion
from formulavalid.effects.fitted_curve import FittedCurve
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.effects.fitted_term import TRENDS, Headline
from formulavalid.fitting.coefficients import fit_coefficients
from formulavalid.fitting.fit import Fit
from formulavalid.fitting.identifiability import Unidentified
from formulavalid.inference.conclusions import MARKED
from formulavalid.inference.permutation import Refit
from formulavalid.inference.resampling import Settings
from formulavalid.inference.result import Inapplicable, TestResult
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.scheduling import single_threaded_blas
from formulavalid.reporting import formats
from formulavalid.terms.pwl.bend import Bend, bend_at
from formulavalid.terms.pwl.break_count import selection_table
from formulavalid.terms.pwl.break_needed import against_fewer, own_settings
from formulavalid.terms.pwl.caveats import break_notes, limit_note
from formulavalid.terms.pwl.continuity import jump_in_continuous, jump_is_real
from formulavalid.terms.pwl.contrasts import change_contrasts, jump_contrasts, slope_contrasts
from formulavalid.terms.pwl.jump_profile import jump_profile
from formulavalid.terms.pwl.placement import fit_with_breaks, with_breaks
from formulavalid.terms.pwl.profile import BreakProfile, break_profiles
from formulavalid.terms.pwl.refit import break_refit
from formulavalid.terms.pwl.term import BrokenLine


class FittedLine(FittedCurve[BrokenLine]):
    def __init__(self, model: FittedModel, term: BrokenLine) -> None:
        super().__init__(model, term)
        # Each is kept under its alpha.
        self._located: dict[float, list[BreakProfile]] = {}
        self._bends: dict[float, list[Bend]] = {}
        self._supported: dict[float, int] = {}

    @property
    def slope_contrasts(self) -> Array:
        return slope_contrasts(self.fit, self.term)

    @property
    def jump_contrasts(self) -> Array:
        return jump_contrasts(self.fit, self.term)

    @property
    def change_contrasts(self) -> Array:
        return change_contrasts(self.fit, self.term)

    def points_at(self, x: Array, code: int = 0) -> Points:
        """A level's line knows its own code."""
        return super().points_at(x, self.term.code)

    def rows(self, points: Points, derivative: int) -> tuple[Array, Array | None]:
        """On a break, the slope is that of the segment which starts there."""
        if not derivative:
            return super().rows(points, 0)
        rows, slopes = self.others.slopes(points), self.slope_contrasts
        segments = np.searchsorted(self.term.breaks, points[self.x.key], "right")
        rows[:, : slopes.shape[1]] += slopes[segments]
        return rows, None

    def corners(self, code: int) -> Array:
        breaks = self.term.breaks
        return np.append(breaks, np.nextafter(breaks, -np.inf)) if self.term.has_jumps else breaks

    def with_corners(self, code: int, low: float, high: float, alpha: float) -> tuple[float, float]:
        inside = [
            own for own in self.profiles(alpha) if low <= own.estimate <= np.nextafter(high, np.inf)
        ]
        return min([low, *(own.lower for own in inside)]), max(
            [high, *(own.upper for own in inside)]
        )

    @cached_property
    def selection(self) -> pd.DataFrame | None:
        return None if self.term.most is None else selection_table(self.fit, self.term)

    def located(self, alpha: float) -> list[BreakProfile]:
        """A profile for each estimated break, supposing that it is real."""
        line, model = self.term, self.model
        if line.estimated and alpha not in self._located:
            self._located[alpha] = (
                [jump_profile(model, line, j, alpha) for j in range(line.count)]
                if line.has_jumps
                else break_profiles(self.errors, model.covariance, line, alpha)
            )
        return self._located.get(alpha, [])

    def own_test(self, alpha: float) -> TestResult:
        """Whether the last break is needed, as the fit itself decides it."""
        line = self.term
        if line.deciding_trial:
            return line.deciding_trial.test
        with suppress(Inapplicable, Unidentified):
            return self.once(FittedLine._against_fewer, own_settings(alpha))
        return TestResult("")

    def _against_fewer(self, settings: Settings) -> TestResult:
        return against_fewer(self.errors, self.term, settings)

    def record(self, result: TestResult, alpha: float) -> None:
        super().record(result, alpha)
        if result.conclusion == "supported":
            self._supported.setdefault(alpha, self.term.count)

    def with_fewer(self, count: int) -> FittedLine:
        """The fit with this many breaks, under the same model of the errors."""
        if count not in self._smaller:
            self._smaller[count] = self.refitted(with_breaks(self.fit, self.term, count))
        return self._smaller[count]

    @cached_property
    def _smaller(self) -> dict[int, FittedLine]:
        return {}

    def course(self, deciding: TestResult, alpha: float) -> str:
        """Of the line with as many breaks as are supported. Jumps have sentences of their own."""
        if self.term.has_jumps or deciding.conclusion == "inconclusive":
            return ""
        if deciding.conclusion == "supported":
            return course_sentences(self, alpha, is_straight=True)
        count = 0 if self.term.known else self.supported(alpha)
        with suppress(Unidentified):
            text = course_sentences(self.with_fewer(count), alpha, is_straight=True)
            lead = f"With {formats.plural(count, 'break')}" if count else "On the straight line"
            return text and f"{lead}, {text[0].lower()}{text[1:]}"
        return ""

    def supported(self, alpha: float) -> int:
        """How many breaks the data support: all, if the verdict supports the last."""
        line = self.term
        if line.count and alpha not in self._supported:
            with single_threaded_blas():
                found = with_conclusion(self, lambda own: own.own_test(alpha), alpha)
                count = line.count if found.conclusion == "supported" else self._fewer(alpha)
            self._supported[alpha] = count
        return self._supported.get(alpha, 0)

    def _fewer(self, alpha: float) -> int:
        """The largest smaller count whose last break is needed."""
        for count in range(self.term.count - 1, 0, -1):
            with suppress(Unidentified):
                fewer = self.with_fewer(count)
                if fewer.own_test(alpha).pvalue <= alpha:
                    return count
        return 0

    def profiles(self, alpha: float = 0.05) -> list[BreakProfile]:
        """As `located`, but the least clear breaks beyond those `supported` could lie anywhere."""
        if not (found := self.located(alpha)):
            return found
        clearest = np.argsort([-own.gain for own in found])[: self.supported(alpha)]
        return [own if j in clearest else own.unidentified() for j, own in enumerate(found)]

    def bends(self, alpha: float) -> list[Bend]:
        """One for each break of a continuous line."""
        if alpha not in self._bends:
            line = self.term
            self._bends[alpha] = [bend_at(self.errors, line, j, alpha) for j in range(line.count)]
        return self._bends[alpha]

    def jump_test(self, j: int, settings: Settings) -> TestResult:
        """Whether an estimated jump is real: it must beat a continuous change, and its own
        interval must leave out zero."""
        found = jump_is_real(self.errors, self.term, j, settings)
        size = float(self.jump_table(settings.alpha)["pvalue"].iloc[j])
        return replace(found, pvalue=size) if size > found.pvalue else found

    def own_jump_test(self, j: int, alpha: float = 0.05) -> TestResult:
        """As the fit itself decides it."""
        return self.jump_test(j, own_settings(alpha))

    @cached_property
    def jump_pvalues(self) -> list[float]:
        """Of each estimated jump, with the others held: against no change for a step, and against
        a kink for a line with slopes."""
        line, found = self.term, [np.nan] * self.term.count
        for j in range(line.count):
            with suppress(Inapplicable, Unidentified):
                if line.has_slopes:
                    found[j] = self.own_jump_test(j).pvalue
                elif line.count == 1:
                    found[j] = self.own_test(0.05).pvalue
                else:
                    simple = fit_coefficients(self.fit.problem.replacing(line.without(j)), self.fit)
                    found[j] = against_fewer(self.errors, line, own_settings(0.05), simple).pvalue
        return found

    def leeway(self, points: Points, alpha: float) -> Array | float:
        """Within a jump's interval, the mean may be that of the other side."""
        line = self.term
        if not (line.has_jumps and line.estimated):
            return 0.0
        x, total = points[line.x.key], 0.0
        jumps = self.estimate(self.jump_contrasts)
        bends = np.diff(self.estimate(self.slope_contrasts))
        for own, jump, bend in zip(self.located(alpha), jumps, bends, strict=True):
            side = np.where(x < own.estimate, 1, -1) * ((own.lower <= x) & (x < own.upper))
            total = total + side * (jump + bend * (x - own.estimate))
        # A steep segment would have been fitted less steep, had it been much longer.
        span = np.ptp(self.fit.block(line).dot(self.fit.solution.coef[self.fit.span(line)]))
        return np.asarray(np.clip(total, -span, span))

    def gaps(self, points: Points, others: Points, alpha: float) -> pd.DataFrame:
        """The bands hold for a jump at either end of its interval, or between the two points."""
        line = self.term
        if not (line.has_jumps and line.estimated):
            return super().gaps(points, others, alpha)
        ends = np.array([own[line.x.key] for own in (points, others)])
        contrasts = self.rows(points, 0)[0] - self.rows(others, 0)[0]
        frame, bends = self.bands(contrasts, alpha), np.diff(self.slope_contrasts, axis=0)
        for own, jump, bend in zip(self.located(alpha), self.jump_contrasts, bends, strict=True):
            for at in (own.lower, own.upper, np.clip(ends.mean(axis=0), own.lower, own.upper)):
                moved = (ends >= at) * 1.0 - (ends >= own.estimate)
                reach = moved * (ends - own.estimate)
                change = np.outer(moved[0] - moved[1], jump) + np.outer(reach[0] - reach[1], bend)
                other = self.bands(contrasts + change, alpha)
                for name in frame.filter(regex="lower|upper"):
                    wider = np.minimum if name.endswith("lower") else np.maximum
                    frame[name] = wider(frame[name], other[name])
        return frame

    def jump_table(self, alpha: float) -> pd.DataFrame:
        """As `wald`. Two sloped segments may part anywhere after the x before an estimated break,
        so the interval takes in the gap between them there too."""
        line, table = self.term, self.wald(self.jump_contrasts, "estimate", alpha)
        if line.estimated and line.has_slopes:
            gaps = line.breaks - line.axis.before(line.breaks)
            earlier = self.jump_contrasts - gaps[:, None] * np.diff(self.slope_contrasts, axis=0)
            other = self.wald(earlier, "estimate", alpha)
            table["lower"] = np.minimum(table["lower"], other["lower"])
            table["upper"] = np.maximum(table["upper"], other["upper"])
            lines_cross = table["estimate"] * other["estimate"] <= 0
            table["pvalue"] = np.maximum(table["pvalue"], other["pvalue"]).mask(lines_cross, 1.0)
        return table

    def caveats(self, alpha: float) -> list[str]:
        line, profiles = self.term, self.profiles(alpha)
        notes = [*break_notes(line, profiles), limit_note(self.fit, line)]
        for j in (j for j, own in enumerate(profiles) if own.identified):
            pvalue = np.nan
            with suppress(Inapplicable):
                pvalue = (
                    self.own_jump_test(j, alpha) if line.has_jumps else self.bends(alpha)[j]
                ).pvalue
            notes += [] if pvalue <= alpha else [f"At break {j + 1}, the change may be gradual."]
        with suppress(Inapplicable):
            if not line.has_jumps:
                test = jump_in_continuous(self.errors, line, own_settings(alpha))
                if test.pvalue <= alpha / MARKED:
                    notes.append(
                        f"The data point to a jump at {line.place(float(test.details['at']))}."
                    )
        return list(filter(None, notes))

    @cached_property
    def refit(self) -> Refit:
        """Shared by the three permutation tests."""
        return break_refit(self.errors, [] if self.term.known else [self.term])

    def refitted(self, fit: Fit) -> FittedLine:
        """This line in another fit, under the same model of the errors."""
        return FittedLine(
            replace(self.model, errors=self.errors.of(fit)), fit.problem.named(self.term)
        )

    def differs_from(self, other: Self, alpha: float) -> bool:
        ours, theirs = self.located(alpha), other.located(alpha)
        if len(ours) != len(theirs):
            return True
        errors = [
            own.model.covariance.errors(np.vstack([own.slope_contrasts, own.jump_contrasts]))
            for own in (self, other)
        ]
        return bool(np.any(errors[1] > MARKED * errors[0])) or any(
            not (a.lower <= b.estimate <= a.upper or b.lower <= a.estimate <= b.upper)
            for a, b in zip(ours, theirs, strict=True)
        )

    def release(self) -> None:
        vars(self).pop("refit", None)

    def wald(self, contrasts: Array, name: str, alpha: float) -> pd.DataFrame:
        """The estimates under `name`, with `se`, `lower`, `upper` and `pvalue`."""
        table = wald_table(self.fit, self.model.covariance, contrasts, alpha)
        return table[["estimate", "se", "lower", "upper", "pvalue"]].rename(
            columns={"estimate": name}
        )

    def headline(self, alpha: float = 0.05) -> Headline:
        line, profiles = self.term, self.profiles(alpha)
        found: dict[str, object] = {} if line.most is None else {"breaks": line.count}
        for j, profile in enumerate(profiles, 1):
            suffix = f"_{j}" if len(profiles) > 1 or line.most is not None else ""
            ends = line.x.to_user(np.array([profile.estimate, profile.lower, profile.upper]))
            found |= dict(
                zip((f"break{suffix}", f"lower{suffix}", f"upper{suffix}"), ends, strict=True)
            )
            found[f"identified{suffix}"] = profile.identified
        slopes = self.estimate(self.slope_contrasts) if line.has_slopes else np.empty(0)
        percents: dict[str, object] = {}
        if line.has_slopes and self.has_trend(line.x):
            lengths = np.diff([line.axis.sorted[0], *line.breaks, line.axis.sorted[-1]])
            *each, mean = self.as_percent(
                np.append(slopes, np.average(slopes, weights=lengths)), line.x
            )
            percents = {f"apc_{j}": own for j, own in enumerate(each, 1)} | {"aapc": mean}
        jumps = enumerate(self.estimate(self.jump_contrasts), 1)
        return {
            f"Breaks, as values of {line.x.label}" if line.x.log_unit else "Estimates": found,
            "Slopes": {f"slope_{j}": slope for j, slope in enumerate(slopes, 1)},
            TRENDS: percents,
            "Jumps": {f"jump_{j}": jump for j, jump in jumps},
        }


def freed(fitted: FittedLine) -> FittedLine:
    """The model without `flat`."""
    line = fitted.term
    if not (line.flat and line.count):
        return fitted
    free = replace(line if line.known else line.with_count(line.count), flat=None)
    return fitted.refitted(fit_with_breaks(fitted.fit.problem.replacing(free)))
