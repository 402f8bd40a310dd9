"""Robust errors: which rewards are wild, and how little the far ones count."""

import numpy as np

from latent_bandits.base.arrays import Bools, Floats

# Wild residuals are this many robust deviations out, and this many times the largest of the others.
_FAR, _GAP = 6.0, 2.0
_MOST_WILD_SHARE = 0.05
_HUBER, _SKEWED = 3.0, 1.25


def robust_deviation(values: Floats) -> float:
    """The standard deviation, if the values are normal but for a few."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def wild_residuals(residuals: Floats, least: float, before: Bools) -> Bools:
    """Those above `least` that a gap separates from the rest. The long tail of real sales has no gap.

    One more gap is crossed than `before`, since a wild reward that is still fitted bends the others'
    residuals.
    """
    sizes = np.abs(residuals - np.median(residuals))
    most = max(int(_MOST_WILD_SHARE * len(sizes)), 1)
    top = np.sort(np.partition(sizes, -most - 1)[-most - 1 :])[::-1]
    far = top[:-1] > max(_FAR * robust_deviation(residuals), least)
    gaps = np.flatnonzero(far & (top[:-1] > _GAP * top[1:]))
    if not len(gaps):
        return np.zeros(len(sizes), dtype=bool)
    further = gaps[gaps >= before.sum()]
    return np.asarray(sizes >= top[further[0] if len(further) else gaps[-1]])


def huber_weights(residuals: Floats) -> Floats:
    """All 1 if the residuals are skewed, as weighting one tail down would bias the mean."""
    low, middle, high = np.quantile(residuals, [0.03, 0.5, 0.97])
    limit = _HUBER * robust_deviation(residuals)
    if limit == 0 or max(high - middle, middle - low) > _SKEWED * min(high - middle, middle - low):
        return np.ones(len(residuals))
    return np.asarray(limit / np.maximum(np.abs(residuals - middle), limit))
