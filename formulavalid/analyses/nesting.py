"""Whether one fitted model lies within another, and what the larger one adds."""

from dataclasses import dataclass

import numpy as np

from formulavalid.design.blocks import Block
from formulavalid.design.matrix import absorbed_term
from formulavalid.design.term import Term
from formulavalid.errors import FormulaValidError
from formulavalid.fitting.problem import Fit
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import orthonormalise
from formulavalid.terms.ps.smooth import Smooth, Spline
from formulavalid.terms.pwl.term import BrokenLine
from formulavalid.terms.ranef.term import RandomEffect


class NotNested(FormulaValidError):
    """The simple model can do something that the complex one cannot."""


@dataclass(frozen=True)
class Extension:
    """What the complex model adds.

    `lines` pairs each line that gains breaks with the simple model's version of it. `columns` are
    unpenalised, and `curves` penalised with unit variances. `subjects` is the random term that
    grows, with how many of its columns the simple model has.
    """

    lines: list[tuple[BrokenLine, BrokenLine]]
    columns: Array
    curves: list[tuple[Term, Block]]
    subjects: tuple[RandomEffect, int] | None

    @property
    def changes_mean(self) -> bool:
        return bool(self.lines or self.columns.shape[1] or self.curves)


def _fixed_columns(fit: Fit, term: Term) -> Array:
    if isinstance(term, BrokenLine) and term.estimated:
        return term.with_count(1).block(fit.problem.points).to_array()
    block = fit.block(term)
    if not term.penalties:
        return block.to_array()
    return block.dot(np.eye(block.width)[:, term.roughness == 0])


def _outside(columns: Array, span: list[Array]) -> Array:
    """Mask of the columns that are not combinations of `span`."""
    basis = orthonormalise(np.hstack(span))[0]
    centred = columns - basis[:, :1] @ (basis[:, :1].T @ columns)
    rest = centred - basis @ (basis.T @ centred)
    size = 1e-12 * np.sum(centred**2, axis=0) + 1e-26 * np.sum(columns**2, axis=0)
    return np.asarray(np.sum(rest**2, axis=0) > size)


def _features(term: Term) -> set[str]:
    """What a penalised or random term varies with."""
    if isinstance(term, RandomEffect):
        parts = [term.group.key, term.within and term.within.key, term.x and term.x.key]
        return {part for part in parts if part} | ({"curves"} if term.margin else set())
    by = [term.by.key] if isinstance(term, Smooth) and term.by else []
    return {x.key for x in term.axes} | set(by)


def _host(line: BrokenLine, fit: Fit) -> BrokenLine | None:
    """The estimated line of `fit` that can take this one's shape."""
    for other in fit.problem.each(BrokenLine):
        fits = other.x.key == line.x.key and other.flat in (None, line.flat)
        if fits and other.estimated and other.count >= line.count:
            return other
    return None


def _check_within(simple: Fit, complex_: Fit) -> None:
    span = [
        complex_.block(term).to_array()
        if isinstance(term, Spline)
        else _fixed_columns(complex_, term)
        for term in complex_.problem.terms
    ]
    for term in simple.problem.terms:
        if isinstance(term, BrokenLine) and _host(term, complex_):
            continue
        if isinstance(term, BrokenLine) and term.estimated:
            raise NotNested(
                f"{term.label} needs a pwl term in {term.x.label} with at least as many free breaks"
            )
        if isinstance(term, Spline | RandomEffect):
            peers = (other for other in complex_.problem.terms if other.is_random == term.is_random)
            if not any(
                isinstance(p, Spline | RandomEffect) and _features(term) <= _features(p)
                for p in peers
            ):
                raise NotNested(f"nothing there can stand for {term.label}")
        elif (outside := _outside(_fixed_columns(simple, term), span)).any():
            raise NotNested(f"nothing there can stand for {term.owner(int(np.argmax(outside)))}")


def extension(simple: Fit, complex_: Fit) -> Extension:
    """Raises `NotNested`, with the reason as a clause."""
    _check_within(simple, complex_)
    held = {
        host.label: line
        for line in simple.problem.each(BrokenLine)
        if (host := _host(line, complex_))
    }
    lines = [
        (line, own or line.with_count(0))
        for line in complex_.problem.each(BrokenLine)
        if line.estimated
        and (not (own := held.get(line.label)) or own.count < line.count or own.known)
    ]
    columns = np.hstack([_fixed_columns(complex_, term) for term in complex_.problem.terms])
    columns = columns[
        :, _outside(columns, [_fixed_columns(simple, term) for term in simple.problem.terms])
    ]
    known = [
        _features(term) for term in simple.problem.terms if isinstance(term, Spline | RandomEffect)
    ]
    curves = []
    for term in complex_.problem.terms:
        if term.penalties and _features(term) not in known:
            total = term.roughness
            unit = np.eye(len(total))[:, total > 0] / np.sqrt(total[total > 0])
            curves.append((term, complex_.block(term).combined(unit)))
    grown, subjects = absorbed_term(complex_.problem.terms), None
    if grown and _features(grown) not in known:
        before = [t for t in simple.problem.each(RandomEffect) if _features(t) < _features(grown)]
        subjects = grown, max((1 + (t.x is not None) for t in before), default=0)
    return Extension(lines, columns, curves, subjects)
