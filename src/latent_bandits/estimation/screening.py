"""Looking over the rewards of many units for mistakes and change. It fits no model, so it is quick."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.outliers import row_kinds
from latent_bandits.model.log import Log

# A wild reward is this many usual distances out, and a gap of this factor separates it from the rest.
_FAR, _GAP = 6.0, 2.0
_USUAL_SHARE, _LEAST_JUDGED, _LEAST_OWN, _HABIT = 0.1, 20, 5, 3
# A change is this many standard errors, and this share of the rewards' spread or of their mean.
_CLEAR, _OF_SPREAD, _OF_MEAN = 6.0, 0.2, 0.3
_LEAST_BEFORE, _LEAST_AFTER, _MOST_CORRELATION = 10, 3, 0.9
_REMEMBERED, _LEAST_CELL, _SWEEPS = 3, 6, 3


class Change(NamedTuple):
    """From `time` on, the levers have other effects, or else the rewards merely have another level."""

    time: int
    of_effects: bool


def wild_among_units(log: Log) -> Ints:
    """The rounds whose reward is far from its unit's others, further than the same action takes any unit."""
    known = log.equations(0)
    if len(known) < _LEAST_JUDGED:
        return known[:0]
    rewards, units = log.rewards[known], log.units[known]
    seasoned = np.bincount(units)[units] >= _LEAST_OWN
    middles = np.where(seasoned, _medians(rewards, units), np.median(rewards))
    distances = np.abs(rewards - middles)
    if not distances.any():
        return known[:0]
    # Where most rewards are the same, as clicks are, or a unit is new, the others must show what is usual.
    own = _medians(distances, units) * seasoned
    scales = np.full(len(known), np.quantile(distances[distances > 0], 1 - _USUAL_SHARE))
    if (spread_out := own > 0).any():
        sizes = middles[spread_out] if (middles[spread_out] > 0).all() else 1.0
        scales[spread_out] = np.maximum(own[spread_out], sizes * np.median(own[spread_out] / sizes))
    ratios = distances / scales
    kinds = row_kinds(log.actions[known])
    ratios /= np.maximum(_usual_highs(ratios, kinds), 1)[kinds]

    # What a unit earns time and again is no mistake.
    for place in np.flatnonzero(ratios > _FAR / _GAP):
        mine = distances[slice(*units.searchsorted([units[place], units[place] + 1]))]
        ratios[place] *= np.count_nonzero(mine > distances[place] / _GAP) < (_HABIT if seasoned[place] else 2)
    ordered = np.sort(ratios)
    gaps = np.flatnonzero((ordered[1:] > _FAR) & (ordered[1:] > _GAP * ordered[:-1]))
    return known[ratios > ordered[gaps[0]]] if len(gaps) else known[:0]


def _usual_highs(values: Floats, kinds: Ints) -> Floats:
    """For each kind, the value that a tenth of its positive ones reach, and two at least. Otherwise 0."""
    order, ends = np.lexsort((values, kinds)), np.cumsum(np.bincount(kinds))
    places = np.maximum(np.ceil(_USUAL_SHARE * np.bincount(kinds, values > 0)), 2).astype(np.int64)
    return np.where(places <= np.bincount(kinds), values[order[np.maximum(ends - places, 0)]], 0)


def changes_in(log: Log, modifiers: Sequence[int] = ()) -> list[Change]:
    """In time order. Each is the clearest in the rounds since the one before.

    Args:
        log: Without its wild rewards.
        modifiers: The controls with which the levers' effects are known to differ.
    """
    found: list[Change] = []
    while (change := _clearest_change(log, modifiers)) is not None:
        found.append(change)
        log = log.between(change.time)
    return found


def _clearest_change(log: Log, modifiers: Sequence[int]) -> Change | None:
    known = log.equations(0)
    times, dates = np.unique(log.times[known], return_inverse=True)
    if len(times) < _LEAST_BEFORE + _LEAST_AFTER or not np.ptp(rewards := log.rewards[known]):
        return None
    # In units of each unit's own spread, so that no large store speaks for all.
    units = log.units[known]
    squares = _means(np.square(rewards - _means(rewards, units)), units)
    rewards = rewards / np.sqrt(np.maximum(squares, np.median(squares) or squares.mean() or 1))
    surprises, material = _surprises(log, known, rewards, modifiers), _OF_SPREAD
    if rewards.min() >= 0:
        material = min(material, _OF_MEAN * rewards.mean())

    def clarity(signal: Floats) -> tuple[float, int]:
        weights = np.bincount(dates, signal**2).astype(np.float64)
        values = np.bincount(dates, signal * surprises) / np.where(weights > 0, weights, 1)
        return _clearest_step(values, weights, float(np.mean(surprises**2)), material)

    # An effect shows in how units that played differently in the same round differ.
    levers = [own / np.ptp(own) for own in log.actions[known].T if np.ptp(own)]
    among = dates if len(known) > 2 * len(times) else np.zeros_like(dates)
    of_effects = max((clarity(own - _means(own, among)) for own in levers), default=(0.0, 0))
    clear, place = of_effects if of_effects[0] > _CLEAR else clarity(np.ones(len(known)))
    return Change(int(times[place]), of_effects[0] > _CLEAR) if clear > _CLEAR else None


def _surprises(log: Log, known: Ints, rewards: Floats, modifiers: Sequence[int]) -> Floats:
    """Less what the unit earns with the action, what the last few actions add, and the linear effects."""
    kinds, units, actions = row_kinds(log.actions), log.units[known], log.actions[known]
    recent = [np.where(log.age >= lag, np.roll(kinds, lag), -1)[known] for lag in range(_REMEMBERED + 1)]
    cells = [row_kinds(np.column_stack(own)) for own in ([units, recent[0]], recent[:2], recent)]
    # A cell of a few rounds would explain anything that they earn.
    large = [np.bincount(cell)[cell] >= _LEAST_CELL for cell in cells]
    controls = log.controls[known]
    columns = np.column_stack([actions, controls, *(actions * controls[:, [place]] for place in modifiers)])
    columns = np.column_stack([own - _means(own, units) for own in columns.T])
    inverse, left = np.linalg.pinv(columns.T @ columns, hermitian=True), rewards
    for _ in range(_SWEEPS):
        left = left - _means(left, units) - columns @ (inverse @ (left @ columns))
        for cell, counts in zip(cells, large, strict=True):
            left = left - counts * _means(left, cell)
    return left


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
    errors = (
        values - np.where(np.arange(len(values)) <= places[best], first[best], second[best])
    ) * weights**0.5
    # Shocks that units share, and that last, make rounds less sure than their rewards are many.
    alike = np.clip(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300), 0, _MOST_CORRELATION)
    spread = max(errors @ errors / informative[-1], variance, 1e-300) * (1 + alike) / (1 - alike)
    return float(steps[best] / np.sqrt(spread)) * (abs(second - first)[best] > material), int(
        places[best]
    ) + 1


def _means(values: Floats, groups: Ints) -> Floats:
    """For each of `values`, the mean of its group."""
    return np.asarray(np.bincount(groups, values)[groups] / np.bincount(groups)[groups])


def _medians(values: Floats, groups: Ints) -> Floats:
    return pd.Series(values).groupby(groups).transform("median").to_numpy()
