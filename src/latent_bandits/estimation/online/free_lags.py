"""Following a run with no assumption on how its lags are tied together."""

from dataclasses import replace
from typing import cast

import numpy as np

from latent_bandits.estimation.estimator import Estimator
from latent_bandits.estimation.online.draws import Draw, Rounds, State
from latent_bandits.estimation.priors.sampled import ModalBelief, Sampled
from latent_bandits.estimation.running import RunningEstimate
from latent_bandits.model.action_sets import ActionSet


class FreeLags:
    """A coefficient for each pair of levers at each lag, under `Sampled`."""

    def __init__(self, action_set: ActionSet, lags: int, state: State) -> None:
        self.state, self._action_set, self._lags = state, action_set, lags
        self._running, self._told = self._started(), np.zeros(0)

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw:
        told, history = len(self._told), len(rounds.actions) - len(rounds.rewards)
        if not told or not np.array_equal(rounds.rewards[:told], self._told, equal_nan=True):
            self._running, told = self._started(), 0
            self._running.add(rounds.actions[:history], np.full(history, np.nan))
        running, self._told = self._running, rounds.rewards
        running.add(rounds.actions[history + told :], rounds.rewards[told:])
        running.tune(generator)
        belief, prior = running.belief(), cast(Sampled, running.prior)
        self.state = {"point": prior.point.tolist(), "on": prior.on.tolist(), "rows": prior.rows}
        drawn = belief.draw(generator)
        return Draw(
            running.response(drawn),
            belief.mean,
            drawn,
            belief.noise_variance,
            belief.posterior.log_evidence,
            running.cycle_weights,
            belief.errors,
            lambda: running.response(belief.mean),
        )

    def _started(self) -> RunningEstimate[ModalBelief]:
        prior, state = Sampled.initial(centred=not self._action_set.mean.any()), self.state
        if state:
            prior = replace(
                prior, point=np.array(state["point"]), on=np.array(state["on"]), rows=state["rows"]
            )
        return Estimator(prior, self._lags).start(self._action_set, at_rest=True)
