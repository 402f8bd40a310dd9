"""The compiled formula of each link, for every kernel. `curve` is a place in `links.CURVES`."""

import math

from latent_bandits.base.compiling import inlined

IDENTITY, LOG, LOGIT = range(3)


@inlined
def link_mean(curve: int, predictor: float) -> float:
    if curve == IDENTITY:
        return predictor
    return math.exp(min(predictor, 300.0)) if curve == LOG else 1 / (1 + math.exp(-predictor))


@inlined
def link_slope(curve: int, mean: float) -> float:
    """The derivative by the predictor, where the link gives `mean`."""
    return 1.0 if curve == IDENTITY else mean if curve == LOG else mean * (1 - mean)


@inlined
def shifted_link_mean(curve: int, predictor: float, before: float, shift: float) -> float:
    """The mean at `predictor`, which was `before` until the predictor moved by `shift`."""
    if curve == IDENTITY:
        return predictor
    if abs(shift) < 0.02 and (curve == LOG or before < 0.99):  # as most are, and a series is far quicker
        growth = 1 + shift * (1 + shift * (1 / 2 + shift * (1 / 6 + shift * (1 / 24 + shift / 120))))
        return before * growth if curve == LOG else before * growth / (1 + before * (growth - 1))
    return link_mean(curve, predictor)


@inlined
def hill(level: float, steepness: float) -> float:
    """As in `LevelCurve`, for a level in units of its half-saturation."""
    rise = max(level, 0.0) if steepness == 1 else max(level, 0.0) ** steepness
    return rise / (1 + rise)
