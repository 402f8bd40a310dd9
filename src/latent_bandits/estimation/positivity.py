"""Keeping the effects of some levers from falling below zero."""

from collections.abc import Collection

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.design import Design


def marginal_effects(design: Design, levers: Collection[int], actions: Floats) -> Floats:
    """Rows φ for which φᵀθ is a lever's slope at one lag, while one of the coded `actions` is held."""
    lag, now, then = design.columns
    rows = []
    for action in actions:
        signals = np.concatenate([action, [1], np.zeros(design.controls)])
        for lever in levers:
            as_earlier = (then == lever) * signals[now] * (lag == np.arange(design.lags + 1)[:, None])
            as_earlier[0] += (now == lever) * signals[then]
            rows.append(as_earlier)
    return np.concatenate(rows)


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
