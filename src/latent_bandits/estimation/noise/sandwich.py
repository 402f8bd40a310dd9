"""The covariance of Xᵀe when the errors e are not what the model takes them to be."""

import numpy as np

from latent_bandits.base.arrays import Floats, Ints

# With this many units, each is a cluster. With fewer, clusters are windows of time.
MANY_UNITS = 30
_STEPS_PER_WINDOW = 4


class WindowedScores:
    """Newey and West's estimate, from scores summed over overlapping windows of about 2√`dates` dates.

    The units of one date fall in one window, so the shocks that they share count as in Driscoll and Kraay's.
    """

    def __init__(self, dates: int, unknowns: int) -> None:
        self._dates, self._step = dates, max(int(2 * np.sqrt(dates) / _STEPS_PER_WINDOW), 1)
        self._sums = np.zeros((-(-dates // self._step) + _STEPS_PER_WINDOW, unknowns))

    def add(self, dates: Ints, scores: Floats) -> None:
        """`dates` count from 0, and never fall."""
        places = dates // self._step
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        self._sums[places[starts]] += np.add.reduceat(scores, starts)

    def covariance(self, independent: Floats) -> Floats:
        """Few windows give a noisy estimate, so it is widened, and leans on that for independent errors."""
        windows = np.sum([np.roll(self._sums, shift, axis=0) for shift in range(_STEPS_PER_WINDOW)], axis=0)
        share = min(self._step * _STEPS_PER_WINDOW / self._dates, 1.0)
        lean = min(2 * share, 1.0)
        windowed = windows.T @ windows * ((1 + 1.3 * share) ** 2 / _STEPS_PER_WINDOW)
        covariance: Floats = (1 - lean) * windowed + lean * independent
        return covariance


def design_effect(columns: Floats, errors: Floats) -> float:
    """How many times noisier the effect of the worst of `columns` is than independent errors would make it.

    It is 1 unless chance does not explain that. It is large if shocks come just when the levers switch.
    """
    width = max(round(len(errors) ** (1 / 3)), 1)
    expected = np.square(columns).sum(axis=0) * np.mean(errors**2)
    running = np.cumsum(np.pad(columns * errors[:, None], [(width, width), (0, 0)]), axis=0)
    found = np.square(running[width:] - running[:-width]).sum(axis=0) / width
    ratio = float((found / np.where(expected > 0, expected, np.inf)).max())
    return ratio if ratio > 1.2 + 3 * np.sqrt(2 * width / len(errors)) else 1.0
