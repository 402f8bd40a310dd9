"""Finding mistakes among the rewards of many units. It fits no model, so it is quick."""

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.outliers import group_medians, lone, row_kinds
from latent_bandits.model.log import Log

# A wild reward is this many usual distances out, and a gap of this factor separates it from the rest.
_FAR, _GAP = 6.0, 2.0
_USUAL_SHARE, _LEAST_JUDGED, _LEAST_OWN, _HABIT = 0.1, 20, 5, 3


def wild_among_units(log: Log) -> Ints:
    """The lone rewards that are far from their unit's others, further than the same action takes any unit."""
    known = log.equations(0)
    if len(known) < _LEAST_JUDGED:
        return known[:0]
    rewards, units = log.rewards[known], log.units[known]
    seasoned = np.bincount(units)[units] >= _LEAST_OWN
    middles = np.where(seasoned, group_medians(rewards, units), np.median(rewards))
    distances = np.abs(rewards - middles)
    if not distances.any():
        return known[:0]
    # Where most rewards are the same, as clicks are, or a unit is new, the others must show what is usual.
    own = group_medians(distances, units) * seasoned
    scales = np.full(len(known), np.quantile(distances[distances > 0], 1 - _USUAL_SHARE))
    if (spread_out := own > 0).any():
        sizes = middles[spread_out] if (middles[spread_out] > 0).all() else 1.0
        scales[spread_out] = np.maximum(own[spread_out], sizes * np.median(own[spread_out] / sizes))
    ratios = distances / scales
    kinds = row_kinds(log.actions[known])
    ratios /= np.maximum(_usual_highs(ratios, kinds), 1)[kinds]

    ordered = np.sort(ratios)
    gaps = np.flatnonzero((ordered[1:] > _FAR) & (ordered[1:] > _GAP * ordered[:-1]))
    if not len(gaps):
        return known[:0]
    alone = lone(np.copysign(ratios, rewards - middles) * (ratios > _FAR), log.actions[known])
    far = np.flatnonzero((ratios > ordered[gaps[0]]) & alone)

    def is_habit(place: int) -> bool:
        """What a unit earns time and again is no mistake."""
        own = distances[slice(*units.searchsorted([units[place], units[place] + 1]))]
        return bool(np.count_nonzero(own > distances[place] / _GAP) >= (_HABIT if seasoned[place] else 2))

    return known[[place for place in far.tolist() if not is_habit(place)]]


def _usual_highs(values: Floats, kinds: Ints) -> Floats:
    """For each kind, the value that a tenth of its positive ones reach, and two at least. Otherwise 0."""
    order, ends = np.lexsort((values, kinds)), np.cumsum(np.bincount(kinds))
    places = np.maximum(np.ceil(_USUAL_SHARE * np.bincount(kinds, values > 0)), 2).astype(np.int64)
    return np.where(places <= np.bincount(kinds), values[order[np.maximum(ends - places, 0)]], 0)
