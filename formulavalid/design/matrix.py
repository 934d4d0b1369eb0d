"""The terms' blocks side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulavalid.data.formula.variables import Points
from formulavalid.design.blocks import Block, SubjectBlock
from formulavalid.design.random import absorbed_term
from formulavalid.design.term import Term
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, spans


def penalty_spans(terms: Sequence[Term]) -> list[slice]:
    """Where each term's λ lie among all of them."""
    return spans([len(term.penalties) for term in terms])


@dataclass(frozen=True)
class Design:
    """The columns that are solved together, and those eliminated subject by subject."""

    blocks: tuple[Block, ...]
    subject: SubjectBlock | None = None

    @classmethod
    def at(cls, terms: Sequence[Term], points: Points, lam: Array | None = None) -> Design:
        lams = [[] if lam is None else list(lam[span]) for span in penalty_spans(terms)]
        blocks = tuple(term.block(points, own) for term, own in zip(terms, lams, strict=True))
        absorbed = absorbed_term(terms)
        return cls(blocks, absorbed.subject_block(points) if absorbed else None)

    @cached_property
    def spans(self) -> list[slice]:
        return spans([block.width for block in self.blocks])

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.blocks else 0

    @property
    def nobs(self) -> int:
        return len(self.blocks[0].rows.values)

    @property
    def parts(self) -> list[tuple[Block, slice]]:
        return [pair for pair in zip(self.blocks, self.spans, strict=True) if pair[0].width]

    def with_block(self, block: Block) -> Design:
        return Design((*self.blocks, block), self.subject)

    def take(self, rows: Array | slice) -> Design:
        """The columns that are solved together, on some rows."""
        return Design(tuple(block.take(rows) for block in self.blocks))

    def dot(self, coefs: Array) -> Array:
        total = np.zeros((self.nobs, *coefs.shape[1:]))
        for block, span in self.parts:
            raw = block.raw(coefs[span])
            for rows in chunks(self.nobs, 1):  # Temporaries then stay in the cache.
                total[rows] += block.rows.take(rows).dot(raw)
        return total

    def to_array(self, rows: Array | slice = slice(None)) -> Array:
        return np.hstack([block.to_array() for block in self.take(rows).blocks])

    def cross(self, other: Block, weights: Array) -> Array:
        """(width, other.width)."""
        products = [block.cross(other, weights) for block, _ in self.parts]
        return np.vstack([np.empty((0, other.width)), *products])

    def gram(self, weights: Array) -> Array:
        gram, parts = np.empty((self.width, self.width)), self.parts
        for i, (left, rows) in enumerate(parts):
            for right, columns in parts[i:]:
                gram[rows, columns] = left.cross(right, weights)
                gram[columns, rows] = gram[rows, columns].T
        return gram

    def subject_cross(self, subject: SubjectBlock, weights: Array) -> Array:
        """(subjects × q, width)."""
        own = Block(subject.rows)
        return np.hstack([own.cross(block, weights) for block, _ in self.parts])

    def penalty_matrix(self, terms: Sequence[Term]) -> Array:
        """(number of λ, width): each penalty's diagonal."""
        owned = penalty_spans(terms)
        matrix = np.zeros((owned[-1].stop, self.width))
        for term, rows, columns in zip(terms, owned, self.spans, strict=False):
            if term.penalties:
                matrix[rows, columns] = [penalty.diagonal for penalty in term.penalties]
        return matrix
