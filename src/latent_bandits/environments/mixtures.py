"""Several systems that all feel every action, and whose rewards are mixed round by round."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import own_action_set
from latent_bandits.model.system import System

# From round numbers to the weight of each system in each, of shape (systems, rounds).
Weights = Callable[[NDArray[np.int_]], Floats]


class MixedEpisode:
    """The systems meet the same shocks, since mixing independent noises would average them away."""

    def __init__(self, systems: Sequence[System], weights: Weights, noise: np.random.Generator) -> None:
        order = max(system.order for system in systems)
        self._episodes = [_padded(system, order).start(None, copy.deepcopy(noise)) for system in systems]
        self._weights, self._played = weights, 0

    def play(self, actions: Floats) -> tuple[Floats, Floats]:
        weights = self._weights(np.arange(self._played, self._played + len(actions)))
        self._played += len(actions)
        mixed = np.zeros((2, len(actions)))
        for weight, episode in zip(weights, self._episodes, strict=True):
            mixed += weight * np.array(episode.play(actions))
        return mixed[0], mixed[1]


def blend(first: System, last: System, share: float) -> System:
    """A system without noise, whose expected rewards are `share` of the way from `first`'s to `last`'s."""
    rest = 1 - share
    return System(
        block_diag(first.A, last.A),
        np.vstack([first.B, last.B]),
        np.hstack([rest * first.C, share * last.C]),
        constant=rest * first.constant + share * last.constant,
        direct=rest * first.direct + share * last.direct,
        same_round=rest * first.same_round + share * last.same_round,
        state_weights=np.concatenate([rest * first.state_weights, share * last.state_weights]),
        initial_state=np.concatenate([first.initial_state, last.initial_state]),
    )


def check_systems(owner: str, systems: Sequence[System]) -> None:
    for system in systems:
        if not isinstance(system, System):
            raise InputError(
                f"{owner} takes only Systems, but was given a {type(system).__name__}. "
                f"To add heavy tails or wild rewards, wrap the whole {owner}."
            )
    if len(levers := sorted({system.levers for system in systems})) > 1:
        raise InputError(f"The systems of {owner} must have the same number of levers, but have {levers}.")


def first_action_set(systems: Sequence[System]) -> ActionSet | None:
    return next((own for own in map(own_action_set, systems) if own is not None), None)


def _padded(system: System, order: int) -> System:
    """`system` with idle states up to `order`, so that it draws as many shocks in a round as the others."""
    if not (idle := order - system.order):
        return system
    return System(
        np.pad(system.A, (0, idle)),
        np.pad(system.B, ((0, idle), (0, 0))),
        np.pad(system.C, ((0, 0), (0, idle))),
        process_covariance=np.pad(system.process_covariance, (0, idle)),
        reward_noise=system.reward_noise,
        constant=system.constant,
        direct=system.direct,
        same_round=system.same_round,
        state_weights=np.pad(system.state_weights, (0, idle)),
        initial_state=np.pad(system.initial_state, (0, idle)),
    )
