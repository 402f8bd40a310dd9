"""Tests in which some units get a spend for a stretch, while the others serve as their control.

Within such a stretch the spend often follows each day's demand, as when it is paid by the click. Only its
start and its end were then decided, so only those can show what it causes.
"""

from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.coding import reward_sizes
from latent_bandits.model.log import Log, unit_means

# The spend follows demand if its changes within stretches seem this many times as effective as their starts,
# and by so many standard errors more. Hardly any response curve is that steep.
_STEEPER, _CLEAR = 2.0, 5.0
_SWEEPS = 4


def steadied(log: Log) -> tuple[Log, list[int]]:
    """With each such lever at one share of a unit's usual reward while it is on, and those levers."""
    if not log.units.any():
        return log, []
    actions, levers, known = log.actions.copy(), [], log.equations(0)
    sizes = reward_sizes(log)[log.units]
    for lever, played in enumerate(log.actions.T):
        on = played > 0
        # Without units that are left alone, there is nothing better to go by.
        if played.min() != 0 or len(np.unique(played[on][:1000])) < 3 or np.bincount(log.units, on).all():
            continue
        steady = on * sizes * played.sum() / sizes[on].sum()
        if _follows_demand(log[known], *(np.array([log.rewards, played, steady]) / sizes)[:, known]):
            actions[:, lever] = steady
            levers.append(lever)
    return (replace(log, actions=actions) if levers else log), levers


def _follows_demand(log: Log, rewards: Floats, played: Floats, steady: Floats) -> bool:
    if not (on := played > 0).any():
        return False
    dates = np.unique(log.times, return_inverse=True)[1]
    within, error = _slope(played[on], rewards[on], log.units[on], dates[on])
    return within - _STEEPER * max(_slope(steady, rewards, log.units, dates)[0], 0) > _CLEAR * error


def _slope(amounts: Floats, rewards: Floats, groups: Ints, dates: Ints) -> tuple[float, float]:
    """With a level for each group and each date, and its standard error."""
    columns = np.column_stack([amounts, rewards])
    for labels in (groups, dates) * _SWEEPS:
        columns -= unit_means(columns, labels)[labels]
    (square, cross), (_, total) = columns.T @ columns
    freedom = len(columns) - len(np.unique(groups)) - len(np.unique(dates))
    if square < 1e-12 * (amounts @ amounts) or freedom < 1:
        return 0.0, np.inf
    return float(cross / square), float(np.sqrt(max(total - cross**2 / square, 0) / freedom / square))
