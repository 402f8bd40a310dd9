"""The model of `learn`, fitted to all the units of a study, and kept in its file for a round."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latent_bandits.advice.model_options import ModelOptions
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.estimation.design import Design, as_terms
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.outliers import row_kinds
from latent_bandits.estimation.predictor import Levels, Predictor
from latent_bandits.estimation.stored import predictor_record, recorded_predictor
from latent_bandits.formats.names import ColumnsRecord
from latent_bandits.formats.study import PooledFitRecord
from latent_bandits.study.notices import findings
from latent_bandits.study.panel import Panel
from latent_bandits.study.rounds import CHANGE, OWN_NAME, SHIFT, WILD, Finding
from latent_bandits.study.settings import AVAILABLE, Settings
from latent_bandits.tables.calendars import WEEKDAYS
from latent_bandits.tables.controls import Control
from latent_bandits.tables.reading import SWITCH_WORDS

# An action is barren after this many rewards of 0, in which the others would have earned this many times.
_LEAST_BARREN, _LEAST_MISSED = 30, 15
# How rewards move as units start from rest shows the long lags, which a steady policy hides.
_RESTED = 14


def learnt_from(settings: Settings, panel: Panel, *, robust: bool) -> tuple[Panel, list[Finding]]:
    """The rounds without the rewards that are wild or older than the last change of effects, and why."""
    found = [own for own in findings(settings, panel) if own.cause != SHIFT and (robust or own.cause != WILD)]
    restart = max((own.number for own in found if own.cause == CHANGE), default=-np.inf)
    rewards = np.where(panel.numbers < restart, np.nan, panel.rewards)
    for wild in (own for own in found if own.cause == WILD):
        rows = slice(*panel.series.searchsorted(panel.names.index(wild.series) + np.arange(2)))
        rewards[rows][panel.numbers[rows] == wild.number] = np.nan
    return replace(panel, rewards=rewards), found


def informative_rounds(settings: Settings, panel: Panel) -> int:
    """The rounds with a reward. Those of added logs count if they moved every lever."""
    own, rewarded = panel.own(settings), panel.rewarded
    logged = panel.actions[rewarded & ~own]
    logs_count = len(logged) > 0 and bool(np.ptp(logged, axis=0).all())
    return len(np.unique(panel.numbers[rewarded & (own | logs_count)]))


def barren_rounds(panel: Panel) -> Bools:
    """Those whose action rules out any reward, as no message rules out a click. Chance does not explain it.

    Under a link that would take an endless effect, so the model is of the other rounds alone.
    """
    kinds, earned = row_kinds(panel.actions), np.nan_to_num(panel.rewards) != 0
    told, paid = (np.bincount(kinds, rounds) for rounds in (panel.rewarded, earned))
    usual = paid.sum() / max(told[paid > 0].sum(), 1)
    return np.asarray(((paid == 0) & (told >= _LEAST_BARREN) & (usual * told > _LEAST_MISSED))[kinds])


def fitted(settings: Settings, panel: Panel, lags: int | None, *, robust: bool) -> tuple[str, list[Finding]]:
    """The model as JSON, which is null while the rewards are too few, and what it did not learn from."""
    panel, passed_over = learnt_from(settings, panel, robust=robust)
    rounds, barren = informative_rounds(settings, panel), barren_rounds(panel)
    barren_actions = panel.actions[barren][np.unique(row_kinds(panel.actions[barren]), return_index=True)[1]]
    panel = replace(panel, rewards=np.where(barren, np.nan, panel.rewards))
    if not len(panel := panel.up_to_last_rewards().with_absences(settings, _RESTED)):
        return "null", passed_over
    book, estimator = panel.logbook(settings), named_estimator(lags=lags, link=settings.link)
    try:
        fit = estimator.fit(
            book.log, book.vocabulary.names, ModelOptions(effect_by=settings.effect_by).knowledge(book)
        )
    except LimitError:
        raise
    except InputError:  # too few rewards, no click yet, or no lever has moved
        return "null", passed_over
    assert fit.predictor is not None
    assert fit.diagnostics is not None
    passed_over += [
        Finding(panel.names[panel.series[row]], int(panel.numbers[row]), WILD) for row in fit.diagnostics.wild
    ]
    own = fit.predictor.own
    last = np.flatnonzero(np.diff(own.units, append=-1))
    record = PooledFitRecord(
        predictor=predictor_record(
            replace(fit.predictor, own=Levels(own.units[last], own.times[last], own.values[last]))
        ),
        lags=fit.predictor.design.lags,
        terms=tuple(sorted(fit.predictor.design.terms)),
        columns=ColumnsRecord.like(book.columns),
        labels=book.layout.labels,
        unit_names=tuple(book.unit_names or [OWN_NAME]),
        first_round=int(panel.numbers.min()),
        last_round=book.layout.last_round,
        rounds=rounds,
        rewards=int(panel.rewarded.sum()),
        barren=barren_actions.tolist(),
    )
    return record.model_dump_json(), passed_over


@dataclass(frozen=True, eq=False)
class PooledFit:
    """The last of the predictor's units is an average one, which stands for any that it has not seen."""

    settings: Settings
    record: PooledFitRecord
    predictor: Predictor

    @classmethod
    def read(cls, settings: Settings, content: str) -> Self | None:
        if (stored := json.loads(content)) is None:
            return None
        record, levers = PooledFitRecord.parse(stored, "The study's model"), len(settings.vocabulary.names)
        design = Design(
            (False,) * levers, record.lags, as_terms(record.terms), len(record.predictor.centres) - levers
        )
        predictor, one_more = recorded_predictor(record.predictor, design), [(0, 1), (0, 0)]
        effects = predictor.unit_effects
        doubts = effects.variances.mean(axis=0) + np.square(effects.deviations).mean(axis=0)
        effects = replace(
            effects,
            deviations=np.pad(effects.deviations, one_more),
            variances=np.vstack([effects.variances, doubts]),
        )
        usual = np.pad(predictor.usual, one_more, mode="mean")
        return cls(settings, record, replace(predictor, unit_effects=effects, usual=usual))

    def units_of(self, names: list[str]) -> Ints:
        places = self._index.get_indexer(pd.Index([name or OWN_NAME for name in names], dtype=object))
        return np.where(places < 0, len(self._index), places)

    def given_controls(self, values: NDArray[np.object_]) -> Floats:
        """The log's columns for rows of the study's controls. What is unknown or new to the model is NaN."""
        columns, named = [np.zeros((len(values), 0))], self.record.columns.controls
        for name, labels in zip(named, self.record.labels, strict=False):
            if name not in self.settings.columns.controls:
                assert name == AVAILABLE
                columns.append(np.ones((len(values), 1)))
                continue
            places, distinct = pd.factorize(values[:, self.settings.columns.controls.index(name)])
            words = SWITCH_WORDS if labels is None else {word: place for place, word in enumerate(labels)}
            numbers = [
                own if labels is None and not isinstance(own, str) else words.get(own, np.nan)
                for own in distinct
            ]
            columns.append(Control(name, np.append(numbers, np.nan)[places], labels).columns())
        return np.hstack(columns)

    def calendar_controls(self, numbers: Ints) -> Floats:
        """The log's other columns, for the trend and the weekday."""
        columns, clock = [np.zeros((len(numbers), 0))], self.settings.clock
        if self.record.columns.trend:
            columns.append(Control.trend(numbers - self.record.first_round, self.record.last_round).columns())
        if self.record.columns.weekday and clock is not None:
            seen = self.record.labels[-1] or ()
            days = [
                seen.index(WEEKDAYS[day]) if WEEKDAYS[day] in seen else -1 for day in clock.weekdays(numbers)
            ]
            columns.append(Control.category("weekday", np.array(days), seen).columns())
        return np.hstack(columns)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.record.unit_names, dtype=object)
