"""Robust errors: which rewards are wild, and how little the far ones count."""

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints

# Wild residuals are this many robust deviations out, and this many times the largest of the others.
_FAR, _GAP = 6.0, 2.0
_MOST_WILD_SHARE = 0.05
_HUBER, _SKEWED = 3.0, 1.25
_NEIGHBOURS, _FIRST_REWARDS, _SAMPLED = 12, (8, 40), 2000
# Far rewards are an action's own if two, or three or more, make up these shares of its rounds.
_HABITUAL_SHARES = 0.1, 0.02


def row_kinds(rows: Floats) -> Ints:
    """Numbers from 0, which are the same for equal rows."""
    generic = np.sqrt(np.arange(rows.shape[1]) + np.pi)
    return np.asarray(np.unique((rows * generic).sum(axis=1), return_inverse=True)[1])


def robust_deviation(values: Floats) -> float:
    """The standard deviation, if the values are normal but for a few."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def wild_residuals(residuals: Floats, least: float, before: Bools) -> Bools:
    """Those above `least` that a gap separates from the rest. The long tail of real sales has no gap.

    One more gap is crossed than `before`, since a wild reward that is still fitted bends the others'
    residuals.
    """
    sizes = np.abs(residuals - np.median(residuals))
    most = max(int(_MOST_WILD_SHARE * len(sizes)), 1)
    top = np.sort(np.partition(sizes, -most - 1)[-most - 1 :])[::-1]
    far = top[:-1] > max(_FAR * robust_deviation(residuals), least)
    gaps = np.flatnonzero(far & (top[:-1] > _GAP * top[1:]))
    if not len(gaps):
        return np.zeros(len(sizes), dtype=bool)
    further = gaps[gaps >= before.sum()]
    return np.asarray(sizes >= top[further[0] if len(further) else gaps[-1]])


def reward_spread(rewards: Floats) -> float:
    """How far rewards usually lie from their middle: among the first, which explore, or among all.

    Equal rewards count once, so that rare clicks or sales have a spread too.
    """
    samples = [*(rewards[:count] for count in _FIRST_REWARDS), rewards[:: len(rewards) // _SAMPLED + 1]]
    distances = (np.sort(np.abs(own - own[(len(own) - 1) // 2])) for own in map(np.unique, samples))
    return max(float(own[max(int(0.8 * (len(own) - 1)), min(len(own) - 1, 1))]) for own in distances)


def wild_rewards(actions: Floats, rewards: Floats) -> Ints:
    """The places of the lone rewards that lie far from their neighbours in time. It needs no model.

    A better plan can also bring rewards that were never seen, but it brings them round after round.
    """
    known = np.flatnonzero(~np.isnan(rewards))
    values, width = rewards[known], min(2 * _NEIGHBOURS + 1, len(known))
    if width < 6 or not (spread := reward_spread(values)):
        return known[:0]
    jumps = np.abs(np.diff(values, prepend=values[1], append=values[-2])) > _FAR * spread / 2
    suspects = np.flatnonzero(jumps[:-1] | jumps[1:])
    near = values[(suspects - _NEIGHBOURS).clip(0, len(values) - width)[:, None] + np.arange(width)]
    middles = np.median(near, axis=1)
    # One step out of a good cycle can turn its whole gain into a loss.
    gains = np.sort(np.abs(middles[:, None] - values[: _FIRST_REWARDS[0]]))[:, -2]
    usual = np.maximum(np.sort(np.abs(near - middles[:, None]))[:, -3], np.maximum(spread, 0.7 * gains))
    far = suspects[np.abs(values[suspects] - middles) > _FAR * usual]
    if len(far) > 1:
        # What an action brings time and again is its effect, however rarely it is played.
        kinds = row_kinds(actions[known])
        times, plays = (np.bincount(some)[kinds[far]] for some in (kinds[far], kinds))
        far = far[(times < 2) | (times < np.where(times == 2, *_HABITUAL_SHARES) * plays)]
    return np.asarray(known[far])


def huber_weights(residuals: Floats) -> Floats:
    """All 1 if the residuals are skewed, as weighting one tail down would bias the mean."""
    low, middle, high = np.quantile(residuals, [0.03, 0.5, 0.97])
    limit = _HUBER * robust_deviation(residuals)
    if limit == 0 or max(high - middle, middle - low) > _SKEWED * min(high - middle, middle - low):
        return np.ones(len(residuals))
    return np.asarray(limit / np.maximum(np.abs(residuals - middle), limit))
