"""The rounds that are known to be closed, in which a study buys nothing that its rules do not force."""

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.model.action_sets import Menu
from latent_bandits.study.data.rounds import Action
from latent_bandits.study.data.settings import StudySettings


def cheapest(settings: StudySettings, actions: Floats, viable: Bools) -> Bools:
    """Of each row's `viable` actions, those that cost least, and of them those that use the levers least."""
    for burden in (actions @ weights for weights in _burdens(settings)):
        viable = viable & np.isclose(
            burden, np.where(viable, burden, np.inf).min(axis=1, keepdims=True), atol=0
        )
    return viable


def when_closed(settings: StudySettings, action: Action) -> Action:
    """The cheapest allowed action that is nearest to `action`."""
    if not isinstance(allowed := settings.action_set(), Menu):
        return tuple(np.where(np.any(_burdens(settings), axis=0), allowed.bounds[0], action).tolist())
    viable = cheapest(settings, allowed.vectors, np.ones((1, allowed.size), dtype=bool))
    return tuple(allowed.vectors[nearest(allowed.vectors, viable, np.array([action]))[0]].tolist())


def nearest(actions: Floats, viable: Bools, wanted: Floats) -> Ints:
    """For each row of `wanted`, the place of the closest of its `viable` actions."""
    spans = np.ptp(actions, axis=0)
    distances = np.square((wanted[:, None] - actions) / np.where(spans > 0, spans, 1)).sum(axis=2)
    return np.asarray(np.where(viable, distances, np.inf).argmin(axis=1))


def _burdens(settings: StudySettings) -> tuple[Floats, Floats]:
    """What a unit of each lever costs, and its share of full use. An arm cannot rest, nor can a price."""
    low, high = settings.action_set().bounds
    rests = (low == 0) & (high > 0)
    rests[[lever for group in settings.vocabulary.arm_groups for lever in group]] = False
    return np.maximum(settings.limits.costs, 0.0), rests / np.where(rests, high, 1)
