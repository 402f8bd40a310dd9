"""Fitting a level that drifts and jumps, under correlated noise, to one or more series of residuals."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.noise.filter_kernels import (
    DIFFUSE,
    gains_of,
    likelihood_terms,
    reverting_deviance,
    smoothed,
)

# A grid is fine enough, since estimates change little with these, and it has no trouble at its edges.
_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.92, 0.99)
_CORRELATIONS = (-0.6, -0.3, 0.25, 0.5, 0.7, 0.83, 0.91, 0.96)
_DRIFTS = (0.0, *10.0 ** np.arange(-6, 3.1, 1 / 3))
_SIZES = (len(_SHARES), len(_CORRELATIONS), len(_DRIFTS))
_FIRST_GUESSES = list(itertools.product((0, 3, 5), (3, 6), (0, 7, 13, 19)))
# The nats by which the likelihood must favour correlated noise, and drift.
_CORRELATION_PRICE, _DRIFT_PRICE = 2.0, 1.0
# A random walk seems to revert by this many nats in one log of ten, as in the test of Dickey and Fuller.
_REVERSION_PRICE, _PERSISTENCES = 2.5, (1.0, 0.999, 0.998, 0.995, 0.99, 0.98, 0.96)
_CLEAR_SHIFT, _MOST_SHIFTS, _EDGE = 5.0, 6, 4
_MOST_POINTS = 20_000


def layout_of(series: Ints, times: Ints, variances: Floats, usual: Floats | float) -> Floats:
    """What the filter needs to know of points that are in order of series and time."""
    layout = np.zeros((len(times), 4))
    layout[:, 0] = np.where(np.diff(series, prepend=-1) == 0, np.diff(times, prepend=0), 0)
    layout[:, 1], layout[:, 2] = variances, usual
    return layout


@dataclass(frozen=True)
class LocalLevel:
    """The settings of the filter.

    Attributes:
        place: On the grid of settings.
        variance: That of a point of weight 1.
    """

    place: tuple[int, ...] = (0, 3, 0)
    variance: float = 1.0

    @property
    def settings(self) -> Floats:
        share, correlation, drift = self.place
        return np.array([_SHARES[share], _CORRELATIONS[correlation], _DRIFTS[drift]])

    def gains(self, layout: Floats, *, known_start: bool = False) -> Floats:
        return gains_of(layout, self.settings, 0.0 if known_start else DIFFUSE)

    def smoothed(self, layout: Floats, values: Floats) -> Floats:
        """For each point: the level, the correlated noise, and the signs of a shift and of an outlier."""
        return smoothed(layout, self.settings, np.ascontiguousarray(values))

    def refitted(self, layout: Floats, values: Floats, independent_share: float = 1.0) -> Self:
        """By maximum likelihood on the last points. Only `independent_share` of them count as free."""
        layout, values = layout[-_MOST_POINTS:].copy(), np.ascontiguousarray(values[-_MOST_POINTS:])
        layout[0, 0] = 0
        freedom = max(np.count_nonzero(layout[:, 0]) - layout[:, 3].sum(), 1)
        tried: dict[tuple[int, ...], tuple[float, float]] = {}

        def loss(place: tuple[int, ...]) -> float:
            if place not in tried:
                square, determinant = likelihood_terms(layout, LocalLevel(place).settings, values)
                variance = max(square / freedom, 1e-300)
                price = _CORRELATION_PRICE * (place[0] > 0) + _DRIFT_PRICE * (place[2] > 0)
                tried[place] = (
                    independent_share * (freedom * math.log(variance) + determinant) / 2 + price,
                    variance,
                )
            return tried[place][0]

        best = min([self.place, *_FIRST_GUESSES], key=loss)
        while loss(nearby := min(_neighbours(best), key=loss)) < loss(best) - 0.01:
            best = nearby
        return type(self)(best, tried[best][1] / independent_share)

    def persistence(self, layout: Floats, values: Floats) -> float:
        """The share of its distance from the mean that one series' level keeps from round to round.

        It is 1 unless the level clearly keeps coming back, and then a forecast should not carry it on for
        ever.
        """
        if not self.settings[2] or layout[:, 3].any():
            return 1.0
        layout, centred = layout[-_MOST_POINTS:].copy(), values[-_MOST_POINTS:] - values.mean()
        layout[0, 0] = 0

        def loss(persistence: float) -> float:
            deviances = (
                reverting_deviance(layout, self.settings * [1, 1, faster], centred, persistence)
                for faster in (1, 2, 4)
            )
            return min(deviances) / 2 + _REVERSION_PRICE * (persistence < 1)

        return min(_PERSISTENCES, key=loss)

    def with_shifts(self, layout: Floats, values: Floats) -> tuple[Self, Ints]:
        """Refitted with the points at which one series clearly jumps, and stays."""
        layout, level = layout.copy(), self.refitted(layout, values)
        for _ in range(_MOST_SHIFTS if len(layout) > 4 * _EDGE else 0):
            shift, outlier = np.abs(level.smoothed(layout, values[:, 0])[:, 2:]).T
            lasting = (shift > np.maximum(outlier, np.roll(outlier, 1))) & (layout[:, 3] == 0)
            signs = np.where(lasting, shift, 0)[_EDGE:-_EDGE]
            if signs.max() <= _CLEAR_SHIFT * math.sqrt(level.variance):
                break
            layout[_EDGE + signs.argmax(), 3] = 1
            level = level.refitted(layout, values)
        return level, np.flatnonzero(layout[:, 3])


def _neighbours(place: tuple[int, ...]) -> list[tuple[int, ...]]:
    """A step along one or two axes, and the same without drift or without correlation."""
    moves = (move for move in itertools.product((-1, 0, 1), repeat=3) if 0 in move)
    near = [tuple(map(sum, zip(place, move, strict=True))) for move in moves]
    near += [(0, *place[1:]), (*place[:2], 0), (1, 1, place[2]), (2, 2, place[2])]
    return [one for one in near if all(0 <= index < size for index, size in zip(one, _SIZES, strict=True))]
