"""Slow, plain versions of what the package computes fast."""

from itertools import combinations, pairwise, product

import numpy as np


def hinges(x, breaks, flat=None):
    gaps = x[:, None] - np.asarray(breaks, float)
    if flat:
        return np.maximum(gaps if flat == "left" else -gaps, 0)
    return np.column_stack([x, np.maximum(gaps, 0)])


def rss(design, y, weights=None):
    root = np.sqrt(np.ones(len(y)) if weights is None else weights)
    coef = np.linalg.lstsq(design * root[:, None], y * root)[0]
    return float(np.sum(((y - design @ coef) * root) ** 2))


def allowed(x, breaks, min_size):
    edges = [x.min(), *breaks, x.max()]
    segments = [x[(low <= x) & (x <= high)] for low, high in pairwise(edges)]
    return all(len(own) >= min_size and len(set(own)) >= 2 for own in segments)


def best_rss(x, y, count, min_size, others=None, weights=None, flat=None):
    """Every way to put the breaks on an x or between two, each by its own least-squares fit."""
    others = np.ones((len(x), 1)) if others is None else others
    root = np.sqrt(np.ones(len(y)) if weights is None else weights)
    distinct, best = np.unique(x), np.inf
    for cells in combinations(range(len(distinct) - 1), count):
        for inside in product((False, True), repeat=count):
            breaks = distinct[list(cells)]
            if any(inside):
                steps = (x[:, None] > breaks)[:, list(inside)]
                design = np.column_stack([others, hinges(x, breaks, flat), steps])
                coef = np.linalg.lstsq(design * root[:, None], y * root)[0]
                bends = coef[-count - sum(inside) : -sum(inside)][list(inside)]
                shift = np.zeros(count)
                shift[list(inside)] = -coef[-sum(inside) :] / np.where(bends == 0, 1, bends)
                breaks = breaks + np.clip(shift, 0, np.diff(distinct)[list(cells)])
            if allowed(x, breaks, min_size):
                best = min(
                    best, rss(np.column_stack([others, hinges(x, breaks, flat)]), y, weights)
                )
    return best


def restricted_loglike(y, X, Z, ratios):
    """The REML log likelihood at each variance ratio, from the n × n covariance matrix."""
    values, vectors = np.linalg.eigh(Z @ Z.T)
    y, X, dof = y @ vectors, vectors.T @ X, len(y) - X.shape[1]
    variances = 1 + np.asarray(ratios)[:, None] * np.maximum(values, 0)
    information = np.einsum("ni,gn,nj->gij", X, 1 / variances, X)
    score = (y / variances) @ X
    explained = np.einsum("gi,gi->g", score, np.linalg.solve(information, score[..., None])[..., 0])
    q = (y**2 / variances).sum(axis=1) - explained
    log_dets = np.log(variances).sum(axis=1) + np.linalg.slogdet(information)[1]
    return -(log_dets + dof * (1 + np.log(2 * np.pi * q / dof))) / 2


def jump_columns(x, breaks, sloped):
    after = (x[:, None] >= np.asarray(breaks, float)).astype(float)
    return np.column_stack([after, x, after * x[:, None]]) if sloped else after


def jump_places(x, count, min_size, sloped, within=(-np.inf, np.inf)):
    """Every allowed set of first x."""
    for breaks in combinations(
        [at for at in np.unique(x)[1:] if within[0] <= at <= within[1]], count
    ):
        segments = [
            x[(low <= x) & (x < high)] for low, high in pairwise([-np.inf, *breaks, np.inf])
        ]
        if all(len(own) >= min_size and len(set(own)) > sloped for own in segments):
            yield breaks
