"""Tracking a system's hidden state from its rewards."""

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.state_space.kernels import run_filter, run_guarded
from latent_bandits.model.system import System

_SLICE = 2**16


class KalmanFilter:
    """The distribution of x_t given the rounds before t, from the system's initial state, which is known.

    Given the action, the reward is a linear observation of the state with the row Cᵀu_t + d. So the filter
    is exact, even when the actions depend on earlier rewards.

    Attributes:
        mean: Shape (n,).
        covariance: Shape (n, n).
    """

    def __init__(self, system: System) -> None:
        order, levers = system.order, system.levers
        self._dynamics = np.hstack([system.A, system.B, system.process_covariance])
        self._payoff = np.zeros((levers + 1, order + levers + 1))
        self._payoff[:, :order] = np.vstack([system.C, system.state_weights])
        self._payoff[:-1, order:-1] = np.triu(system.same_round) + np.triu(system.same_round, 1)
        self._payoff[:, -1] = [*system.direct, system.constant]
        self._reward_variance = system.reward_noise**2
        self._belief, self._no_trace = np.zeros((order + 1, order)), np.zeros((0, 0, 0))
        self._belief[-1] = system.initial_state

    @property
    def mean(self) -> Floats:
        mean: Floats = self._belief[-1]
        return mean

    @property
    def covariance(self) -> Floats:
        return self._belief[:-1]

    def advance(self, actions: Floats, rewards: Floats) -> None:
        """Take in checked rounds, of shapes (rounds, p) and (rounds,). NaN is a missing reward."""
        if len(rewards) > _SLICE:
            for start in range(0, len(rewards), _SLICE):
                self.advance(actions[start : start + _SLICE], rewards[start : start + _SLICE])
            return
        run_filter(
            self._dynamics,
            self._payoff,
            self._reward_variance,
            self._belief,
            actions,
            rewards,
            self._no_trace,
        )


class GuardedFilter(KalmanFilter):
    """A filter that passes over wild rewards, and tells when its model has stopped fitting."""

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self._watch, self._verdicts = np.zeros(5), np.zeros(0, dtype=np.int64)

    def screen(self, actions: Floats, rewards: Floats) -> list[tuple[int, int]]:
        """Advance, and give the place of each round that was `WILD` or showed that the system `CHANGED`."""
        if len(rewards) > _SLICE:
            first, rest = (self.screen(actions[part], rewards[part]) for part in np.s_[:_SLICE, _SLICE:])
            return [*first, *((_SLICE + place, verdict) for place, verdict in rest)]
        if len(self._verdicts) < len(rewards):
            self._verdicts = np.zeros(len(rewards), dtype=np.int64)
        model = self._dynamics, self._payoff, self._reward_variance
        if not run_guarded(*model, self._belief, actions, rewards, self._watch, self._verdicts):
            return []
        verdicts, self._verdicts = self._verdicts, np.zeros(0, dtype=np.int64)
        return [(place, int(verdicts[place])) for place in np.flatnonzero(verdicts).tolist()]
