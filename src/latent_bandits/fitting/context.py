"""What a model knows of its log beside the fit: its warnings, what it did, and where it ends."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_choice, as_number
from latent_bandits.base.documents import Matrix, Record, Vector
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import amount, count
from latent_bandits.estimation.result import Fit
from latent_bandits.fitting.centred_effects import CentredEffect
from latent_bandits.fitting.lift_tests import LiftTest
from latent_bandits.formats.definitions import ResponseRecord
from latent_bandits.model.coding import KINDS
from latent_bandits.model.log import Log
from latent_bandits.model.quadratic import QuadraticModel
from latent_bandits.model.response import Response
from latent_bandits.tables.logbook import Layout
from latent_bandits.tables.time.clock import Clock, round_noun
from latent_bandits.tables.vocabulary import Vocabulary
from latent_bandits.text import fits as text

_MOST_ROUNDS = 100_000


class Caveat(Record):
    """A warning.

    Attributes:
        grave: The effects may be wrong by more than any interval shows, so no gain is promised.
    """

    code: str
    text: str
    grave: bool = False


# The code of the warning that the levers may do nothing at all.
NO_EFFECT = "no-holdout-gain"
# That of the warning which quotes rewards that lie far from all the others.
WILD_REWARDS = "wild-rewards"


class Ending(Record):
    """Where the log leaves one unit: the number of its next round, and the actions that still carry over."""

    unit: str | None
    next_round: int = Field(ge=0, le=2**54)
    actions: Matrix


class Practice(Record):
    """What the log did: its mean action, and what it earned a round beyond playing that mean throughout.

    Attributes:
        excess_error: The error of that, as weights on those of the fit's response.
    """

    mean_action: Vector
    excess: float
    excess_error: Vector


class Context(Record):
    """All that a model knows of its log beside the fit.

    Attributes:
        mean_action: Over all rounds. It is assumed wherever an action is unknown.
        practice: That of the unit whose log ends last.
        endings: That unit comes first. A model that has its log needs no others.
        combinations: Every action that was played, if they are few.
        layout: How to read a further table.
        randomised: The levers that chance chose: by the user's word, by a study, or as far as the log shows.
        second_estimate: The effects by a plainly different method, if the log allows one.
        shared: The levers that are one decision for all units, and are paid for once.
        lift_tests: Those that the fit was calibrated to.
        centred_effects: Those that need no model, if the chances of the actions are known.
    """

    reward: str
    vocabulary: Vocabulary
    control_names: tuple[str, ...]
    clock: Clock | None
    controls_r2: float | None
    caveats: tuple[Caveat, ...]
    notes: tuple[str, ...]
    mean_action: Vector
    practice: Practice
    endings: tuple[Ending, ...] = Field(min_length=1)
    combinations: Matrix | None
    layout: Layout
    randomised: tuple[str, ...]
    second_estimate: ResponseRecord | None
    shared: tuple[str, ...]
    lift_tests: tuple[LiftTest, ...]
    centred_effects: tuple[CentredEffect, ...]

    @property
    def noun(self) -> str:
        """What one round is called, such as "day"."""
        return round_noun(self.clock)

    def label(self, time: int) -> str:
        """A round as a message names it."""
        return f"round {time}" if self.clock is None else str(self.clock.times(time, 1).astype(str)[0])

    @property
    def in_doubt(self) -> bool:
        """Whether a grave warning says that the effects may not be real."""
        return any(caveat.grave for caveat in self.caveats)

    @property
    def shows_no_effect(self) -> bool:
        return any(caveat.code == NO_EFFECT for caveat in self.caveats)

    def without_rewards(self) -> Self:
        """With no warning that quotes a reward, which may be that of any unit."""
        warning = text.unnamed_wild_rewards(self.reward)
        caveats = [
            own.model_copy(update={"text": warning}) if own.code == WILD_REWARDS else own
            for own in self.caveats
        ]
        return self.model_copy(update={"caveats": tuple(caveats)})

    def check_against(self, fit: Fit) -> None:
        """Refuse a context that does not belong with `fit`, as after an edit by hand."""
        levers, names = fit.response.levers, self.vocabulary.names
        if not len(names) == len(fit.levers) == levers:
            raise InputError(
                f"it must name each of its {count(levers, 'lever')} in the vocabulary and in the fit, "
                f"but names {len(names)} and {len(fit.levers)}."
            )
        for lever in fit.levers:
            as_choice(f"the kind of {lever.name}", lever.kind, KINDS)
            as_array(f"the levels of {lever.name}", lever.levels, (max(len(lever.levels), 1),))
        if len(self.control_names) != len(fit.control_means):
            raise InputError(f"it must name {count(len(fit.control_means), 'control')}.")
        for name in ("observed", "predicted"):
            as_array(f"holdout.{name}", getattr(fit.holdout, name), (len(fit.holdout.rounds),))
        as_array("mean_action", self.mean_action, (levers,))
        as_array("practice.mean_action", self.practice.mean_action, (levers,))
        as_number("practice.excess", self.practice.excess)
        as_array("practice.excess_error", self.practice.excess_error, (fit.uncertainty.errors,))
        if self.combinations is not None:
            as_array("combinations", self.combinations, (max(len(self.combinations), 1), levers))
        if self.second_estimate is not None and Response(**dict(self.second_estimate)).levers != levers:
            raise InputError(f"its second estimate must have {count(levers, 'lever')}.")
        for ending in self.endings:
            as_array("an ending's actions", ending.actions, (fit.lags, levers))


def check_cost_units(fit: Fit, context: Context, costs: Sequence[float]) -> None:
    """Refuse costs at which the log spent more than all its reward, as money does against a count."""
    usual = np.array([context.mean_action])
    earned = float(fit.response.rewards(usual, usual.repeat(fit.lags, axis=0))[0])
    payers = np.where(np.isin(context.vocabulary.names, context.shared), fit.predictor.units, 1)
    earned, spent = earned + context.practice.excess, float(usual[0] / payers @ costs)
    # A reward that is often below 0 is a net figure, which costs may well exceed.
    if spent > earned > 0 and np.sum(np.less(fit.holdout.observed, 0)) <= len(fit.holdout.observed) / 10:
        reward, noun = context.reward, context.noun
        raise InputError(
            f"At these costs the log spent {amount(spent)} a {noun}, and its {reward} came to only "
            f"{amount(earned)}, so the two cannot be in the same units. Say what one unit of {reward} is "
            "worth in the money of the costs: --value, or value=. If the units are the same, that is 1."
        )


def without_gaps(log: Log, first: int, stop: int) -> Floats:
    """The actions from time `first` to `stop` - 1. An unknown one is taken to be the mean, not zero."""
    actions, known = np.tile(log.actions.mean(axis=0), (stop - first, 1)), log.between(first, stop)
    actions[known.times - first] = known.actions
    return actions


def ending_of(log: Log, unit: str | None, lags: int, start: int | None = None) -> Ending:
    """Before round `start`, which by default follows the log."""
    following = int(log.times[-1]) + 1 if start is None else start
    return Ending(
        unit=unit, next_round=following, actions=without_gaps(log, following - lags, following).tolist()
    )


def practice_of(log: Log, quadratic: QuadraticModel) -> Practice:
    """Of the log's latest rounds, played one after another and over and over."""
    actions, memory = log.actions[-_MOST_ROUNDS:], quadratic.memory
    played = quadratic.total(actions[np.arange(-memory, len(actions)) % len(actions)]) * (1 / len(actions))
    mean = actions.mean(axis=0)
    excess = played - quadratic.total(np.tile(mean, (memory + 1, 1)))
    return Practice(mean_action=mean.tolist(), excess=excess.value, excess_error=excess.error.tolist())
