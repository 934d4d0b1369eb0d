"""A random term within another model."""

from functools import partial

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.random import random_terms
from formulavalid.design.term import Term
from formulavalid.terms.nesting import Addition, PenalisedNesting
from formulavalid.terms.ranef.subject_curves import subject_parts
from formulavalid.terms.ranef.term import RandomEffect


class SubjectNesting(PenalisedNesting):
    def addition(self, term: Term, simple: ErrorModel, complex_: ErrorModel) -> Addition | None:
        assert isinstance(term, RandomEffect)
        if not term.absorbed:
            return super().addition(term, simple, complex_)
        if not self.is_new(term, simple.fit):
            return None
        smaller = (
            own for own in random_terms(simple.fit.problem.terms) if own.features < term.features
        )
        known = frozenset().union(*(own.features for own in smaller))
        keys = [term.group.key, *(own.x.key for own in term.slopes)]
        held = [column for column, key in enumerate(keys) if key in known]
        return Addition(term, apart=partial(subject_parts, complex_, term, held))
