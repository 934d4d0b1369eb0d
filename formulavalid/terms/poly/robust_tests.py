"""Each degree's t² and p-value under the error model."""

import numpy as np
from scipy import special

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.effects.fitted_model import FittedModel
from formulavalid.inference.doubts import log_variance_reciprocal
from formulavalid.inference.meat import ENOUGH_ROWS
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.wald import wald_table
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import column_squares, invert_upper, row_squares, upper_factor
from formulavalid.terms.poly.sequence import Sequence
from formulavalid.terms.poly.term import Polynomial


def wald_tests(model: FittedModel, term: Polynomial) -> tuple[Array, Array]:
    """Of each degree's coefficient in the fit of that degree, which is a combination of its own
    and the higher ones' in the full fit."""
    fit, span = model.fit, model.fit.span(term)
    # With the degrees reversed, each is freed of those above it.
    whitening = invert_upper(upper_factor(model.covariance.model_root[span][::-1].T)).T
    contrasts = np.zeros((term.degree, len(fit.solution.coef)))
    contrasts[:, span] = whitening[::-1, ::-1]
    table = wald_table(fit, model.covariance, contrasts, 0.05)
    return np.asarray(table["statistic"]) ** 2, np.asarray(table["pvalue"])


def _estimated_weights(null: NullModel, sequence: Sequence) -> tuple[Array, Array]:
    """The factor on each degree's variance, and its 1/ν, for weights that were estimated.

    To first order these are Kenward and Roger's (1997): weights that err add to the variance, and
    hide as much again from its estimate.
    """
    variance = null.errors.estimates.variance
    if variance is None:
        return np.ones(len(sequence.coef)), np.zeros(len(sequence.coef))
    count = len(variance.values)
    rows = slice(0, count, -(-count // ENOUGH_ROWS))
    shares = sequence.basis(rows) ** 2
    room = np.maximum(1 - shares.sum(axis=0), 1e-12)
    # What all rows have in common goes into the scale.
    changes = variance.columns(np.arange(count)[null.order][rows]) @ variance.root
    changes -= room @ changes / room.sum()
    shares = shares[sequence.before :]
    shares /= shares.sum(axis=1, keepdims=True) + 1e-290
    spread = column_squares(changes.T @ shares.T)
    return 1 + 2 * (shares @ row_squares(changes) - spread), log_variance_reciprocal(spread)


def whitened_tests(errors: ErrorModel, term: Polynomial) -> tuple[Array, Array]:
    """By generalised least squares, averaged over the scenarios.

    Ordinary least squares lets the noisiest rows drown a curve that the others show plainly.
    """
    fit, powers = errors.fit, errors.fit.block(term).to_array()
    null, found = NullModel(errors, [term], [], refit=False, in_order=True), []
    for scenario in errors.scenarios:
        sequence = Sequence.beside(null.under(scenario), powers)
        dof = max(sequence.dof[-1], 1)
        scale = sequence.rss[-1] / dof
        if not fit.has_theta:
            scale = np.clip(scale, *fit.problem.scale_bounds)
            dof = np.inf if fit.problem.scale_is_known else dof
        factor, reciprocal = _estimated_weights(null, sequence)
        squares = sequence.sum_sq / np.maximum(scale * factor, 1e-290)
        pvalues = 2 * special.stdtr(1 / (reciprocal + 1 / min(dof, 1e9)), -np.sqrt(squares))
        found.append(scenario.probability * np.array([squares, pvalues]))
    squares, pvalues = np.sum(found, axis=0)
    return squares, np.minimum(pvalues, 1)
