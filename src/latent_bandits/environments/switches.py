"""A response that changes abruptly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from latent_bandits.base.errors import InputError
from latent_bandits.environments.mixtures import MixedEpisode, check_systems, first_action_set
from latent_bandits.environments.moments import as_moments, rounds_at
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Episode, Stretch
from latent_bandits.model.system import System


@dataclass(frozen=True)
class Switches:
    """Systems take turns to pay the reward.

    Every system feels every action, so the one that takes over responds to the actions before its turn too.

    >>> low, high = (System([[0]], [[0]], [[0]], constant=level) for level in (1, 5))
    >>> rewards, _ = Switches([low, high], at=[3]).start(5, np.random.default_rng(0)).play(np.ones((5, 1)))
    >>> rewards.tolist()
    [1.0, 1.0, 1.0, 5.0, 5.0]

    Args:
        systems: Two or more, in the order of their turns. They have the same levers, and any orders.
        at: The first round of each system but the first, counted from 0. Numbers between 0 and 1 are shares
            of the horizon. A switch past the horizon never comes. By default the turns are equally long.

    Raises:
        InputError: `systems` is not a list of two or more `System`s with the same number of levers, or `at`
            does not give one increasing round or share for each switch.
    """

    name: ClassVar[str] = "switches"
    systems: Sequence[System]
    at: Sequence[float] | float | None = None

    def __post_init__(self) -> None:
        systems = tuple(self.systems) if isinstance(self.systems, Iterable) else ()
        if len(systems) < 2:
            raise InputError(f"systems must list at least two systems, but is {self.systems!r}.")
        check_systems("Switches", systems)
        object.__setattr__(self, "systems", systems)
        if self.at is not None:
            object.__setattr__(self, "at", moments := as_moments(self.at))
            if len(moments) != len(systems) - 1:
                raise InputError(
                    f"at must have one entry for each switch, so {len(systems) - 1} for {len(systems)} "
                    f"systems, but has {len(moments)}."
                )

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        return self.systems[0].levers

    @property
    def action_set(self) -> ActionSet | None:
        """That of the first system to bring one."""
        return first_action_set(self.systems)

    def start(self, horizon: int, noise: np.random.Generator) -> Episode:
        """Begin a run with every system in its initial state.

        Args:
            horizon: The number of rounds.
            noise: The source of the shocks, which the systems share.

        Returns:
            The episode, before its first round.
        """
        edges = np.array(self._edges(horizon))[:, None]
        return MixedEpisode(
            self.systems, lambda t: ((edges[:-1] <= t) & (t < edges[1:])).astype(float), noise
        )

    def stretches(self, horizon: int) -> list[Stretch]:
        """Say how long each system's turn is.

        Args:
            horizon: The number of rounds.

        Returns:
            An exact stretch for each system, in order. One whose turn never comes has no rounds.
        """
        turns = zip(pairwise(self._edges(horizon)), self.systems, strict=True)
        return [Stretch(stop - start, system) for (start, stop), system in turns]

    def _edges(self, horizon: int) -> list[int]:
        turns = len(self.systems)
        if self.at is None:
            return [horizon * turn // turns for turn in range(turns + 1)]
        return [0, *(min(first, horizon) for first in rounds_at(as_moments(self.at), horizon)), horizon]
