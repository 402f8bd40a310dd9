"""Finding changes that all units share. It fits only means and a small regression, so it is quick."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.screening.outliers import row_kinds
from latent_bandits.model.log import Log

# A change is this many standard errors, and this share of the rewards' spread or of their mean.
_CLEAR, _OF_SPREAD, _OF_MEAN = 6.0, 0.2, 0.3
_LEAST_BEFORE, _LEAST_AFTER, _MOST_CORRELATION = 10, 3, 0.9
_REMEMBERED, _LEAST_CELL, _SWEEPS = 3, 6, 3
# The slow effects that are fitted, as far as there are this many rounds for each of their columns.
_DECAYS, _ROUNDS_A_COLUMN = (0.6, 0.85, 0.95), 15


class Change(NamedTuple):
    """From `time` on, the levers have other effects, or else the rewards merely have another level."""

    time: int
    of_effects: bool


def changes_in(log: Log, modifiers: Sequence[int] = ()) -> list[Change]:
    """In time order. Each is the clearest in the rounds since the one before.

    Args:
        log: Without its wild rewards.
        modifiers: The controls with which the levers' effects are known to differ.
    """
    found: list[Change] = []
    while suspected := _clearest_change(log, modifiers):
        # Slow effects build up as a policy settles. A step must still be clear when it is fitted beside them.
        if (change := _clearest_change(log, modifiers, suspected.time)) is None:
            break
        found.append(change)
        log = replace(log, weights=log.weights * (log.times >= change.time))
    return found


def _clearest_change(log: Log, modifiers: Sequence[int], suspected: int | None = None) -> Change | None:
    known = log.equations(0)
    times, dates = np.unique(log.times[known], return_inverse=True)
    if len(times) < _LEAST_BEFORE + _LEAST_AFTER or not np.ptp(rewards := log.rewards[known]):
        return None
    # In units of each unit's own spread, so that no large store speaks for all.
    units = log.units[known]
    squares = _means(np.square(rewards - _means(rewards, units)), units)
    rewards = rewards / np.sqrt(np.maximum(squares, np.median(squares) or squares.mean() or 1))
    surprises, material = _surprises(log, known, rewards, modifiers, suspected), _OF_SPREAD
    if rewards.min() >= 0:
        material = min(material, _OF_MEAN * rewards.mean())

    def clarity(signal: Floats, surprises: Floats) -> tuple[float, int]:
        weights = np.bincount(dates, signal**2).astype(np.float64)
        values = np.bincount(dates, signal * surprises) / np.where(weights > 0, weights, 1)
        return _clearest_step(values, weights, float(np.mean(surprises**2)), material)

    # An effect shows in how units that played differently in the same round differ.
    levers = [own / np.ptp(own) for own in log.actions[known].T if np.ptp(own)]
    among = dates if len(known) > 2 * len(times) else np.zeros_like(dates)
    views = [surprises]
    if rewards.min() >= 0 and among is dates:
        # Where effects multiply, a new level makes them larger too. So it must also show in relative terms.
        expected = rewards - surprises
        levels = _means(rewards, dates) / np.maximum(_means(expected, dates), 1e-9)
        views.append(np.where(levels > 0, rewards / np.maximum(levels, 0.1) - expected, 0))
    contrasts = [own - _means(own, among) for own in levers]
    of_effects = max((min(clarity(own, view) for view in views) for own in contrasts), default=(0.0, 0))
    clear, place = of_effects if of_effects[0] > _CLEAR else clarity(np.ones(len(known)), surprises)
    return Change(int(times[place]), of_effects[0] > _CLEAR) if clear > _CLEAR else None


def _surprises(
    log: Log, known: Ints, rewards: Floats, modifiers: Sequence[int], suspected: int | None
) -> Floats:
    """Less what the unit earns with the action, what the last few actions add, and the linear effects.

    With a `suspected` time, slow effects are taken off too. A step at that time is fitted, and left in.
    """
    kinds, units, actions = row_kinds(log.actions), log.units[known], log.actions[known]
    recent = [np.where(log.age >= lag, np.roll(kinds, lag), -1)[known] for lag in range(_REMEMBERED + 1)]
    cells = [row_kinds(np.column_stack(own)) for own in ([units, recent[0]], recent[:2], recent)]
    # A cell of a few rounds would explain anything that they earn.
    large = [np.bincount(cell)[cell] >= _LEAST_CELL for cell in cells]
    controls = log.controls[known]
    terms = [actions, controls, *(actions * controls[:, [place]] for place in modifiers)]
    steps = np.zeros((len(known), 0))
    if suspected is not None:
        for decay in _DECAYS[: len(known) // (2 * _ROUNDS_A_COLUMN * actions.shape[1])]:
            terms += [stock := _stock(log, decay)[known], actions * stock]
        steps = (log.times[known] >= suspected)[:, None] * np.column_stack([np.ones(len(known)), actions])
    columns = np.column_stack([own - _means(own, units) for own in np.column_stack([steps, *terms]).T])
    inverse, left = np.linalg.pinv(columns.T @ columns, hermitian=True), rewards
    effects = np.zeros(len(inverse))
    for _ in range(_SWEEPS):
        effects += (more := inverse @ (left @ columns))
        left = left - _means(left, units) - columns @ more
        for cell, counts in zip(cells, large, strict=True):
            left = left - counts * _means(left, cell)
    return np.asarray(left + columns[:, : steps.shape[1]] @ effects[: steps.shape[1]])


def _stock(log: Log, decay: float) -> Floats:
    """For each round, the fading mean of the earlier actions of its stretch."""
    earlier = pd.DataFrame(np.vstack([0 * log.actions[:1], log.actions[:-1]]))
    running = earlier.ewm(alpha=1 - decay, adjust=False).mean().to_numpy()
    return np.asarray(running - decay ** log.age[:, None] * running[np.arange(len(log)) - log.age])


def _clearest_step(values: Floats, weights: Floats, variance: float, material: float) -> tuple[float, int]:
    """The standard errors of the clearest step in the weighted mean, and the first place after it."""
    before, sums = np.cumsum(weights)[:-1], np.cumsum(weights * values)[:-1]
    after, informative = weights.sum() - before, np.cumsum(weights > 0)
    possible = (informative[:-1] >= _LEAST_BEFORE) & (informative[-1] - informative[:-1] >= _LEAST_AFTER)
    if not len(places := np.flatnonzero(possible)):
        return 0.0, 0
    before, after, sums = before[places], after[places], sums[places]
    first, second = sums / before, (weights @ values - sums) / after
    steps = np.abs(second - first) / np.sqrt(1 / before + 1 / after)
    best = int(steps.argmax())
    split = int(places[best]) + 1
    errors = np.append(values[:split] - first[best], values[split:] - second[best]) * np.sqrt(weights)
    # Shocks that units share, and that last, make rounds less sure than their rewards are many.
    alike = np.clip(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300), 0, _MOST_CORRELATION)
    spread = max(errors @ errors / informative[-1], variance, 1e-300) * (1 + alike) / (1 - alike)
    is_material = abs(second[best] - first[best]) > material
    return float(steps[best] / np.sqrt(spread)) if is_material else 0.0, split


def _means(values: Floats, groups: Ints) -> Floats:
    """For each of `values`, the mean of its group."""
    return np.asarray(np.bincount(groups, values)[groups] / np.bincount(groups)[groups])
