"""Block algebra for subjects. `between` matrices are (subjects × q, columns), dense or sparse."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import chunks, square_root
lazy from formulavalid.numerics.subject_kernels import multiply, row_products, shrink

type Between = Array | sparse.csr_array

# From this many columns to a subject, a call to BLAS for each is quicker than our own loops.
_WORTH_BLAS = 6


def compact(between: Array) -> Between:
    """Sparse, where each subject meets few columns, as with a second random factor."""
    is_sparse = between.shape[1] > 150 and np.count_nonzero(between) < 0.15 * between.size
    return sparse.csr_array(between) if is_sparse else between


def to_dense(matrix: Between) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def per_subject(blocks: Array, between: Between) -> Between:
    """Each subject's rows multiplied by its own (q, q) block."""
    count, q, _ = blocks.shape
    if sparse.issparse(between):
        diagonal = sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1)))
        return diagonal.tocsr() @ between
    if q == 1:
        return blocks[:, 0] * between
    parts = (np.require(own, float, ["C", "W"]) for own in (blocks, between.reshape(count, q, -1)))
    product = multiply(*parts) if q < _WORTH_BLAS else np.matmul(*parts)
    return np.asarray(product).reshape(count * q, -1)


def shrinkage_of(within: Array, covariance: Array) -> tuple[Array, float]:
    """(G⁻¹ + W)⁻¹ for each subject's W, and the sum of log|I + GW|."""
    if len(covariance) == 1:
        inner = 1 + within * max(covariance[0, 0], 0.0)
        return max(covariance[0, 0], 0.0) / inner, float(np.log(inner).sum())
    return shrink(np.ascontiguousarray(within), np.ascontiguousarray(square_root(covariance)))


def subject_chunks(between: Between, q: int) -> Iterator[tuple[slice, Between]]:
    """Some subjects at a time with their rows, so that temporaries stay in the cache."""
    if sparse.issparse(between):
        yield slice(None), between
        return
    for subjects in chunks(between.shape[0] // q, q * between.shape[1], 1 << 16):
        yield subjects, between[subjects.start * q : subjects.stop * q]


def own_forms(between: Between, middle: Array, q: int) -> Array:
    """(subjects, q, q): W middle W′ for each subject's rows W."""
    width = between.shape[1]
    forms = np.empty((between.shape[0] // q, q, q))
    for subjects in chunks(len(forms), q * width, 1 << 19):
        part = between[subjects.start * q : subjects.stop * q]
        left, right = (part @ middle).reshape(-1, q, width), to_dense(part).reshape(-1, q, width)
        forms[subjects] = (
            row_products(*map(np.ascontiguousarray, (left, right)))
            if q < _WORTH_BLAS
            else left @ right.mT
        )
    return forms
