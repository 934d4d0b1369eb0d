"""F-tests by generalised least squares, averaged over the error model's scenarios.

Ordinary least squares lets the noisiest rows, or a slow drift, drown what the data show plainly.
"""

import numpy as np
from scipy import special

from formulavalid.dependence.error_model import ErrorModel
from formulavalid.design.term import Term
from formulavalid.families.rare import usual_squares
from formulavalid.inference.doubts import log_variance_reciprocal
from formulavalid.inference.meat import ENOUGH_ROWS
from formulavalid.inference.null_model import NullModel
from formulavalid.inference.sequence import Sequence
from formulavalid.numerics.arrays import Array
from formulavalid.numerics.linalg import row_squares


def _estimated_weights(null: NullModel, sequence: Sequence, means: Array) -> tuple[Array, Array]:
    """The factor on each test's variance, and its 1/ν, for weights that were estimated.

    To first order these are Kenward and Roger's (1997): weights that err add to the variance, and
    hide as much again from its estimate.
    """
    variance = null.errors.estimates.variance
    if variance is None:
        return np.ones(len(means)), np.zeros(len(means))
    count = len(variance.values)
    rows = slice(0, count, -(-count // ENOUGH_ROWS))
    shares = sequence.basis(rows) ** 2
    room = np.maximum(1 - shares.sum(axis=0), 1e-12)
    # What all rows have in common goes into the scale.
    changes = variance.columns(np.arange(count)[null.order][rows]) @ variance.root
    changes -= room @ changes / room.sum()
    shares = means @ shares[sequence.before :]
    shares /= shares.sum(axis=1, keepdims=True) + 1e-290
    spread = row_squares(shares @ changes)
    return 1 + 2 * (shares @ row_squares(changes) - spread), log_variance_reciprocal(spread)


def whitened_tests(
    errors: ErrorModel, term: Term, held: list[Array], tested: Array, jointly: bool = False
) -> tuple[Array, Array]:
    """F and its p-value for each `tested` column in turn, or for all `jointly`. With the `held`
    ones, they take the place of `term`."""
    fit, width, found = errors.fit, tested.shape[1], []
    null = NullModel(errors, [term], held, refit=False, in_order=True)
    means = np.full((1, width), 1 / width) if jointly else np.eye(width)
    for scenario in errors.scenarios:
        whitened = null.under(scenario)
        sequence = Sequence.beside(whitened, tested)
        dof = max(sequence.dof[-1], 1)
        scale = sequence.rss[-1] / dof
        if fit.rare_rates is not None:
            resid = whitened.whitening(fit.solution.resid[:, None])
            scale *= usual_squares(resid, fit.rare_rates) / np.sum(resid**2)
        if not fit.has_theta:
            scale = np.clip(scale, *fit.problem.scale_bounds)
            dof = 1e9 if fit.problem.scale_is_known else dof
        factor, reciprocal = _estimated_weights(null, sequence, means)
        ratios = means @ sequence.sum_sq / np.maximum(scale * factor, 1e-290)
        pvalues = special.fdtrc(width // len(means), 1 / (reciprocal + 1 / dof), ratios)
        found.append(scenario.probability * np.array([ratios, pvalues]))
    ratios, pvalues = np.sum(found, axis=0)
    return ratios, np.minimum(pvalues, 1)
