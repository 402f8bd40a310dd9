"""Keeping squares from underflowing, whatever the units."""

import math

import numpy as np

from latent_bandits.base.arrays import Floats


def binary_scale(*arrays: Floats) -> float:
    """A power of two just above the largest entry, or 1 if all are 0. Dividing by it changes no digit."""
    largest = max(np.abs(array).max(initial=0.0) for array in arrays)
    return math.ldexp(1.0, math.frexp(largest)[1])
