"""The power of a paired switchback test, and the size that reaches a wanted one."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import chdtri, nctdtr, stdtrit

from latent_bandits.advice.goal import LEVEL
from latent_bandits.base.arrays import Floats

MOST_PAIRS = 10**9
_SPARE_PAIRS = 3
_QUANTILES = (np.arange(20) + 0.5) / 20


def power_of(pairs: float, effect: Floats | float, levers: int = 1, level: float = LEVEL) -> float:
    """The chance that a lever's interval lies beyond 0, if its `effect` is so many deviations of a pair.

    Several effects are taken to be equally likely.
    """
    if (freedom := pairs - levers) < _SPARE_PAIRS:
        return 0.0
    missed = nctdtr(freedom, effect * math.sqrt(pairs), stdtrit(freedom, (1 + level) / 2))
    return float(1 - np.nan_to_num(missed).mean())


def likely_effects(effect: float, freedom: float) -> Floats | float:
    """What an effect may truly be, in deviations that were estimated with so many degrees of freedom."""
    return effect if math.isinf(freedom) else effect * np.sqrt(chdtri(freedom, _QUANTILES) / freedom)


def least(enough: Callable[[int], bool]) -> int:
    """The least whole number from 1 that is `enough`, or `MOST_PAIRS`."""
    low, high = 0, MOST_PAIRS
    while low + 1 < high:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def rounds_to_detect(lift: float, power: float = 0.8) -> int:
    """Without carry-over, for a lift of so many standard deviations of the noise."""
    return 2 * least(lambda pairs: power_of(pairs, lift / math.sqrt(2)) >= power)
