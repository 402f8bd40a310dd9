"""Errors in the rewards that an agent is told, which leave the expected rewards and the benchmark alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError
from latent_bandits.environments.changing import as_moments, rounds_at
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import (
    CheckedEpisode,
    Environment,
    Episode,
    Stretch,
    as_environment,
    own_action_set,
    own_benchmark,
    stretches_of,
)


@dataclass(frozen=True)
class _Disturbed(ABC):
    """`inner` in every respect, but for an error that is added to each reward."""

    inner: Environment

    @abstractmethod
    def _errors(self, horizon: int, noise: np.random.Generator) -> Floats:
        """Shape (horizon,)."""

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        return self.inner.levers

    @property
    def action_set(self) -> ActionSet | None:
        """That of `inner`, if it brings one."""
        return own_action_set(self.inner)

    def start(self, horizon: int, noise: np.random.Generator) -> Episode:
        """Begin a run of `inner`, which meets the same noise as it would alone.

        Args:
            horizon: The number of rounds.
            noise: The source of the errors, and of the noise of `inner`.

        Returns:
            The episode, before its first round.
        """
        errors = self._errors(horizon, noise.spawn(1)[0])
        return _DisturbedEpisode(CheckedEpisode(self.inner, horizon, noise), errors)

    def stretches(self, horizon: int) -> list[Stretch] | None:
        """Say which system holds over which rounds.

        Args:
            horizon: The number of rounds.

        Returns:
            The stretches of `inner`, or None if it has none.
        """
        return stretches_of(self.inner, horizon)

    def benchmark(self, horizon: int, action_set: ActionSet) -> object:
        """Give the actions to measure regret against.

        Args:
            horizon: The number of rounds.
            action_set: What each round may play.

        Returns:
            What `inner` gives, or None if it has no benchmark of its own.
        """
        return own_benchmark(self.inner, horizon, action_set)


@dataclass(frozen=True)
class HeavyTails(_Disturbed):
    """Student's t noise is added to every reward of an environment, on top of its own noise.

    Args:
        inner: A system or any other environment.
        degrees_of_freedom: Above 1, so that the noise has a mean. Up to 2 its variance is infinite.
        scale: What a standard t variable is multiplied by, in units of the reward.

    Raises:
        InputError: `inner` is not an environment, or a number is outside its range.
    """

    name: ClassVar[str] = "heavy-tails"
    degrees_of_freedom: float = 3.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        as_environment("inner", self.inner)
        as_number("degrees_of_freedom", self.degrees_of_freedom, 1, strict=True)
        as_number("scale", self.scale, 0)

    def _errors(self, horizon: int, noise: np.random.Generator) -> Floats:
        return self.scale * noise.standard_t(self.degrees_of_freedom, horizon)


@dataclass(frozen=True)
class WildRewards(_Disturbed):
    """A few rewards are recorded wrongly. The agent is told them, but they do not count as earned.

    Args:
        inner: A system or any other environment.
        size: What is added to a wild reward. It may be negative.
        at: The wild rounds, counted from 0. Numbers between 0 and 1 are shares of the horizon.
        rate: In place of `at`, the probability that any one round is wild.

    Raises:
        InputError: `inner` is not an environment, `size` is not finite, not exactly one of `at` and `rate` is
            given, `at` is not increasing, or `rate` is not from 0 to 1.
    """

    name: ClassVar[str] = "wild-rewards"
    size: float
    at: Sequence[float] | float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        as_environment("inner", self.inner)
        as_number("size", self.size)
        if (self.at is None) == (self.rate is None):
            raise InputError("Give exactly one of at and rate, to say which rewards are wild.")
        if self.at is not None:
            object.__setattr__(self, "at", as_moments(self.at))
        elif as_number("rate", self.rate, 0) > 1:
            raise InputError(f"rate must be a probability from 0 to 1, but is {self.rate!r}.")

    def _errors(self, horizon: int, noise: np.random.Generator) -> Floats:
        if self.at is None:
            wild = noise.random(horizon) < (self.rate or 0)
        else:
            wild = np.isin(np.arange(horizon), rounds_at(as_moments(self.at), horizon))
        return np.where(wild, float(self.size), 0.0)


class _DisturbedEpisode:
    def __init__(self, inner: CheckedEpisode, errors: Floats) -> None:
        self._inner, self._errors_to_come = inner, errors

    @property
    def state(self) -> object:
        return self._inner.state

    def play(self, actions: Floats) -> tuple[Floats, Floats]:
        rewards, expected = self._inner.play(actions)
        errors = self._errors_to_come[: len(actions)]
        self._errors_to_come = self._errors_to_come[len(actions) :]
        return rewards + errors, expected


def undisturbed(environment: Environment) -> Environment:
    """What lies inside any heavy tails and wild rewards."""
    return undisturbed(environment.inner) if isinstance(environment, _Disturbed) else environment
