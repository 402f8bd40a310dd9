"""Bookkeeping that agents share."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.policies.protocol import Agent, Policy, policy_name

_RANDOM_CHUNK = 4096


def as_rounds(actions: ArrayLike, rewards: ArrayLike, levers: int) -> tuple[Floats, Floats]:
    """The arguments of `tell`, checked and copied."""
    # Agents that take one round at a time would otherwise spend most of it here.
    if type(actions) is type(rewards) is np.ndarray and (actions.shape, rewards.shape) == ((1, levers), (1,)):
        plain = actions.dtype == rewards.dtype == np.float64
        if plain and abs(sum(actions.tolist()[0], rewards.item())) < 1e100:
            return actions.copy(), rewards.copy()
    played = as_array("actions", actions, ("rounds", levers))
    return played, as_array("rewards", rewards, (len(played),), missing=True)


def as_max_rounds(max_rounds: int) -> int:
    return max_rounds if type(max_rounds) is int and max_rounds > 0 else as_count("max_rounds", max_rounds, 1)


def asked_block(policy: Policy, agent: Agent, most: int, levers: int, first_round: int) -> Floats:
    """What `agent.ask(most)` gives, checked for its shape."""
    asked = agent.ask(most)
    try:
        block = np.array(asked, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(
            f"ask must return an array of numbers, but {policy_name(policy)} returned "
            f"{reprlib.repr(asked)} in round {first_round}."
        ) from None
    if block.shape[1:] != (levers,) or not 1 <= len(block) <= most:
        raise InputError(
            f"ask({most}) must return shape (1 to {most}, {levers}), but "
            f"{policy_name(policy)} returned shape {block.shape} in round {first_round}."
        )
    return block


def check_allowed(policy: Policy, action_set: ActionSet, actions: Floats, first_round: int) -> None:
    inside = action_set.contains(actions)
    if not inside.all():
        stray = int(inside.argmin())
        raise InputError(
            f"A policy must keep to {action_set!r}, but {policy_name(policy)} chose {actions[stray]} "
            f"in round {first_round + stray}."
        )


def required_horizon(policy: str, horizon: int | None) -> int:
    if horizon is None:
        raise InputError(f"{policy} must know the horizon, but none was given. Pass horizon=.")
    return as_count("horizon", horizon)


def random_play(action_set: ActionSet, seed: int, start: int, stop: int) -> Floats:
    """Uniform random actions for the rounds `start` to `stop` - 1, each fixed by the seed and its round."""
    chunks = [
        action_set.sample(min(_RANDOM_CHUNK, stop - chunk * _RANDOM_CHUNK), stream(seed, 0, chunk))
        for chunk in range(start // _RANDOM_CHUNK, (stop - 1) // _RANDOM_CHUNK + 1)
    ]
    return np.concatenate(chunks)[start % _RANDOM_CHUNK :]
