"""Finding the values of controls that rule out any reward."""

from collections.abc import Iterator, Sequence

import numpy as np

from latent_bandits.model.closures import Closure
from latent_bandits.model.log import Log

_LEAST_ROUNDS, _CHANCE = 3, 1e-5


def find_closures(log: Log, categories: Sequence[tuple[int, ...]]) -> tuple[Closure, ...]:
    """Those that chance does not explain. Each of `categories` lists the 0/1 columns of one category.

    Fitted like any other, such rounds would dilute every effect, and pass for rounds without noise.
    """
    known = ~np.isnan(log.usable_rewards)
    zero = known & (log.rewards == 0)
    if zero.sum() < _LEAST_ROUNDS:
        return ()
    found = []
    candidates = [(closure, closure.holds(log.controls)) for closure in _candidates(log, categories)]
    for closure, holds in sorted(candidates, key=lambda pair: -pair[1].sum()):
        inside, outside = holds & known, ~holds & known
        if inside.sum() >= _LEAST_ROUNDS and zero[inside].all():
            elsewhere = (zero[outside].sum() + 1) / (outside.sum() + 1)
            if elsewhere ** inside.sum() < _CHANCE:
                found.append(closure)
                known &= ~holds
    return tuple(found)


def _candidates(log: Log, categories: Sequence[tuple[int, ...]]) -> Iterator[Closure]:
    for place, column in enumerate(log.controls.T):
        ends = float(column.min()), float(column.max())
        if np.isin(column[~np.isnan(log.rewards)], ends).all():
            yield from (Closure((place,), value) for value in ends)
    # A category's first word has no column of its own.
    yield from (Closure(columns, 0.0) for columns in categories if len(columns) > 1)
