"""What a prior that follows a run is given, and what a policy gets back from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.estimation.priors.structured.structures import LowOrder
from latent_bandits.estimation.state_space.parameters import Parameters, Units
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.coding import Coding, Saturation
from latent_bandits.model.response import Response
from latent_bandits.model.system import System
from latent_bandits.model.terms.lag_design import recoded, response_of

State = dict[str, Any]
# A draw for each round strays this share as far as the posterior's own, which explore more than pays.
_SPREAD = 0.7


@dataclass(frozen=True, eq=False)
class Rounds:
    """What is to be learnt from. `actions` has as many rounds of history first as there are lags."""

    actions: Floats
    rewards: Floats

    @cached_property
    def known(self) -> Floats:
        return self.rewards[~np.isnan(self.rewards)]

    @property
    def played(self) -> Floats:
        """The actions that go with the rewards."""
        return self.actions[len(self.actions) - len(self.rewards) :]


@dataclass(frozen=True, eq=False)
class Forecaster:
    """The reward is `level` + (u, 1)ᵀ W (1, r_{t-1}, …), with u coded and past rewards less `centre`."""

    coding: Coding
    centre: float
    lags: int
    posterior: Posterior
    level: float = 0.0

    def draws(self, count: int, generator: np.random.Generator) -> Floats:
        """Of W for the actions themselves, of shape (count, p + 1, lags + 1)."""
        drawn = self.posterior.mean + _SPREAD * self.posterior.drawn_errors(count, generator)
        return np.asarray(self.coding.matrix.T @ drawn.reshape(count, -1, self.lags + 1))


@dataclass(frozen=True, eq=False)
class Draw:
    """A response from the posterior, and what that posterior says of cycles.

    Attributes:
        weights: Gives the φ for which a cycle earns φᵀ`mean` a round, or φᵀ`drawn` under the response.
        errors: Gives the standard error of φᵀ`mean` for each row φ.
        estimate: Gives the posterior's mean response.
        foretold: The deviation of what earlier rewards clearly tell of a reward, beyond the actions.
        system: Gives the hidden state that tells it, with its noises.
        forecaster: Draws for each round, where only the past rewards carry over, or nothing does.
    """

    response: Response
    mean: Floats
    drawn: Floats
    noise_variance: float
    log_evidence: float
    weights: Callable[[Floats], Floats]
    errors: Callable[[Floats], Floats]
    estimate: Callable[[], Response]
    foretold: float = 0.0
    system: Callable[[], System] | None = None
    forecaster: Forecaster | None = None


class Candidate(Protocol):
    """A prior that can follow a run. Its draws depend on its state and their arguments alone."""

    state: State

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw: ...


def coding_from_rest(action_set: ActionSet) -> Coding:
    """Measured from rest, a lever that is off leaves nothing behind."""
    rest = np.clip(0, *action_set.bounds)
    sizes = np.abs(action_set.bounds - rest).max(axis=0)
    return Coding(rest, np.where(sizes > 0, sizes, 1.0), Saturation.none(action_set.levers))


def response_from(coding: Coding, static: Floats, level: float, lagged: Floats | None = None) -> Response:
    """Of coded signals: `static` joins a round's own, and `lagged` those with each earlier action."""
    tensor = np.zeros((2, *static.shape)) if lagged is None else np.pad(lagged, ((1, 0), (0, 0), (0, 1)))
    tensor[0] = static
    tensor[0, -1, -1] += level
    return response_of(recoded(tensor, coding.matrix))


def system_from(
    coding: Coding, static: Floats, level: float, structure: LowOrder, shocks: Floats, noise: float
) -> System:
    """The same with a hidden state, whose `shocks` are in units of the variance `noise`."""
    static, root = static.copy(), np.asarray(np.linalg.cholesky(shocks * noise), dtype=float)
    static[-1, -1] += level
    parameters = Parameters(structure.A, structure.B, structure.outputs, static, root, np.sqrt([noise]))
    return parameters.system(Units(coding.centres, coding.scales, 1.0))
