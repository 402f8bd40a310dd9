"""Covariances in the form that draws and intervals use."""

import numpy as np
from scipy.linalg import cholesky

from latent_bandits.base.arrays import Floats


def covariance_factor(covariance: Floats) -> Floats:
    """A triangular square root."""
    sizes = np.sqrt(np.abs(covariance.diagonal()))
    correlation = covariance / np.outer(*[np.where(sizes > 0, sizes, 1)] * 2)
    # Rounding can leave a singular covariance slightly indefinite.
    jitter = 1e-12
    while True:
        try:
            factor: Floats = sizes[:, None] * cholesky(correlation + jitter * np.eye(len(sizes)), lower=True)
        except np.linalg.LinAlgError:
            jitter *= 100
        else:
            return factor
