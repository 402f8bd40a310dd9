"""Keeping the effects of some levers from falling below zero."""

from collections.abc import Collection

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from latent_bandits.base.arrays import Floats
from latent_bandits.model.terms.lag_design import LagDesign


def marginal_effects(design: LagDesign, levers: Collection[int], signals: Floats) -> Floats:
    """Rows φ for which φᵀθ is a lever's slope at one lag, at the edges of what the log's `signals` cover."""
    (lag, now, then), p = design.columns, design.levers
    modifiers = p + 1 + np.array(design.modifiers, dtype=np.int64)
    edges = [pick(signals[:, modifiers], axis=0) for pick in (np.argmin, np.argmax)]
    contexts = np.unique(signals[np.concatenate(edges)][:, modifiers], axis=0)
    rows = []
    for summary in (np.min, np.mean, np.max):
        held = np.concatenate([summary(signals[:, :p], axis=0), [1], np.zeros(design.controls)])
        for lever in levers:
            slopes = (then == lever) * held[now] * (lag == np.arange(design.lags + 1)[:, None])
            slopes[0] += (now == lever) * held[then]
            rows.append(slopes)
            for context in contexts:
                shifted = np.zeros(len(held))
                shifted[modifiers] = context
                rows.append(slopes[:1] + (now == lever) * shifted[then])
    return np.unique(np.concatenate(rows), axis=0)


def constrained(mean: Floats, covariance: Floats, rows: Floats) -> Floats:
    """The likeliest coefficients for which `rows` times them is nowhere negative."""
    if (rows @ mean).min() >= 0:
        return mean
    moves = rows @ covariance
    sizes = np.sqrt(np.maximum((moves * rows).sum(axis=1), 0))
    rows, moves = (part[sizes > 0] / sizes[sizes > 0, None] for part in (rows, moves))
    # The dual problem is least squares with multipliers that are not negative. It aims just above zero.
    factor = np.linalg.cholesky(moves @ rows.T + 1e-9 * np.eye(len(rows)))
    shortfall = solve_triangular(factor, 1e-6 * np.abs(rows @ mean).max() - rows @ mean, lower=True)
    multipliers = nnls(factor.T, shortfall, maxiter=50 * len(rows))[0]
    return np.asarray(mean + multipliers @ moves)
