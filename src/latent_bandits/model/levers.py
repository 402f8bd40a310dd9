"""Levers: the user's names and units, and the coding in which effects are estimated."""

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.documents import Record

KINDS = ("discrete", "two-level", "continuous")
QUANTILES = (0.1, 0.5, 0.9)
_MOST_LEVELS = 8
# kurtosis - skewness² - 1 is 0 for two levels, 0.5 for three even ones and 0.8 for a uniform lever.
_TWO_LEVEL_SPREAD = 0.25


class Lever(Record):
    """One lever as a log shows it.

    Attributes:
        kind: "discrete" if `levels` are all the values seen, "two-level" if they are the medians of two
            clusters with jitter, and "continuous" if they are the 10%, 50% and 90% quantiles.
        low: The least value seen.
        high: The greatest value seen.
        centre: The coded value is (value - centre) / scale.
    """

    name: str
    kind: str
    levels: tuple[float, ...]
    low: float
    high: float
    centre: float
    scale: float

    @property
    def curved(self) -> bool:
        """Whether the log can show curvature. The jitter of a two-level lever cannot."""
        return self.kind == "continuous" or len(self.levels) > 2


def observe_lever(name: str, values: Floats) -> Lever:
    """Read a lever's levels and coding from the values that it took."""
    distinct = np.unique(values)
    low, high = float(distinct[0]), float(distinct[-1])
    if low == high:
        return Lever(name=name, kind="discrete", levels=(low,), low=low, high=high, centre=low, scale=1.0)
    mean, spread = float(values.mean()), float(values.std())
    standard = (values - mean) / spread
    if len(distinct) <= _MOST_LEVELS and np.diff(distinct).min() >= 0.02 * (high - low):
        kind, levels = "discrete", distinct
    elif np.mean(standard**4) - np.mean(standard**3) ** 2 - 1 < _TWO_LEVEL_SPREAD:
        upper = values > (low + high) / 2
        kind = "two-level"
        levels = np.array([np.quantile(values[side], 0.5, method="nearest") for side in (~upper, upper)])
    else:
        kind, levels = "continuous", np.unique(np.quantile(values, QUANTILES, method="nearest"))
        if len(levels) == 1:
            # A lever that is seldom used keeps the level at which it is.
            levels = np.sort([levels[0], np.quantile(values[values != levels[0]], 0.5, method="nearest")])
    centre, scale = (mean, spread) if kind == "continuous" else (levels[[0, -1]].mean(), np.ptp(levels) / 2)
    # A lever that is already centred keeps its zero, about which the paper's model has no additive terms.
    if abs(centre) < scale / 4:
        centre = 0.0
    return Lever(
        name=name, kind=kind, levels=tuple(levels.tolist()), low=low, high=high, centre=centre, scale=scale
    )


def coding_matrix(centres: Floats, scales: Floats) -> Floats:
    """The matrix that takes (action, 1) to (coded action, 1)."""
    matrix = np.diag(np.append(1 / scales, 1.0))
    matrix[:-1, -1] = -centres / scales
    return matrix
