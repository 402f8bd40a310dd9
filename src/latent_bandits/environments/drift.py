"""A response that changes steadily."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from latent_bandits.environments.mixtures import MixedEpisode, blend, check_systems, first_action_set
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Episode, Stretch
from latent_bandits.model.system import System

# The oracle plans each stretch anew, and what it loses falls with the square of their number.
_MOST_STRETCHES, _SHORTEST_STRETCH = 20, 10


@dataclass(frozen=True)
class Drift:
    """The response moves at a steady pace from that of one system to that of another.

    Both systems feel every action. Round t of T pays (1 - s) times the reward of `first` plus s times that of
    `last`, where s = t / (T - 1). So it is always stable, which a blend of the two matrices A need not be.

    >>> rising = Drift(System([[0]], [[0]], [[0]]), System([[0]], [[0]], [[0]], direct=[4]))
    >>> rewards, _ = rising.start(5, np.random.default_rng(0)).play(np.ones((5, 1)))
    >>> rewards.tolist()
    [0.0, 1.0, 2.0, 3.0, 4.0]

    Args:
        first: The system of the first round.
        last: The system of the last round. It has the same levers, and any order.

    Raises:
        InputError: One is not a `System`, or they differ in their number of levers.
    """

    name: ClassVar[str] = "drift"
    first: System
    last: System

    def __post_init__(self) -> None:
        check_systems("Drift", [self.first, self.last])

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        return self.first.levers

    @property
    def action_set(self) -> ActionSet | None:
        """That of the first system to bring one."""
        return first_action_set([self.first, self.last])

    def start(self, horizon: int, noise: np.random.Generator) -> Episode:
        """Begin a run with both systems in their initial states.

        Args:
            horizon: The number of rounds that the drift takes.
            noise: The source of the shocks, which the two systems share.

        Returns:
            The episode, before its first round.
        """
        span = max(horizon - 1, 1)
        return MixedEpisode([self.first, self.last], lambda t: np.array([1 - t / span, t / span]), noise)

    def stretches(self, horizon: int) -> list[Stretch]:
        """Approximate the drift by at most 20 equal stretches, each with the response of its middle.

        Args:
            horizon: The number of rounds.

        Returns:
            The stretches in order. None of them is exact.
        """
        count = min(math.ceil(horizon / _SHORTEST_STRETCH), _MOST_STRETCHES)
        edges, span = np.linspace(0, horizon, count + 1).round().astype(int).tolist(), max(horizon - 1, 1)
        return [
            Stretch(stop - start, blend(self.first, self.last, (start + stop - 1) / 2 / span), exact=False)
            for start, stop in pairwise(edges)
        ]
