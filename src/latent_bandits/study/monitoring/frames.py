"""A study's rounds as data frames, in the user's names and words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.roster import Roster, name_order
from latent_bandits.study.data.rounds import OWN, OWN_NAME, SERIES, Round
from latent_bandits.study.data.settings import (
    AVAILABLE,
    HELD_OUT,
    PROBABILITY,
    ROUND,
    SETTINGS,
    StudySettings,
    issued_name,
)
from latent_bandits.text import studies as text


def actions_frame(settings: StudySettings, rounds: Sequence[Round], roster: Roster) -> pd.DataFrame:
    """What `ask` gives: the actions as issued, unless their unit has turned out to be unavailable."""
    panel = PanelData.of(settings, rounds)
    as_issued = panel.available[:, None] & ~np.isnan(panel.issued)
    panel = replace(panel, actions=np.where(as_issued, panel.issued, panel.actions))
    frame = _with_levers(settings, panel)
    if settings.columns.unit is not None:
        frame[HELD_OUT] = _held_out(panel, roster)
    if settings.stepwise:
        frame[AVAILABLE] = panel.available
    return frame


def rounds_frame(settings: StudySettings, panel: PanelData, roster: Roster) -> pd.DataFrame:
    """The actions as played, with the controls and the reward, and if known how each action came about."""
    names, unit = np.array(panel.names, dtype=object), settings.columns.unit
    if unit is not None:
        ranks = np.argsort(sorted(range(len(names)), key=lambda place: name_order(names[place])))
        panel = panel[np.lexsort((ranks[panel.series], panel.numbers))]
    frame = _with_levers(settings, panel)
    for name, values in zip(settings.columns.controls, panel.controls.T, strict=True):
        frame[name] = [np.nan if value is None else value for value in values]
    frame[settings.columns.reward] = panel.rewards
    if unit is not None:
        frame[HELD_OUT] = _held_out(panel, roster)
    if settings.stepwise:
        frame[AVAILABLE], frame[PROBABILITY] = panel.available, panel.probabilities
        frame = frame.join(
            _levers(settings, _without_unset(settings, panel, panel.issued)).rename(columns=issued_name)
        )
    if settings.amendments:
        periods = [text.AS_CREATED]
        periods += [
            f"amendment {n}: {'; '.join(own.changes)}" for n, own in enumerate(settings.amendments, 1)
        ]
        name = SETTINGS
        while name in frame:
            name = f"study_{name}"
        frame[name] = np.array(periods, object)[panel.amendments]
    if unit is None and (names[panel.series] != OWN).any():
        frame.insert(0, SERIES, np.where(names == OWN, OWN_NAME, names)[panel.series], allow_duplicates=True)
    return frame


def corrections_frame(corrections: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(corrections, columns=["made", SERIES, ROUND, "name", "old", "new"])


def _with_levers(settings: StudySettings, panel: PanelData) -> pd.DataFrame:
    """The round, its time and its unit where the study has them, and a column for each lever."""
    frame, numbers = _levers(settings, _without_unset(settings, panel, panel.actions)), panel.numbers
    if settings.columns.unit is not None:
        frame.insert(0, settings.columns.unit, np.array(panel.names, dtype=object)[panel.series])
    if settings.clock is not None:
        first, last = int(numbers.min(initial=0)), int(numbers.max(initial=0))
        frame.insert(0, settings.clock.name, settings.clock.times(first, last + 1 - first)[numbers - first])
    frame.insert(0, ROUND, numbers)
    return frame


def _without_unset(settings: StudySettings, panel: PanelData, actions: Floats) -> Floats:
    """A lever that cannot be off, such as a price, has no value while its unit is unavailable."""
    return np.where(panel.unset(settings, actions), np.nan, actions)


def _levers(settings: StudySettings, actions: Floats) -> pd.DataFrame:
    """With an empty cell for NaN, and for a column of arms of which none was played."""
    written, first = {}, 0
    for column in settings.vocabulary.columns:
        levers, first = actions[:, first : first + len(column.names)], first + len(column.names)
        known = np.flatnonzero(levers.sum(axis=1) > 0 if column.kind == "arm" else ~np.isnan(levers[:, 0]))
        written[column.name] = pd.Series(column.written(levers[known])[column.name], index=known)
    return pd.DataFrame(written, index=pd.RangeIndex(len(actions)))


def _held_out(panel: PanelData, roster: Roster) -> Bools:
    held_out = np.array([*(unit.held_out for unit in roster.units), False], dtype=bool)
    return np.asarray(held_out[panel.places_among(list(roster.by_name))] & (panel.numbers >= 0))
