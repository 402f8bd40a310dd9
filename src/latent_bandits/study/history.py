"""A study's rounds as the past that a policy resumes from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.advice.model_options import ModelOptions
from latent_bandits.base.errors import InputError
from latent_bandits.estimation.closures import closed
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.result import Fit
from latent_bandits.model.log import Log, unit_means
from latent_bandits.study.panel import Panel
from latent_bandits.study.rounds import OWN, Round
from latent_bandits.study.settings import Settings
from latent_bandits.tables.logbook import Logbook

# How long an effect is taken to last without a fit, and at the least: a dull log shows too little.
_USUAL_WARM_UP, _LEAST_WARM_UP = 7, 3


def agents_log(settings: Settings, rounds: Sequence[Round], warm_up: int | None, *, adjusted: bool) -> Log:
    """What an agent learns from. If `adjusted`, rewards are net of costs, controls and series' baselines.

    An agent takes all that it is told for one stretch. So the first rounds after a break, whose real past is
    unknown, get the weight 0. Only a study that opens its own history starts from rest.
    """
    if not rounds:
        return Log.of(np.zeros((0, len(settings.vocabulary.names))), [])
    book = Panel.of(settings, rounds).logbook(settings)
    log = book.log
    settled = log.age >= (warm_up or _USUAL_WARM_UP)
    if (rounds[0].series, rounds[0].number) == (OWN, 0):
        settled |= log.age == np.arange(len(log))
    rewards = log.rewards
    if adjusted:
        rewards = rewards - log.actions @ settings.costs_in_reward
        # Fitted together with the levers, a control takes none of the effect of a lever that moves with it.
        if (log.controls.size or book.unit_names) and (fit := _fitted(book)) and (predictor := fit.predictor):
            settled &= ~closed(predictor.closures, log.controls)
            rewards -= (log.controls - fit.control_means) @ fit.control_effects
            baselines = unit_means(predictor.levels(log.units, log.times), log.units)[log.units]
            rewards -= baselines - baselines.mean()
    return replace(log, rewards=rewards, weights=settled.astype(np.float64))


def fitted_warm_up(settings: Settings, rounds: Sequence[Round]) -> int:
    """How many rounds an effect lasts in `rounds`."""
    fit = _fitted(Panel.of(settings, rounds).logbook(settings))
    return _USUAL_WARM_UP if fit is None else max(fit.lags, _LEAST_WARM_UP)


def _fitted(book: Logbook) -> Fit | None:
    try:
        return named_estimator().fit(book.log, book.vocabulary.names, ModelOptions().knowledge(book))
    except InputError:  # too few rewards, or no lever has moved yet
        return None
