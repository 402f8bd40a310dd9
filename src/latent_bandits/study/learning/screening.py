"""What the rewards show before any model is fitted: wild ones, changes, and the rounds that are closed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Bools
from latent_bandits.estimation.screening.closures import find_closures
from latent_bandits.estimation.screening.outliers import row_kinds, wild_among_units, wild_rewards
from latent_bandits.estimation.screening.shared_changes import changes_in
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import CHANGE, OWN, SHIFT, WILD, Anomaly, Closures, Controls
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.tables.name_matching import matches
from latent_bandits.tables.reading import SWITCH_WORDS

# The day of the week, among the controls. No control has this name.
_WEEKDAY = ""
# An action earns nothing after this many rewards of 0, in which the others would have earned this many times.
_LEAST_ZEROS, _LEAST_MISSED = 30, 15


def anomalies(settings: StudySettings, panel: PanelData, *, changes: bool = True) -> list[Anomaly]:
    """Among the study's own rounds."""
    panel = panel[panel.own(settings)].up_to_last_rewards().with_absences(settings)
    if not len(panel):
        return []
    book = panel.logbook(settings)
    log, first = book.log, int(panel.numbers.min())
    wild = wild_among_units(log) if log.units[-1] else wild_rewards(log.actions, log.rewards)
    found = [
        Anomaly(panel.names[panel.series[row]], int(panel.numbers[row]), WILD)
        for row in wild
        if not log.confirmed[row]
    ]
    if changes:
        tame = replace(log, weights=np.where(np.isin(np.arange(len(log)), wild), 0.0, 1.0))
        spans = zip(book.controls, book.layout.spans, strict=True)
        modifiers = [
            place for control, span in spans if matches(control.name, settings.effect_by) for place in span
        ]
        found += [
            Anomaly(OWN, first + own.time, CHANGE if own.of_effects else SHIFT)
            for own in changes_in(tame, modifiers)
        ]
    return found


def last_change(found: Iterable[Anomaly]) -> float:
    """The round at which the levers' effects last changed."""
    return max((own.number for own in found if own.cause == CHANGE), default=-np.inf)


def structural_zeros(panel: PanelData) -> Bools:
    """Those whose action rules out any reward, as no message rules out a click. Chance does not explain it.

    Under a link that would take an endless effect, so the model is of the other rounds alone.
    """
    kinds, earned = row_kinds(panel.actions), np.nan_to_num(panel.rewards) != 0
    told, paid = (np.bincount(kinds, rounds) for rounds in (panel.rewarded, earned))
    usual = paid.sum() / max(told[paid > 0].sum(), 1)
    return np.asarray(((paid == 0) & (told >= _LEAST_ZEROS) & (usual * told > _LEAST_MISSED))[kinds])


def closures_in(settings: StudySettings, panel: PanelData) -> Closures:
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


def are_closed(
    settings: StudySettings, closures: Closures, number: int, controls: Sequence[Controls]
) -> Bools:
    """Whether round `number` is closed, under each of `controls`."""
    if _WEEKDAY in closures and settings.clock is not None:
        weekday = settings.clock.weekdays(np.array([number]))[0]
        if weekday in closures[_WEEKDAY]:
            return np.ones(len(controls), dtype=bool)
    return np.array(
        [any(_plain(value) in closures.get(name, ()) for name, value in own.items()) for own in controls]
    )


def _plain(value: float | str) -> float | str:
    return SWITCH_WORDS.get(value, value) if isinstance(value, str) else value
