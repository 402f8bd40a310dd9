"""The forecasts that a model must beat. Each is made from the rounds `known`, for the rounds `wanted`."""

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.log import Log, unit_means
from latent_bandits.tables.clock import Clock

_PENALTIES = np.geomspace(1e-6, 10, 22)
_MOST_ENTRIES = 3e7


def by_controls(log: Log, known: Ints, wanted: Ints) -> Floats:
    """A regression on the controls, with a baseline for each unit."""
    return _regressed(log, log.controls[known], log.controls[wanted], known, wanted, np.array([1e-10]))


def by_ridge(log: Log, known: Ints, wanted: Ints, lags: int) -> Floats:
    """The same with the levers and their lags, and a penalty chosen by generalised cross-validation."""
    mean, width = log.actions[known].mean(axis=0), (lags + 1) * log.actions.shape[1] + log.controls.shape[1]

    def columns(rounds: Ints) -> Floats:
        lagged = (
            np.where(log.age[rounds, None] >= lag, log.actions[np.maximum(rounds - lag, 0)], mean)
            for lag in range(lags + 1)
        )
        return np.column_stack([log.controls[rounds], *lagged])

    known = known[:: int(len(known) * width / _MOST_ENTRIES) + 1]
    return _regressed(log, columns(known), columns(wanted), known, wanted, _PENALTIES)


def by_last_season(log: Log, known: Ints, wanted: Ints, clock: Clock | None) -> Floats:
    """The reward a year earlier, or failing that on the last known such weekday, or else the last of all."""
    year = None if clock is None else clock.rounds_a_year
    week = round(year * 7 / 365.25) if year and year > 100 else 1
    rewards = pd.Series(log.rewards[known], pd.MultiIndex.from_arrays([log.units[known], log.times[known]]))
    forecast = rewards.groupby(level=0).last().reindex(log.units[wanted]).to_numpy()
    ahead = log.times[wanted] - log.times[known].max()
    for period in [week, *([max(round(year / week), 1) * week] if year else [])]:
        earlier = log.times[wanted] - period * -(-ahead // period)
        found = rewards.reindex(pd.MultiIndex.from_arrays([log.units[wanted], earlier])).to_numpy()
        forecast = np.where(np.isnan(found), forecast, found)
    return np.where(np.isnan(forecast), log.rewards[known].mean(), forecast)


def _regressed(
    log: Log, seen: Floats, coming: Floats, known: Ints, wanted: Ints, penalties: Floats
) -> Floats:
    columns = np.column_stack(
        [seen / (sizes := np.maximum(np.abs(seen).max(axis=0), 1e-300)), log.rewards[known]]
    )
    means = unit_means(columns, log.units[known], count=int(log.units.max()) + 1)
    columns -= means[log.units[known]]
    spreads = np.where((spreads := columns[:, :-1].std(axis=0)) > 1e-12, spreads, np.inf)
    standard, targets = columns[:, :-1] / spreads, columns[:, -1]
    variances, axes = np.linalg.eigh(standard.T @ standard / len(known))
    along, shrunk = (
        axes.T @ (standard.T @ targets) / len(known),
        1 / np.add.outer(penalties, variances.clip(0)),
    )
    errors = np.mean(targets**2) - (along**2 * shrunk * (2 - variances * shrunk)).sum(axis=1)
    freedom = np.maximum(1 - (variances * shrunk).sum(axis=1) / len(known), 1e-9)
    effects = axes @ (along * shrunk[np.argmin(errors / freedom**2)]) / spreads
    usual = means[log.units[wanted]]
    return np.asarray(usual[:, -1] + (coming / sizes - usual[:, :-1]) @ effects)
