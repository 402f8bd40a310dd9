"""Choosing each round's action from the rewards so far: through a hidden state, or directly."""

import math
from typing import Protocol

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from latent_bandits.base.arrays import Floats
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.online.draws import Forecaster
from latent_bandits.estimation.state_space.filter import GuardedFilter, KalmanFilter
from latent_bandits.estimation.state_space.kernels import CHANGED
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.system import System
from latent_bandits.policies.kalman_rollout import Rollout

_REHEARSALS, _REHEARSED_ROUNDS = 8, 600
# Probing is rehearsed if some action's reward varies, unseen, by this share of the largest such variation.
_HIDDEN_SHARE, _CLEAR_GAIN = 0.5, 1.0
_MOST_DRAWS = 256


class Controller(Protocol):
    def action(self) -> Floats:
        """That of the next round, as a block of one."""
        ...

    def advance(self, actions: Floats, rewards: Floats) -> int | None:
        """Take in rounds, and give the place of the last at which its model had stopped fitting, if any."""
        ...


class FilterFeedback:
    """Plays the rollout rule on the filter's mean.

    Attributes:
        probing: Whether each action is credited with one standard deviation of its expected reward.
    """

    def __init__(
        self,
        system: System,
        action_set: ActionSet,
        seed: int,
        cycle: Floats | None = None,
        probing: bool | None = None,
    ) -> None:
        self.system, self._filter = system, GuardedFilter(system)
        self._rollout = Rollout(system, action_set, stream(seed, 2), cycle)
        # The filter changes these arrays in place.
        self.mean, self._covariance = self._filter.mean, self._filter.covariance
        self.probing = (
            self._rollout.can_probe
            and self._hides_states(action_set)
            and (self._probing_pays() if probing is None else probing)
        )

    def action(self) -> Floats:
        return self._rollout.action(self.mean, self._covariance if self.probing else None)

    def advance(self, actions: Floats, rewards: Floats) -> int | None:
        verdicts = self._filter.screen(actions, rewards)
        return next((place for place, verdict in reversed(verdicts) if verdict == CHANGED), None)

    def _hides_states(self, action_set: ActionSet) -> bool:
        """Whether some action says little of what another earns, as with arms. If not, play itself probes."""
        system = self.system
        spread = solve_discrete_lyapunov(system.A, system.process_covariance, method="bilinear")
        rows = action_set.sample(64, stream(0)) @ system.C + system.state_weights
        shared = rows @ spread @ rows.T
        own = shared.diagonal()
        unexplained = own - shared**2 / (own[:, None] + system.reward_noise**2 + 1e-300)
        return bool(unexplained.max() > _HIDDEN_SHARE * own.max() > 0.01 * system.reward_noise**2)

    def _probing_pays(self) -> bool:
        gains = [self._rehearsed(seed, True) - self._rehearsed(seed, False) for seed in range(_REHEARSALS)]
        return bool(np.mean(gains) > _CLEAR_GAIN * np.std(gains) / np.sqrt(_REHEARSALS))

    def _rehearsed(self, seed: int, probing: bool) -> float:
        """What a short run on the model earns. Both ways meet the same noise."""
        belief, state, noise = KalmanFilter(self.system), self.system.state_after(None), stream(seed, 5)
        total = 0.0
        for _ in range(_REHEARSED_ROUNDS):
            action = self._rollout.action(belief.mean, belief.covariance if probing else None)
            reward = self.system.play(state, action, noise)
            belief.advance(action, reward)
            total += reward[0]
        return total


class RewardFeedback:
    """Plays the action that is best for the round itself, under a new draw each round.

    With weights that are not negative, a greater reward never harms later ones, so that is the best policy.
    """

    def __init__(self, forecaster: Forecaster, action_set: ActionSet, generator: np.random.Generator) -> None:
        self._action_set, self._centre, self._rounds = action_set, forecaster.centre, 0
        self._offset = forecaster.level - forecaster.centre
        self._draws, self._past = forecaster.draws(_MOST_DRAWS, generator), np.eye(forecaster.lags + 1)[0]

    def action(self) -> Floats:
        return self._action_set.best_for((self._draws[self._rounds % _MOST_DRAWS, :-1] @ self._past)[None])

    def advance(self, actions: Floats, rewards: Floats) -> int | None:
        for action, reward in zip(actions, (rewards - self._centre).tolist(), strict=True):
            if math.isnan(reward):
                reward = self._offset + np.append(action, 1) @ self._draws[0] @ self._past
            self._past[2:], self._past[1], self._rounds = self._past[1:-1], reward, self._rounds + 1
        return None
