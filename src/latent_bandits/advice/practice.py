"""What one unit's log did, and where it ends."""

import numpy as np

from latent_bandits.advice.context import Ending, Practice
from latent_bandits.base.arrays import Floats
from latent_bandits.model.log import Log
from latent_bandits.model.quadratic import QuadraticModel

_MOST_ROUNDS = 100_000


def without_gaps(log: Log, first: int, stop: int) -> Floats:
    """The actions from time `first` to `stop` - 1. An unknown one is taken to be the mean, not zero."""
    actions, known = np.tile(log.actions.mean(axis=0), (stop - first, 1)), log.between(first, stop)
    actions[known.times - first] = known.actions
    return actions


def ending_of(log: Log, unit: str | None, lags: int, start: int | None = None) -> Ending:
    """Before round `start`, which by default follows the log."""
    following = int(log.times[-1]) + 1 if start is None else start
    return Ending(
        unit=unit, next_round=following, actions=without_gaps(log, following - lags, following).tolist()
    )


def practice_of(log: Log, quadratic: QuadraticModel) -> Practice:
    """Of the log's latest rounds, played one after another and over and over."""
    actions, memory = log.actions[-_MOST_ROUNDS:], quadratic.memory
    played = quadratic.total(actions[np.arange(-memory, len(actions)) % len(actions)]) * (1 / len(actions))
    mean = actions.mean(axis=0)
    excess = played - quadratic.total(np.tile(mean, (memory + 1, 1)))
    return Practice(mean_action=mean.tolist(), excess=excess.value, excess_error=excess.error.tolist())
