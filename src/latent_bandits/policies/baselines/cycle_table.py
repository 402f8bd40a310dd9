"""Every short cycle of actions, with the mean row of the regression while it is repeated."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import frozen
from latent_bandits.base.errors import LimitError
from latent_bandits.model.action_sets import MAX_MENU, ActionSet
from latent_bandits.model.terms.lag_design import LagDesign, signals_of

MAX_CYCLES = MAX_MENU
MAX_TABLE = 2**24


@dataclass(frozen=True, eq=False)
class CycleTable:
    """Cycles in groups that the regression cannot tell apart, such as u and -u in the paper's model.

    Attributes:
        features: Each group's mean row, of shape (groups, unknowns).
        words: Each cycle's places among the set's vectors, padded with -1. Shorter cycles come first.
        groups: The group of each cycle.
    """

    features: Floats
    words: Ints
    groups: Ints

    def ways_to_play(self, group: int) -> Ints:
        """Every rotation of the group's shortest cycles: shape (ways, period)."""
        words = self.words[self.groups == group]
        periods = (words >= 0).sum(axis=1)
        shortest = words[periods == periods[0], : periods[0]]
        return np.concatenate([np.roll(shortest, -shift, axis=1) for shift in range(periods[0])])


def scaled_signals(actions: Floats, action_set: ActionSet) -> Floats:
    """(action, 1) for each round, with each lever within [-1, 1] whatever its unit."""
    return signals_of(actions / np.where(action_set.magnitudes > 0, action_set.magnitudes, 1))


# The runs of an experiment differ in their seeds, and share a table.
@lru_cache(maxsize=2)
def cycle_table(action_set: ActionSet, max_period: int, design: LagDesign) -> CycleTable:
    """The cycles of up to `max_period` rounds, less rotations and repetitions of others."""
    longest = max_period if action_set.size > 1 else 1
    _check_size(action_set.size, longest, design.unknowns)
    signals = scaled_signals(action_set.vectors, action_set)
    by_period = [_distinct_cycles(action_set.size, period) for period in range(1, longest + 1)]
    features = np.concatenate([_mean_rows(design, signals[words]) for words in by_period])
    # Rows are sorted far faster as bytes. Adding zero turns -0.0 into 0.0.
    keys = np.ascontiguousarray(features.round(12) + 0.0).view(f"V{8 * design.unknowns}").ravel()
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    padded = [
        np.pad(words, [(0, 0), (0, longest - words.shape[1])], constant_values=-1) for words in by_period
    ]
    return CycleTable(frozen(features[firsts]), np.concatenate(padded), groups)


def _check_size(actions: int, max_period: int, unknowns: int) -> None:
    """Count the cycles without listing them. Each sequence of n actions repeats a cycle that divides n."""
    most, counts = min(MAX_CYCLES, MAX_TABLE // unknowns), dict[int, int]()
    for period in range(1, max_period + 1):
        repeats = sum(shorter * count for shorter, count in counts.items() if period % shorter == 0)
        counts[period] = (actions**period - repeats) // period
        if (cycles := sum(counts.values())) > most:
            remedy = f"max_period={period - 1}, fewer actions" if period > 1 else "fewer actions"
            raise LimitError(
                f"block-optimism tries every cycle, and with {unknowns:,} features takes at most {most:,}, "
                f"but {actions:,} actions make {cycles:,} with a period of up to {period}. "
                f"Use {remedy} or ThompsonSampling."
            )


def _distinct_cycles(actions: int, period: int) -> Ints:
    """The Lyndon words: read as numbers, they are below all of their own rotations."""
    numbers = np.arange(actions**period)
    for shift in range(1, period):
        head, tail = np.divmod(numbers, actions**shift)
        numbers = numbers[numbers < tail * actions ** (period - shift) + head]
    return numbers[:, None] // actions ** np.arange(period)[::-1] % actions


def _mean_rows(design: LagDesign, signals: Floats) -> Floats:
    """For cycles of shape (cycles, period, p + 1), the mean row of each: shape (cycles, unknowns)."""
    (lag, now, then), period = design.columns, signals.shape[1]
    rows: Floats = np.zeros((len(signals), design.unknowns))
    for t in range(period):
        rows += signals[:, t, now] * signals[:, (t - lag) % period, then]
    rows /= period
    return rows
