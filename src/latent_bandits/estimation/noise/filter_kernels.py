"""The Kalman filter and smoother for a random walk, plus an AR(1) process, plus independent noise.

`layout` has a row for each point: the rounds since the last (0 starts a series), the point's variance, the
series' usual variance, and whether the level jumps there. `settings` are the AR's share of the variance, its
correlation, and the variance of the walk's step.
"""

import math

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel

# A level that is unknown has this many times the variance of a point.
DIFFUSE = 1e7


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
