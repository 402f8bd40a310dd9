"""Keeping the effects of some levers from falling below zero."""

from collections.abc import Collection

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from latent_bandits.base.arrays import Floats
from latent_bandits.model.terms.conditions import Modifiers
from latent_bandits.model.terms.lag_design import LagDesign
from latent_bandits.model.terms.term import TermSum

_RIGID = 1e-4


def marginal_effects(terms: TermSum, levers: Collection[int], signals: Floats) -> Floats:
    """Rows φ for which φᵀθ is a lever's slope at one lag, at the edges of what the log's `signals` cover."""
    p = terms.of_kind(LagDesign)[0][0].levers
    modifiers = [p + 1 + own for term, _ in terms.of_kind(Modifiers) for own in term.controls]
    edges = np.concatenate([pick(signals[:, modifiers], axis=0) for pick in (np.argmin, np.argmax)])
    expansion = terms.expansion(p, np.eye(terms.unknowns), signals[edges])
    tensor, rows = expansion.tangent(), []
    for summary in (np.min, np.mean, np.max):
        held = summary(signals[:, : p + 1], axis=0)
        for lever in levers:
            slopes = (tensor[..., lever] @ held).T
            slopes[0] += (tensor[:, :, lever] @ held).sum(axis=1)
            rows += [slopes, slopes[0] + expansion.by_round[..., lever].T]
    return np.unique(np.concatenate(rows), axis=0)


def constrained(mean: Floats, covariance: Floats, rows: Floats) -> Floats:
    """The likeliest coefficients for which `rows` times them is nowhere negative."""
    if (rows @ mean).min() >= 0:
        return mean
    moves = rows @ covariance
    sizes = np.sqrt(np.maximum((moves * rows).sum(axis=1), 0))
    # A slope that the coefficients can hardly move, as far out in the lags, must not move them without end.
    movable = sizes > _RIGID * sizes.max()
    if not movable.any():
        return mean
    margin = 1e-6 * np.abs(rows @ mean).max() / sizes.max()
    rows, moves = (part[movable] / sizes[movable, None] for part in (rows, moves))
    # The dual problem is least squares with multipliers that are not negative. It aims just above zero.
    factor = np.linalg.cholesky(moves @ rows.T + 1e-9 * np.eye(len(rows)))
    shortfall = solve_triangular(factor, margin - rows @ mean, lower=True)
    multipliers = nnls(factor.T, shortfall, maxiter=50 * len(rows))[0]
    return np.asarray(mean + multipliers @ moves)
