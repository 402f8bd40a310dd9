"""Keeping sums of squares and covariances within what floating point can hold."""

import math

import numpy as np
from scipy.linalg import cholesky

from latent_bandits.base.arrays import Floats


def binary_scale(*arrays: Floats) -> float:
    """A power of two just above the largest entry, or 1 if all are 0. Dividing by it changes no digit."""
    largest = max(np.abs(array).max(initial=0.0) for array in arrays)
    return math.ldexp(1.0, math.frexp(largest)[1])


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
