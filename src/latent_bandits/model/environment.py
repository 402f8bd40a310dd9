"""What a simulation plays against."""

import reprlib
from typing import NamedTuple, Protocol, cast

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.system import System


class Episode(Protocol):
    """One run of an environment, which holds its state.

    If it has an attribute `state`, an agent with a method `see_state(state)` is shown a copy of that before
    each block that it is asked for.
    """

    def play(self, actions: Floats) -> tuple[Floats, Floats]:
        """Play the next rounds.

        Args:
            actions: Shape (rounds, p).

        Returns:
            The rewards that the agent is told, and their expected values given the state before this call.
            Each has shape (rounds,). A simulator that cannot tell the expected values returns the rewards
            twice, which leaves regret unbiased but noisier.
        """
        ...


class Environment(Protocol):
    """Anything with `levers` and `start` can be passed to `simulate` and `experiment`. A `System` is one.

    It may also have any of these, and each may be, or return, None:

    - `name`, its label in an experiment.
    - `action_set`, which a run uses unless it is given another.
    - `stretches(horizon)`, a list of `Stretch` that says which system holds over which rounds. Regret is then
      measured against an oracle that knows them.
    - `benchmark(horizon, action_set)`, the actions to measure regret against, as a `Plan` or an array of
      shape (horizon, p). It takes the place of that oracle.

    With neither of the last two, a run has a regret only if its benchmark is a `Plan` or a policy.
    """

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        ...

    def start(self, horizon: int, noise: np.random.Generator) -> Episode:
        """Begin a run, which shares no state with any other.

        Args:
            horizon: The number of rounds that will be played.
            noise: The source of every random number of the run.

        Returns:
            The episode, before its first round.
        """
        ...


class Stretch(NamedTuple):
    """Consecutive rounds of an environment in which one system holds.

    Attributes:
        rounds: How many they are.
        system: Gives their expected rewards, as if it had been played every action since round 0.
        exact: False if `system` only approximates those rewards. The benchmark then has no upper bound.
    """

    rounds: int
    system: System
    exact: bool = True


def is_environment(value: object) -> bool:
    return not isinstance(value, type) and hasattr(value, "levers") and hasattr(value, "start")


def as_environment(name: str, value: object) -> Environment:
    if not is_environment(value):
        found = f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"
        raise InputError(
            f"{name} must be a System, or an environment with levers and a start method, but is {found}."
        )
    environment = cast(Environment, value)
    as_count("An environment's levers", environment.levers, 1)
    return environment


def own_action_set(environment: Environment) -> ActionSet | None:
    return getattr(environment, "action_set", None)


def action_set_for(environment: Environment, given: ActionSet | None) -> ActionSet:
    """`given`, or else the environment's own, or else the ±1 cube."""
    return as_action_set(own_action_set(environment) if given is None else given, environment.levers)


def own_benchmark(environment: Environment, horizon: int, action_set: ActionSet) -> object:
    method = getattr(environment, "benchmark", None)
    if method is not None and not callable(method):
        raise InputError(
            "An environment's benchmark must be a method of (horizon, action_set), "
            f"but is {reprlib.repr(method)}."
        )
    return None if method is None else method(horizon, action_set)


def stretches_of(environment: Environment, horizon: int) -> list[Stretch] | None:
    """The checked stretches that have rounds, or None if the environment names no systems."""
    if isinstance(environment, System):
        return [Stretch(horizon, environment)]
    method = getattr(environment, "stretches", None)
    if method is None or (given := method(horizon)) is None:
        return None
    try:
        stretches = [Stretch(*stretch) for stretch in given]
    except TypeError:
        raise InputError(
            f"stretches must return a list of (rounds, system), but returned {reprlib.repr(given)}."
        ) from None
    for _, system, _ in stretches:
        if not isinstance(system, System) or system.levers != environment.levers:
            raise InputError(
                f"A stretch needs a System with {environment.levers} levers, but has {system!r}."
            )
    lengths = [as_count("The rounds of a stretch", stretch.rounds) for stretch in stretches]
    if sum(lengths) != horizon:
        raise InputError(f"The stretches must cover the run's {horizon} rounds, but cover {sum(lengths)}.")
    return [each._replace(rounds=rounds) for each, rounds in zip(stretches, lengths, strict=True) if rounds]


class CheckedEpisode:
    """An environment's episode, whose faults are named before they can spread into a result."""

    def __init__(self, environment: Environment, horizon: int, noise: np.random.Generator) -> None:
        self._episode, self._name = environment.start(horizon, noise), type(environment).__name__
        if not hasattr(self._episode, "play"):
            raise InputError(
                f"start must return an episode with a play method, but {self._name} returned "
                f"{reprlib.repr(self._episode)}."
            )

    @property
    def state(self) -> object:
        if not hasattr(self._episode, "state"):
            raise InputError(
                f"A policy that sees the state needs an episode with the attribute state, but that of "
                f"{self._name} has none."
            )
        return self._episode.state

    def play(self, actions: Floats) -> tuple[Floats, Floats]:
        answer = self._episode.play(actions)
        try:
            rewards, expected = answer
            rewards, expected = np.asarray(rewards, np.float64), np.asarray(expected, np.float64)
            if rewards.shape == expected.shape == (len(actions),):
                return rewards, expected
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"play must return the rewards and the expected rewards, each of shape ({len(actions)},), but "
            f"the episode of {self._name} returned {reprlib.repr(answer)}."
        )
