"""The model of `learn` for all the units of a study: fitting it, storing it and reading it back."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.screening.outliers import row_kinds
from latent_bandits.fitting.learn import ModelOptions, model_of
from latent_bandits.fitting.model import Model
from latent_bandits.formats.model import LayoutRecord
from latent_bandits.formats.study import PooledFitRecord
from latent_bandits.model.stored import recorded_reward_model, reward_model_record
from latent_bandits.model.terms.lag_design import LagDesign
from latent_bandits.model.terms.saturation import SaturatedLevel
from latent_bandits.policies.pooled_thompson import PooledPosterior, PooledThompson, doubt_of
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import OWN_NAME, SHIFT, WILD, Anomaly
from latent_bandits.study.data.settings import AVAILABLE, StudySettings
from latent_bandits.study.learning.screening import anomalies, last_change
from latent_bandits.tables.controls import Control
from latent_bandits.tables.logbook import Layout
from latent_bandits.tables.reading import SWITCH_WORDS
from latent_bandits.text import studies as text

# An action earns nothing after this many rewards of 0, in which the others would have earned this many times.
_LEAST_ZEROS, _LEAST_MISSED = 30, 15
# How rewards move as units start from rest shows the long lags, which a steady policy hides.
_RESTED = 14
_LOG = logging.getLogger("latent_bandits")

NO_FIT = "null"


def model_options(settings: StudySettings) -> ModelOptions:
    return ModelOptions(saturate=settings.saturate, positive=settings.positive, effect_by=settings.effect_by)


def check_fit_size(settings: StudySettings, lags: int | None) -> None:
    LagDesign((True,) * len(settings.vocabulary.names), lags or 1).check_size()


def lags_to_fit(settings: StudySettings) -> int | None:
    """Settings cannot be changed, so where a file has more lags than a fit takes, the fit chooses them."""
    if (lags := PooledThompson(**settings.policy_settings).lags) is not None:
        try:
            check_fit_size(settings, lags)
        except LimitError:
            _LOG.warning(text.too_many_lags(lags))
            return None
    return lags


def learnt_from(settings: StudySettings, panel: PanelData) -> tuple[PanelData, list[Anomaly]]:
    """The rounds without the rewards that are wild or older than the last change of effects, and why."""
    found = [own for own in anomalies(settings, panel) if own.cause != SHIFT]
    rewards = np.where(panel.numbers < last_change(found), np.nan, panel.rewards)
    for wild in (own for own in found if own.cause == WILD):
        rows = panel.rows_of(wild.series)
        rewards[rows][panel.numbers[rows] == wild.number] = np.nan
    return replace(panel, rewards=rewards), found


def informative_rounds(settings: StudySettings, panel: PanelData) -> int:
    """The rounds with a reward. Those of added logs count if they moved every lever."""
    own, rewarded = panel.own(settings), panel.rewarded
    logged = panel.actions[rewarded & ~own]
    logs_count = len(logged) > 0 and bool(np.ptp(logged, axis=0).all())
    return len(np.unique(panel.numbers[rewarded & (own | logs_count)]))


def structural_zeros(panel: PanelData) -> Bools:
    """Those whose action rules out any reward, as no message rules out a click. Chance does not explain it.

    Under a link that would take an endless effect, so the model is of the other rounds alone.
    """
    kinds, earned = row_kinds(panel.actions), np.nan_to_num(panel.rewards) != 0
    told, paid = (np.bincount(kinds, rounds) for rounds in (panel.rewarded, earned))
    usual = paid.sum() / max(told[paid > 0].sum(), 1)
    return np.asarray(((paid == 0) & (told >= _LEAST_ZEROS) & (usual * told > _LEAST_MISSED))[kinds])


def fitted(settings: StudySettings, panel: PanelData) -> tuple[str, list[Anomaly]]:
    """The model as JSON, which is null while the rewards are too few, and what it did not learn from."""
    panel, passed_over = learnt_from(settings, panel)
    rounds, zeros = informative_rounds(settings, panel), structural_zeros(panel)
    zero_actions = panel.actions[zeros][np.unique(row_kinds(panel.actions[zeros]), return_index=True)[1]]
    panel = replace(panel, rewards=np.where(zeros, np.nan, panel.rewards))
    if not len(panel := panel.up_to_last_rewards().with_absences(settings, _RESTED)):
        return NO_FIT, passed_over
    book, estimator = panel.logbook(settings), named_estimator(lags=lags_to_fit(settings), link=settings.link)
    # Every draw would have all the ready curves that are merely in doubt, which would slow each ask tenfold.
    estimator = replace(estimator, without=(SaturatedLevel,))
    try:
        # The units choose among the same actions, whatever their sizes.
        knowledge = replace(model_options(settings).knowledge(book), sizes=None)
        fit = estimator.fit(book.log, book.vocabulary.names, knowledge)
    except LimitError as error:
        _LOG.warning(text.model_too_large(str(error)))
        return NO_FIT, passed_over
    except InputError:  # too few rewards, no click yet, or no lever has moved
        return NO_FIT, passed_over
    assert fit.diagnostics is not None
    passed_over += [
        Anomaly(panel.names[panel.series[row]], int(panel.numbers[row]), WILD) for row in fit.diagnostics.wild
    ]
    record = PooledFitRecord(
        predictor=reward_model_record(replace(fit.predictor, own=fit.predictor.own.latest())),
        layout=LayoutRecord.like(
            book.layout.model_copy(update={"unit_names": tuple(book.unit_names or [OWN_NAME])})
        ),
        first_round=int(panel.numbers.min()),
        rounds=rounds,
        rewards=int(panel.rewarded.sum()),
        doubt=doubt_of(fit.predictor, settings.action_set(), zero_actions),
        structural_zeros=zero_actions.tolist(),
    )
    return record.model_dump_json(), passed_over


def model_of_study(settings: StudySettings, panel: PanelData) -> Model | None:
    """From the rewards that the pooled model learns from, if there is one. None while they are too few."""
    lags = None
    if settings.sampler == "pooled":
        lags, (panel, _) = lags_to_fit(settings), learnt_from(settings, panel)
    if not len(panel := panel.up_to_last_rewards() if settings.stepwise else panel):
        return None
    book, options = panel.with_absences(settings).logbook(settings), model_options(settings)
    # Who chose the rounds of an added log, or how a policy of the user's own does, is not known.
    if not settings.own_policy and panel.own(settings)[panel.rewarded].all():
        options = options.model_copy(update={"randomised": tuple(settings.vocabulary.names)})
    try:
        return model_of(book, named_estimator(lags=lags, link=settings.link), options)
    except InputError:
        return None


@dataclass(frozen=True, eq=False)
class PooledFit:
    """The stored model, read back. Its last unit is an average one, which stands for any it has not seen."""

    settings: StudySettings
    record: PooledFitRecord
    layout: Layout
    posterior: PooledPosterior

    @classmethod
    def read(cls, settings: StudySettings, content: str) -> Self | None:
        if content == NO_FIT:
            return None
        try:
            record = PooledFitRecord.model_validate_json(content)
        except ValidationError:
            raise InputError("The study's stored model is damaged. Restore a copy, and try again.") from None
        predictor = recorded_reward_model(record.predictor).with_new_units(1)
        posterior = PooledPosterior(
            predictor, record.rounds, record.rewards, record.doubt, record.structural_zeros
        )
        return cls(settings, record, Layout.like(record.layout), posterior)

    def units_of(self, names: list[str]) -> Ints:
        places = self._index.get_indexer(pd.Index([name or OWN_NAME for name in names], dtype=object))
        return np.where(places < 0, len(self._index), places)

    def coming_controls(self, values: NDArray[np.object_], number: int, steps: int) -> Floats:
        """The log's columns for `steps` rounds from round `number`, of shape (units, steps, columns).

        `values` has each unit's controls in some earlier rounds, and then in those. One that is not known is
        the unit's mean up to round `number`, or else NaN.
        """
        units, rounds = values.shape[:2]
        given = self._given_controls(values.reshape(units * rounds, -1)).reshape(units, rounds, -1)
        seen, coming = given[:, : rounds - steps + 1], given[:, -steps:]
        with np.errstate(invalid="ignore"):
            usual = np.nansum(seen, axis=1, keepdims=True) / np.isfinite(seen).sum(axis=1, keepdims=True)
        first, clock = self.record.first_round, self.settings.clock
        calendar = self.layout.dated_controls(
            clock and clock.shifted(first), number - first + np.arange(steps)
        )
        return np.concatenate(
            [np.where(np.isnan(coming), usual, coming), np.broadcast_to(calendar, (units, *calendar.shape))],
            axis=2,
        )

    def _given_controls(self, values: NDArray[np.object_]) -> Floats:
        """The log's columns for rows of the study's controls. What is unknown or new to the model is NaN."""
        columns, named = [np.zeros((len(values), 0))], self.layout.columns.controls
        for name, labels in zip(named, self.layout.labels, strict=False):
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

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.layout.unit_names, dtype=object)
