"""Least-squares building blocks that work through the rows in cache-sized chunks."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack
lazy from scipy import sparse

from formulavalid.numerics.arrays import Array

# A column with less than this share of its length outside the earlier ones adds nothing.
COLLINEAR = 1e-10
_WIDE, _VERY_WIDE = 48, 200


def chunks(rows: int, columns: int, cells: int = 1 << 17) -> Iterator[slice]:
    size = max(cells // max(columns, 1), min(4 * columns, 2048), 1)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def spans(widths: list[int]) -> list[slice]:
    """Where each of several blocks lies when they stand side by side."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def _if_sparse(matrix: Array) -> Any:
    """As a sparse array where it is mostly zeros, as a factor's columns are."""
    some = matrix[:: max(len(matrix) // 100, 1)]
    if np.count_nonzero(some) >= 0.05 * some.size:
        return matrix
    cells = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])  # SciPy's own search is slow.
    return sparse.csr_array((matrix[cells], cells), matrix.shape)


def times(columns: Array, coefs: Array) -> Array:
    """``columns @ coefs``, passing over the zeros of a factor with many levels."""
    is_wide = coefs.ndim == 2 and min(len(columns), *coefs.shape) >= _WIDE
    return np.asarray((_if_sparse(columns) if is_wide else columns) @ coefs)


def _by_cross_products(parts: list[Array], root_w: Array | None) -> Array | None:
    """R by Cholesky's method, which is far quicker, where that keeps ten digits."""
    width = sum(part.shape[1] for part in parts)
    gram = np.zeros((width, width))
    for rows in chunks(len(parts[0]), width, 1 << 22):
        own = np.hstack([part[rows] for part in parts])
        own = _if_sparse(own if root_w is None else own * root_w[rows, None])
        gram += own.T @ own
    unit = np.sqrt(np.diag(gram)) + 1e-150
    upper, failed = lapack.dpotrf(gram / unit / unit[:, None])
    return None if failed or not np.linalg.norm(invert_upper(upper)) < 1e3 else upper * unit


def triangle(parts: list[Array], root_w: Array | None = None) -> Array:
    """R of the QR decomposition of the weighted columns in `parts`, square and upper."""
    width = sum(part.shape[1] for part in parts)
    if width >= _WIDE and (upper := _by_cross_products(parts, root_w)) is not None:
        return upper
    upper = np.zeros((width, width))
    for rows in chunks(len(parts[0]) * bool(width), width, 1 << 15):
        stacked = np.empty((width + rows.stop - rows.start, width), order="F")
        stacked[:width] = upper
        np.concatenate([part[rows] for part in parts], axis=1, out=stacked[width:])
        if root_w is not None:
            stacked[width:] *= root_w[rows, None]
        upper = np.triu(lapack.dgeqrf(stacked, lwork=32 * width, overwrite_a=True)[0][:width])
    return upper


def upper_factor(matrix: Array) -> Array:
    """R of a small matrix."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def independent(upper: Array, tolerance: float = COLLINEAR) -> Array:
    """Mask of the columns of R that add something to the kept ones before them."""
    lengths = np.linalg.norm(upper, axis=0)
    kept = np.ones(len(lengths), bool)
    while True:
        weak = np.flatnonzero(np.abs(np.diag(upper)) <= tolerance * lengths[kept])
        if not len(weak):
            return kept
        kept[np.flatnonzero(kept)[weak[0]]] = False
        upper = upper_factor(np.delete(upper, weak[0], axis=1))


def invert_upper(upper: Array) -> Array:
    return np.asarray(lapack.dtrtri(upper)[0]) if len(upper) else upper


def square_root(covariance: Array) -> Array:
    """L with L L′ = covariance, which may be singular. Negative eigenvalues count as zero."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def gram_root(gram: Array) -> Array:
    """The same for cross-products of columns of like size. Where there are many, Cholesky's method
    with pivoting is far quicker."""
    if len(gram) < _VERY_WIDE:
        return square_root(gram)
    lower, order, rank, _ = lapack.dpstrf(gram, lower=True)
    lower[:, rank:] = 0
    return np.asarray(np.tril(lower)[np.argsort(order)])


def orthonormalise(columns: Array, tolerance: float = COLLINEAR) -> tuple[Array, Array]:
    """An orthonormal basis in Gram–Schmidt order, and the mask of the columns that entered it."""
    upper = triangle([columns])
    kept = independent(upper, tolerance)
    if not kept.all():
        columns, upper = columns[:, kept], upper_factor(upper[:, kept])
    basis = times(columns, invert_upper(upper))
    if np.any(np.abs(np.diag(upper)) < 1e-2 * np.linalg.norm(upper, axis=0)):
        correction = invert_upper(triangle([basis]))
        for rows in chunks(*basis.shape):
            basis[rows] = basis[rows] @ correction
    return basis, kept


def row_squares(matrix: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def column_squares(matrix: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", matrix, matrix))


def rounding_floor(y: Array, weights: Array) -> float:
    """The residual sum of squares that rounding alone could leave."""
    mean = weights @ y / weights.sum()
    about_zero = float(np.einsum("i,i,i->", weights, y, y))
    return 1e-28 * about_zero + 1e-22 * max(about_zero - float(mean**2 * weights.sum()), 0.0)


def distinct_count(x: Array, enough: int) -> int:
    """The number of distinct values, or any number from `enough` up if there are that many."""
    head = len(np.unique(x[: 4 * enough]))
    return head if head >= enough or len(x) <= 4 * enough else len(np.unique(x))
