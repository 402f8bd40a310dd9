"""Following a run in which each lever's worth wanders by itself, whatever is played.

That is a hidden state with a number for each lever. But all wander alike, so three parameters describe it,
and it can be learnt long before a general state of its order.
"""

import math
from functools import partial

import numpy as np
from scipy.optimize import fmin
from scipy.special import expit

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.online.draws import (
    Draw,
    Rounds,
    State,
    coding_from_rest,
    response_from,
    system_from,
)
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.estimation.priors.structured.structures import LowOrder
from latent_bandits.estimation.state_space.filtered import Filtered
from latent_bandits.estimation.state_space.parameters import MAX_RADIUS
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.response import Response
from latent_bandits.model.terms.lag_design import ADDITIVE, CONSTANT, LagDesign

# The prior's mean and deviation of three numbers: the log odds of the state's memory, the log variance of its
# shocks over that of the noise, and the log variance of the shocks that all levers share over their own.
_USUAL, _DEVIATIONS = np.array([2.5, -1.0, 0.0]), np.array([1.5, 2.0, 2.0])
# Without a limit on the shocks, rounds that are off and earn exactly nothing would be endless evidence.
_MOST_SHOCKS = 4.0
_EVALUATIONS, _LATEST = 16, 2000


class WanderingLevers:
    """Lever i adds u_i (m_i + x_i), where x moves to ρx + w."""

    def __init__(self, action_set: ActionSet, state: State) -> None:
        self.state, self._coding, levers = state, coding_from_rest(action_set), action_set.levers
        self._static = LagDesign((False,) * levers, 0).narrowed(0, {CONSTANT, ADDITIVE})

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw:
        rows, centre, signals = (
            len(rounds.known),
            float(rounds.known.mean()),
            self._coding.coded(rounds.played),
        )
        whole, latest = (
            Filtered.of(self._static, signals[first:], rounds.rewards[first:] - centre)
            for first in (0, np.flatnonzero(~np.isnan(rounds.rewards))[-_LATEST:][0])
        )
        point = np.array(self.state.get("point", _USUAL))
        simplex = point + np.vstack([np.zeros(3), np.diag(generator.choice([-1, 1], 3))]) * _DEVIATIONS / 2

        def loss(own: Floats) -> float:
            return -self._fit(latest, own)[0]

        point = fmin(loss, point, maxfun=_EVALUATIONS, initial_simplex=simplex, disp=False)
        self.state = {"point": point.tolist()}
        evidence, seen, structure, posterior = self._fit(whole, point)
        drawn, noise = posterior.draw(generator), posterior.noise_variance

        def response(means: Floats) -> Response:
            return response_from(self._coding, self._static.tensor(means)[0], centre)

        return Draw(
            response(drawn),
            posterior.mean,
            drawn,
            noise,
            # Each of the three is known better by the root of the rounds, once those outweigh the prior.
            evidence - 3 / 2 * math.log1p(rows / 20),
            lambda cycle: self._static.rows(self._coding.coded(cycle), np.arange(len(cycle))).mean(axis=0),
            posterior.errors,
            partial(response, posterior.mean),
            foretold=math.inf,
            system=partial(
                system_from,
                self._coding,
                self._static.tensor(drawn)[0],
                centre,
                structure,
                seen.shocks,
                noise,
            ),
        )

    def _fit(self, rounds: Filtered, point: Floats) -> tuple[float, Filtered, LowOrder, Posterior]:
        """The log evidence with the prior of `point`, and the posterior of the levers' means."""
        levers, memory = self._static.levers, MAX_RADIUS * expit(point[0])
        own, shared = np.exp(np.clip([point[1], point[1] + point[2]], -20, _MOST_SHOCKS))
        shocks = own * np.eye(levers) + (shared - own) / levers
        structure = LowOrder(memory * np.eye(levers), np.zeros((levers, levers)), np.eye(levers + 1, levers))
        seen = rounds.under(structure, shocks, shocks / (1 - memory**2))
        # A lever's mean is expected to differ from the others' about as much as it wanders.
        variances = np.where(self._static.has(CONSTANT), np.inf, own / (1 - memory**2) / 4)
        posterior = Posterior(seen.static_moments(structure), variances)
        doubt = np.square((point - _USUAL) / _DEVIATIONS).sum() / 2
        return posterior.log_evidence - seen.log_determinant / 2 - doubt, seen, structure, posterior
