"""The pooled model as the file keeps it, and coming rounds in its terms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.estimation.predictor import Predictor
from latent_bandits.estimation.stored import recorded_predictor
from latent_bandits.formats.study import PooledFitRecord
from latent_bandits.model.terms.lag_design import LagDesign, as_terms
from latent_bandits.study.rounds import OWN_NAME
from latent_bandits.study.settings import AVAILABLE, Settings
from latent_bandits.tables.calendars import WEEKDAYS
from latent_bandits.tables.controls import Control
from latent_bandits.tables.reading import SWITCH_WORDS

NO_FIT = "null"


@dataclass(frozen=True, eq=False)
class PooledFit:
    """The last of the predictor's units is an average one, which stands for any that it has not seen."""

    settings: Settings
    record: PooledFitRecord
    predictor: Predictor

    @classmethod
    def read(cls, settings: Settings, content: str) -> Self | None:
        if content == NO_FIT:
            return None
        try:
            record, levers = PooledFitRecord.model_validate_json(content), len(settings.vocabulary.names)
        except ValidationError:
            raise InputError("The study's stored model is damaged. Restore a copy, and try again.") from None
        design = LagDesign(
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
