"""Noticing that a system has changed: the same actions, after the same actions, no longer earn the same.

No model enters the test, so a model that is merely wrong raises no alarm.
"""

import numpy as np
from scipy.special import stdtrit

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import window_hashes

_BATCH, _LEAST_BATCHES = 8, 5
# The standard errors by which the mean must shift, and the factor by which the surprises must grow.
_CLEAR_SHIFT, _CLEAR_GROWTH = 8.0, 4.0
# After many rounds their scatter is known, and a shift counts if chance would give it this seldom.
_CHANCE, _MOST_CORRELATION = 1e-6, 0.9


def change_point(actions: Floats, rewards: Floats, lags: int, material: float) -> int | None:
    """The place in `rewards` from which they differ from before, clearly and by `material` a round.

    `actions` ends with the same rounds, and has at least `lags` more before them.
    """
    repeated, surprises = repeat_errors(actions, rewards, lags)
    known = rewards[~np.isnan(rewards)]
    batches = surprises[len(surprises) % _BATCH :].reshape(-1, _BATCH)[::-1]
    means, squares = batches.mean(axis=1), np.square(batches).mean(axis=1)
    # A first click makes the rounds after it a surprise too, so with two outcomes only the mean counts.
    graded = not np.isin(known, [known.min(initial=0), known.max(initial=0)]).all()
    best, found = 1.0, None
    for recent in 2 ** np.arange(int(max(len(means) - _LEAST_BATCHES, 0)).bit_length()):
        before = means[recent:] - means[recent:].mean()
        # Process noise makes neighbouring batches alike, so their mean is less sure than their number says.
        alike = np.clip(before[1:] @ before[:-1] / (before @ before + 1e-300), 0, _MOST_CORRELATION)
        # A rare reward is no change, so the recent rounds' own scatter counts, and their upper quartile.
        scatter = max(squares[recent:].mean(), batches[:recent].var()) / _BATCH
        variance = max(before.var() * (1 + alike) / (1 - alike), scatter)
        shift, size = (
            abs(means[:recent].mean()),
            np.sort(np.abs(batches[:recent]), axis=None)[-recent * _BATCH // 4 - 1],
        )
        clear = _CLEAR_SHIFT if recent < _BATCH else min(-stdtrit(len(before) - 1, _CHANCE), _CLEAR_SHIFT)
        clarity = max(
            shift / max(clear * np.sqrt(variance * (1 / recent + 1 / len(before))), material),
            graded * size / max(_CLEAR_GROWTH * np.sqrt(squares[recent:].mean()), 2 * material),
        )
        if clarity > best:
            best, found = clarity, int(repeated[-recent * _BATCH])
    return found


def repeat_errors(actions: Floats, rewards: Floats, lags: int) -> tuple[Ints, Floats]:
    """The rounds whose action came before after the same `lags`, and each reward less the mean of those."""
    hashes = window_hashes(actions[len(actions) - len(rewards) - lags :], lags)[lags:]
    known = np.flatnonzero(~np.isnan(rewards))
    kinds, rewards = np.unique(hashes[known], return_inverse=True)[1], rewards[known]
    order = np.argsort(kinds, kind="stable")
    first = np.searchsorted(kinds[order], kinds[order])
    values, earlier = rewards[order] - rewards[order][first], np.arange(len(order)) - first
    sums = np.cumsum(values) - values
    surprises = np.full(len(order), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        surprises[order] = (values - (sums - sums[first]) / earlier) * np.sqrt(earlier / (earlier + 1))
    repeated = np.flatnonzero(np.isfinite(surprises))
    return known[repeated], surprises[repeated]
