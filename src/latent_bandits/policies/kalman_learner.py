"""Learning a system while playing: which rounds to keep, when to play at random, and when to refit."""

import math
from dataclasses import astuple

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.outliers import wild_rewards
from latent_bandits.estimation.state_space.ho_kalman import first_guess
from latent_bandits.estimation.state_space.identify import check_levers
from latent_bandits.estimation.state_space.likelihood import Candidate
from latent_bandits.estimation.state_space.parameters import Parameters
from latent_bandits.estimation.state_space.sample import Sample, Stretch, Units
from latent_bandits.estimation.state_space.search import MAX_ORDER, Search
from latent_bandits.estimation.state_space.wandering import wandering
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.system import System
from latent_bandits.policies.protocol import Checkpoint
from latent_bandits.policies.thompson_agent import SamplingAgent

_OPENING, _RECENT = 4096, 12_288
_FIRST_FIT_PER_LEVER = 128
_ENOUGH_NATS = 30.0
_PROBES_PER_ROOT = 0.5
_PREDICTING_LAGS = 8
_PASSES = 3
# Feedback earns about a percent where a reward's noise is this share of what planning gains.
_STRONG_NOISE = 0.2
_TESTED, _CLEAR = 2048, 4.5


class Memory:
    """The first rounds, which hold the random play that a settled cycle cannot replace, and the latest.

    Attributes:
        rounds: How many have been added.
    """

    def __init__(self, levers: int, confirmed: ArrayLike = ()) -> None:
        self._confirmed = confirmed
        self.rounds = self._filled = 0
        self._actions = np.empty((_OPENING + 2 * _RECENT, levers))
        self._rewards = np.empty(len(self._actions))

    def add(self, actions: Floats, rewards: Floats) -> None:
        self.rounds += len(rewards)
        start, stop = self._filled, self._filled + len(rewards)
        if stop <= len(self._rewards):
            self._actions[start:stop], self._rewards[start:stop], self._filled = actions, rewards, stop
            return
        self._filled = _OPENING + _RECENT
        for kept, new in ((self._actions, actions), (self._rewards, rewards)):
            joined = np.concatenate([kept[:start], new])
            kept[:_OPENING], kept[_OPENING : self._filled] = joined[:_OPENING], joined[-_RECENT:]

    def stretches(self) -> list[Stretch]:
        parts = [slice(self._filled)]
        if self.rounds > _OPENING + _RECENT:
            parts = [slice(_OPENING), slice(self._filled - _RECENT, self._filled)]
        return [Stretch(self._actions[part], self._rewards[part]) for part in parts]

    def tame_stretches(self) -> list[Stretch]:
        """Without their wild rewards."""
        stretches = [Stretch(actions, rewards.copy()) for actions, rewards in self.stretches()]
        for stretch in stretches:
            stretch.rewards[wild_rewards(*stretch, self._confirmed)] = np.nan
        return stretches


class Learner:
    """Refits a system at geometrically spaced rounds, which count from the last change.

    Attributes:
        reacting: Whether the noise has proved strong enough for feedback. Until then nothing is fitted.
        random_from: From this round until the next fit, play at random.
        next_fit: The round at which `refit` is due.
    """

    def __init__(
        self,
        action_set: ActionSet,
        seed: int,
        checkpoint: Checkpoint | None = None,
        confirmed: ArrayLike = (),
    ) -> None:
        check_levers(action_set.levers)
        self.memory = Memory(action_set.levers, confirmed)
        self.reacting, self.random_from, self.next_fit = False, 0, _FIRST_FIT_PER_LEVER * action_set.levers
        self._action_set, self._seed = action_set, seed
        self._model: tuple[Parameters, Units] | None = None
        if checkpoint is not None:
            self.random_from, self.next_fit = checkpoint["random_from"], checkpoint["next_fit"]
            self.reacting = checkpoint.get("reacting", True)
            if checkpoint["model"] is not None:
                parameters, (centres, scales, reward_scale) = checkpoint["model"]
                units = Units(np.array(centres), np.array(scales), reward_scale)
                self._model = Parameters(*map(np.array, parameters)), units

    def checkpoint(self) -> Checkpoint:
        model = self._model and [
            [np.asarray(field).tolist() for field in astuple(part)] for part in self._model
        ]
        schedule = {"reacting": self.reacting, "random_from": self.random_from, "next_fit": self.next_fit}
        return schedule | {"model": model}

    def weigh_feedback(self, sampler: SamplingAgent) -> None:
        """Start the random play that a fit needs if the noise is strong and lasts, so that feedback pays."""
        rounds, outlook = self.memory.rounds, sampler.outlook
        if outlook and outlook.noise > _STRONG_NOISE * outlook.gain and (estimate := sampler.estimate):
            actions, rewards = (part[-_TESTED:] for part in self.memory.tame_stretches()[-1])
            self.reacting = _lasting((rewards - estimate.rewards(actions))[_PREDICTING_LAGS:], actions)
        wanted = _FIRST_FIT_PER_LEVER * self._action_set.levers
        self.random_from, self.next_fit = rounds, rounds + (wanted if self.reacting else rounds)

    def system(self) -> System | None:
        """What the last fit showed, or None if it showed too little to act on."""
        return None if self._model is None else self._model[0].system(self._model[1])

    def refit(self) -> None:
        rounds, self.reacting = self.memory.rounds, True
        with single_threaded_blas():
            self._model = self._fitted(self.memory.tame_stretches())
        if self._model is None:
            self.random_from, self.next_fit = rounds, rounds + rounds // 2
            return
        # Once the memory is full, a refit has other rounds but no more of them.
        self.next_fit = rounds * (2 if rounds < _OPENING + _RECENT else 4)
        # A wrong model can settle on a cycle that never contradicts it, so a vanishing share stays random.
        self.random_from = self.next_fit - int(_PROBES_PER_ROOT * math.sqrt(self.next_fit))

    def _fitted(self, stretches: list[Stretch]) -> tuple[Parameters, Units] | None:
        generator = stream(self._seed, 1, self.memory.rounds)
        if self._model is not None:
            start, units = self._model
            sample = Sample(stretches, units)
        elif not _varied(stretches, self._action_set):
            return None
        else:
            try:
                sample = Sample(stretches, Units.of(stretches))
                start = first_guess(sample, MAX_ORDER, generator)
            except InputError:  # too few rewards, or they never vary
                return None
        search = Search(sample, generator, _PASSES)
        best = search.settled(start)
        thorough = self._model is None or self.memory.rounds < _OPENING
        best = search.with_best_order(best) if thorough else search.extended(best)
        if self._action_set.levers > 1 and self._action_set.mean.any():
            best = min(best, wandering(sample), key=lambda model: model.criterion)
        return (best.parameters, sample.units) if _evidence(best, sample) >= _ENOUGH_NATS else None


def _lasting(residuals: Floats, actions: Floats) -> bool:
    """Whether a residual foretells the next few. Shocks to the state do that, through the actions."""
    signals = np.column_stack([actions, np.ones(len(actions))])[-len(residuals) :]
    seen = np.nan_to_num(residuals - np.nan_to_num(residuals).mean())[:, None] * signals
    for lag in range(1, 4):
        sums, squares = seen[lag:].T @ seen[:-lag], (seen[lag:] ** 2).T @ seen[:-lag] ** 2
        if (sums**2 > _CLEAR**2 * squares).any():
            return True
    return False


def _evidence(model: Candidate, sample: Sample) -> float:
    """The nats by which `model`, after its penalty, beats rewards that are independent of everything."""
    if len(sample.rewards) == 0 or np.ptp(sample.rewards) == 0:
        return -math.inf
    return len(sample.rewards) * (math.log(sample.rewards.var()) + 1) / 2 - model.criterion


def _varied(stretches: list[Stretch], action_set: ActionSet) -> bool:
    """Whether the rewarded actions surprise, in every direction, as much as a short spell of random play.

    A model of a constant action or a short cycle can fit well and say nothing of any other action.
    """
    sizes = np.array([np.ptp(levels) or 1.0 for levels in action_set.levels])
    variances, axes = np.linalg.eigh(action_set.covariance / np.outer(sizes, sizes))
    spanned = variances > 1e-9
    if not spanned.any():
        return False
    actions, rewards = map(np.concatenate, zip(*stretches, strict=True))
    whitened = (actions - action_set.mean) / sizes @ (axes[:, spanned] / np.sqrt(variances[spanned]))
    rounds = _PREDICTING_LAGS + np.flatnonzero(~np.isnan(rewards[_PREDICTING_LAGS:]))
    past = np.hstack([whitened[rounds - lag] for lag in range(1, _PREDICTING_LAGS + 1)])
    surprises = whitened[rounds] - past @ np.linalg.lstsq(past, whitened[rounds])[0]
    return bool(np.linalg.eigvalsh(surprises.T @ surprises)[0] >= _FIRST_FIT_PER_LEVER / 2)
