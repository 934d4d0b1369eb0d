"""The likelihood of one variance ratio γ, from the eigenvalues ξ of its projected Z′Z.

With z the response's coordinates along those eigenvectors, the penalised RSS falls by
Σ z² γξ/(1 + γξ) and log|V| rises by Σ log(1 + γξ). A grid over γ therefore costs almost nothing,
and finds the global optimum where an optimiser can stop at a local one.
"""

import numpy as np

from formulavalid.numerics.arrays import Array


def directions(gram: Array, reference: float = 0.0) -> tuple[Array, Array]:
    """The eigenvalues of `gram` that rise above rounding error, largest first, and vectors.

    `reference` is the size of the matrix before anything was projected out of it.
    """
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * max(values.max(initial=0.0), reference, 1e-290)
    return values[kept][::-1], vectors[:, kept][:, ::-1]


def ratio_grid(eigenvalues: Array, step: float = 0.2) -> Array:
    """Ratios from zero, through hardly any smoothing effect, to hardly any penalty."""
    if not len(eigenvalues):
        return np.zeros(1)
    top, bottom = np.log(eigenvalues[0]), np.log(eigenvalues[-1])
    return np.concatenate([[0.0], np.exp(np.arange(-9, top - bottom + 14, step) - top)])


def profile(eigenvalues: Array, ratios: Array) -> tuple[Array, Array]:
    """For each ratio: the share of each z² that is explained (ratios, J), and log|V|."""
    products = ratios[:, None] * eigenvalues
    return products / (1 + products), np.log1p(products).sum(axis=1)


def likelihood_ratio(
    squares: Array, total: Array | float, dof: float, shares: Array, log_dets: Array
) -> Array:
    """Twice the gain in restricted log likelihood at each ratio, for rows of z² in `squares`."""
    left = 1 - (squares / np.reshape(total, (-1, 1))) @ shares.T
    return np.asarray(-dof * np.log(np.maximum(left, 1e-16)) - log_dets)


def signed(vectors: Array) -> Array:
    """Eigenvectors with signs that rounding error does not decide."""
    return np.asarray(vectors * np.where(np.cos(np.arange(len(vectors))) @ vectors < 0, -1.0, 1.0))
