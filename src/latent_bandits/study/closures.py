"""The rounds that are known to be closed, in which a study buys nothing that its rules do not force."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.estimation.closures import find_closures
from latent_bandits.model.action_sets import Menu
from latent_bandits.study.panel import Panel
from latent_bandits.study.rounds import Action, Closures, Controls
from latent_bandits.study.settings import Settings
from latent_bandits.tables.reading import SWITCH_WORDS

# The day of the week, among the controls. No control has this name.
_WEEKDAY = ""


def closures_in(settings: Settings, panel: Panel) -> Closures:
    """The values of the controls, and the days of the week, under which the reward is always 0."""
    resting = (panel.actions == settings.rest()).all(axis=1)
    # Where nothing is ever earned with the levers off, as with clicks, such a 0 says nothing of the day.
    panel = panel[panel.rewarded & (~resting | np.nan_to_num(panel.rewards[resting]).any())]
    if not len(panel):
        return {}
    book = replace(panel, available=np.ones(len(panel), dtype=bool)).logbook(settings)
    values = dict(zip(settings.columns.controls, panel.controls.T, strict=True))
    owners: list[str | None] = [*values, *[None] * settings.columns.trend]
    if settings.columns.weekday and settings.clock is not None:
        values[_WEEKDAY] = settings.clock.weekdays(panel.numbers)
        owners.append(_WEEKDAY)
    spans, found = book.layout.spans, Closures()
    for closure in find_closures(book.log, list(map(tuple, spans))):
        (name,) = (own for own, span in zip(owners, spans, strict=True) if closure.columns[0] in span)
        if name is not None:
            closing = set(values[name][closure.holds(book.log.controls)].tolist())
            found.setdefault(name, []).extend(map(_plain, closing))
    return found


def are_closed(settings: Settings, closures: Closures, number: int, controls: Sequence[Controls]) -> Bools:
    """Whether round `number` is closed, under each of `controls`."""
    if _WEEKDAY in closures and settings.clock is not None:
        weekday = settings.clock.weekdays(np.array([number]))[0]
        if weekday in closures[_WEEKDAY]:
            return np.ones(len(controls), dtype=bool)
    return np.array(
        [any(_plain(value) in closures.get(name, ()) for name, value in own.items()) for own in controls]
    )


def thriftiest(settings: Settings, actions: Floats, viable: Bools) -> Bools:
    """Of each row's `viable` actions, those that cost least, and of them those that use the levers least."""
    for burden in (actions @ weights for weights in _burdens(settings)):
        viable = viable & np.isclose(
            burden, np.where(viable, burden, np.inf).min(axis=1, keepdims=True), atol=0
        )
    return viable


def when_closed(settings: Settings, action: Action) -> Action:
    """The thriftiest allowed action that is nearest to `action`."""
    if not isinstance(allowed := settings.action_set(), Menu):
        return tuple(np.where(np.any(_burdens(settings), axis=0), allowed.bounds[0], action).tolist())
    viable = thriftiest(settings, allowed.vectors, np.ones((1, allowed.size), dtype=bool))
    return tuple(allowed.vectors[nearest(allowed.vectors, viable, np.array([action]))[0]].tolist())


def nearest(actions: Floats, viable: Bools, wanted: Floats) -> Ints:
    """For each row of `wanted`, the place of the closest of its `viable` actions."""
    spans = np.ptp(actions, axis=0)
    distances = np.square((wanted[:, None] - actions) / np.where(spans > 0, spans, 1)).sum(axis=2)
    return np.asarray(np.where(viable, distances, np.inf).argmin(axis=1))


def _burdens(settings: Settings) -> tuple[Floats, Floats]:
    """What a unit of each lever costs, and its share of full use. An arm cannot rest, nor can a price."""
    low, high = settings.action_set().bounds
    rests = (low == 0) & (high > 0)
    rests[[lever for group in settings.vocabulary.arm_groups for lever in group]] = False
    return np.maximum(settings.limits.costs, 0.0), rests / np.where(rests, high, 1)


def _plain(value: float | str) -> float | str:
    return SWITCH_WORDS.get(value, value) if isinstance(value, str) else value
