"""A study's rounds as a log to fit, and as the adjusted rounds that an agent is told."""

from collections.abc import Sequence

import numpy as np

from latent_bandits.advice.baselines import with_unit_baselines
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.estimation.fit import fit_log
from latent_bandits.estimation.result import Fit
from latent_bandits.model.log import Log
from latent_bandits.study.controls import fitted_columns
from latent_bandits.study.rounds import OWN, OWN_NAME, SERIES, Round
from latent_bandits.study.settings import Settings
from latent_bandits.tables.logs import Logbook

# How long an effect is taken to last without a fit, and at the least: a dull log shows too little.
_USUAL_WARM_UP, _LEAST_WARM_UP = 7, 3


def logbook(settings: Settings, rounds: Sequence[Round]) -> Logbook:
    """`rounds`, of which there is at least one, as `read_log` would give them."""
    numbers = np.array([known.number for known in rounds], dtype=np.int64)
    series = {name: unit for unit, name in enumerate(dict.fromkeys(known.series for known in rounds))}
    controls, first = fitted_columns(settings, rounds, numbers), int(numbers.min())
    return Logbook(
        log=Log(
            actions=np.array([known.action for known in rounds]),
            rewards=np.array([known.reward for known in rounds], dtype=np.float64),
            controls=np.column_stack([np.zeros((len(rounds), 0)), *(column for _, column in controls)]),
            age=_ages(rounds),
        ),
        vocabulary=settings.vocabulary,
        columns=settings.columns.model_copy(update={"unit": SERIES if len(series) > 1 else None}),
        control_names=[name for name, _ in controls],
        rounds=numbers - first,
        clock=None if settings.clock is None else settings.clock.shifted(first),
        units=np.array([series[known.series] for known in rounds], dtype=np.int64),
        unit_names=[name or OWN_NAME for name in series] if len(series) > 1 else [],
        notes=[],
    )


def usable(rounds: Sequence[Round], warm_up: int | None) -> Bools:
    """Whether each round has a reward that an agent may learn from.

    An agent takes all that it is told for one stretch. So the first rounds after a break, whose real past is
    unknown, pass on their actions alone. Only a study that opens its own history starts from rest.
    """
    ages = _ages(rounds)
    settled: Bools = ages >= (warm_up or _USUAL_WARM_UP)
    if rounds and (rounds[0].series, rounds[0].number) == (OWN, 0):
        settled |= ages == np.arange(len(rounds))
    settled &= np.array([known.reward is not None for known in rounds], dtype=bool)
    return settled


def adjusted_rounds(
    settings: Settings, rounds: Sequence[Round], warm_up: int | None
) -> tuple[Floats, Floats]:
    """The actions, and the rewards net of costs, the controls' effects and each series' baseline."""
    book = with_unit_baselines(logbook(settings, rounds))
    log = book.log
    rewards = log.rewards - log.actions @ np.array(settings.limits.costs)
    # Fitted together with the levers, a control takes none of the effect of a lever that moves with it.
    if log.controls.size and (fit := _fitted(book)) is not None:
        rewards -= (log.controls - fit.control_means) @ fit.control_effects
    return log.actions, np.where(usable(rounds, warm_up), rewards, np.nan)


def fitted_warm_up(settings: Settings, rounds: Sequence[Round]) -> int:
    """How many rounds an effect lasts in `rounds`."""
    fit = _fitted(with_unit_baselines(logbook(settings, rounds)))
    return _USUAL_WARM_UP if fit is None else max(fit.lags, _LEAST_WARM_UP)


def _fitted(book: Logbook) -> Fit | None:
    try:
        return fit_log(book.log, book.vocabulary.names)
    except InputError:  # too few rewards, or no lever has moved yet
        return None


def _ages(rounds: Sequence[Round]) -> Ints:
    ages = np.zeros(len(rounds), dtype=np.int64)
    for place in range(1, len(rounds)):
        before, known = rounds[place - 1], rounds[place]
        if (before.series, before.number + 1) == (known.series, known.number):
            ages[place] = ages[place - 1] + 1
    return ages
