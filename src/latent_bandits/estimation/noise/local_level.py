"""A level that drifts and jumps under correlated noise: its Kalman filter, and fitting it to residuals."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel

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
# A level that is unknown has this many times the variance of a point.
DIFFUSE = 1e7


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


@kernel
def gains_of(layout: Floats, settings: Floats, first_variance: float) -> Floats:
    """For each point: the AR's decay, two gains, 1 / the innovation's deviation, and the state's variance."""
    share, correlation, drift = settings
    gains = np.empty((len(layout), 7))
    level = mixed = short = 0.0
    for t in range(len(layout)):
        gap, variance, usual, jumps = layout[t, 0], layout[t, 1], layout[t, 2], layout[t, 3]
        decay = correlation if gap == 1 else 0.0 if gap == 0 else correlation**gap
        level = first_variance * usual if gap == 0 else level + (gap * drift + jumps * DIFFUSE) * usual
        mixed *= decay
        short = decay * decay * short + (1 - decay * decay) * share * usual
        total = level + 2 * mixed + short + max(variance - share * usual, (1 - share) * variance)
        to_level, to_short = (level + mixed) / total, (mixed + short) / total
        gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3] = decay, to_level, to_short, 1 / math.sqrt(total)
        gains[t, 4], gains[t, 5], gains[t, 6] = level, mixed, short
        level, mixed, short = (
            level - to_level * (level + mixed),
            mixed - to_level * (mixed + short),
            short - to_short * (mixed + short),
        )
    return gains


@kernel
def whiten(rows: Floats, gains: Floats, series: Ints, levels: Floats, shorts: Floats) -> None:
    """Replace each row by its standardised innovation. The states, a row for each series, carry on."""
    for t in range(len(rows)):
        row, level, short = rows[t], levels[series[t]], shorts[series[t]]
        decay, to_level, to_short, scale = gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3]
        for j in range(len(row)):
            innovation = row[j] - level[j] - decay * short[j]
            level[j] += to_level * innovation
            short[j] = decay * short[j] + to_short * innovation
            row[j] = scale * innovation


@kernel
def likelihood_terms(layout: Floats, settings: Floats, values: Floats) -> tuple[float, float]:
    """The sum of the squared innovations of all columns, and the log determinant of the covariance."""
    gains = gains_of(layout, settings, DIFFUSE)
    level, short = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    square = determinant = 0.0
    for t in range(len(values)):
        decay, to_level, to_short, scale = gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3]
        determinant -= 2 * math.log(scale)
        for j in range(values.shape[1]):
            if layout[t, 0] == 0:
                level[j] = values[t, j]
            innovation = values[t, j] - level[j] - decay * short[j]
            level[j] += to_level * innovation
            short[j] = decay * short[j] + to_short * innovation
            square += (scale * innovation) ** 2
    return square, determinant


@kernel
def reverting_deviance(layout: Floats, settings: Floats, values: Floats, persistence: float) -> float:
    """-2 log likelihood of a centred series after its first point, if its level has this `persistence`."""
    share, correlation, drift = settings
    usual = layout[0, 2]
    level, mixed, short = usual * min(drift / max(1 - persistence**2, 1e-300), DIFFUSE), 0.0, 0.0
    slow = fast = square = determinant = 0.0
    for t in range(len(values)):
        gap, variance = layout[t, 0], layout[t, 1]
        kept, decay = persistence**gap, correlation**gap if t else 0.0
        level, mixed = kept * kept * level + gap * drift * usual, kept * decay * mixed
        short = decay * decay * short + (1 - decay * decay) * share * usual
        total = level + 2 * mixed + short + max(variance - share * usual, (1 - share) * variance)
        to_level, to_short = (level + mixed) / total, (mixed + short) / total
        innovation = values[t] - kept * slow - decay * fast
        slow, fast = kept * slow + to_level * innovation, decay * fast + to_short * innovation
        level, mixed, short = (
            level - to_level * (level + mixed),
            mixed - to_level * (mixed + short),
            short - to_short * (mixed + short),
        )
        if t:
            square, determinant = square + innovation**2 / total, determinant + math.log(total)
    return (len(values) - 1) * math.log(square + 1e-300) + determinant


@kernel
def smoothed(layout: Floats, settings: Floats, values: Floats) -> Floats:
    """For each point: the level, the AR part, and de Jong and Penzer's tests of a shift and an outlier."""
    gains, result = gains_of(layout, settings, DIFFUSE), np.empty((len(values), 4))
    level = short = 0.0
    for t in range(len(values)):
        level, short = values[t] if layout[t, 0] == 0 else level, gains[t, 0] * short
        innovation = values[t] - level - short
        result[t, 0], result[t, 1], result[t, 2] = level, short, innovation
        level, short = level + gains[t, 1] * innovation, short + gains[t, 2] * innovation
    r0 = r1 = n00 = n01 = n11 = 0.0
    for t in range(len(values) - 1, -1, -1):
        decay, k0, k1, precision = gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3] ** 2
        surprise = result[t, 2] * precision - k0 * r0 - k1 * r1
        m0, m1 = n00 * k0 + n01 * k1, n01 * k0 + n11 * k1
        doubt = precision + k0 * m0 + k1 * m1
        r0, r1 = r0 + surprise, r1 + surprise
        n00, n01, n11 = n00 - 2 * m0 + doubt, n01 - m0 - m1 + doubt, n11 - 2 * m1 + doubt
        result[t, 0] += gains[t, 4] * r0 + gains[t, 5] * r1
        result[t, 1] += gains[t, 5] * r0 + gains[t, 6] * r1
        result[t, 2], result[t, 3] = (
            r0 / math.sqrt(max(n00, 1e-300)),
            surprise / math.sqrt(max(doubt, 1e-300)),
        )
        r1, n01, n11 = decay * r1, decay * n01, decay * decay * n11
        if layout[t, 0] == 0:
            r0 = n00 = 0.0
    return result


@kernel
def split_dates(rows: Floats, units: Ints, offsets: Floats, weights: Floats, starts: Ints) -> Floats:
    """Take each unit's offset off its rows, and then each date's weighted mean, which is returned."""
    means = np.zeros((len(starts) - 1, rows.shape[1]))
    for date in range(len(means)):
        mean, total = means[date], weights[starts[date] : starts[date + 1]].sum()
        for t in range(starts[date], starts[date + 1]):
            row, offset, share = rows[t], offsets[units[t]], weights[t] / total
            for j in range(len(row)):
                row[j] -= offset[j]
                mean[j] += share * row[j]
        for t in range(starts[date], starts[date + 1]):
            row = rows[t]
            for j in range(len(row)):
                row[j] -= mean[j]
    return means
