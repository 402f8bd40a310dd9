"""Responses that change, steadily or abruptly, as mixtures of systems that all feel every action."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Episode, Stretch, own_action_set
from latent_bandits.model.system import System

# From round numbers to the weight of each system in each, of shape (systems, rounds).
Weights = Callable[[NDArray[np.int_]], Floats]
# The oracle plans each stretch anew, and what it loses falls with the square of their number.
_MOST_STRETCHES, _SHORTEST_STRETCH = 20, 10


def as_moments(at: Iterable[float] | float) -> tuple[float, ...]:
    given = at if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    moments = tuple(as_number("Each of at", moment, 0) for moment in given)
    if all(moment.is_integer() for moment in moments):
        moments = tuple(map(int, moments))
    elif max(moments) >= 1:
        raise InputError(f"at must hold whole rounds, or shares of the horizon below 1, but is {at!r}.")
    if any(earlier >= later for earlier, later in pairwise(moments)):
        raise InputError(f"at must be in increasing order, but is {at!r}.")
    return moments


def rounds_at(moments: Iterable[float], horizon: int) -> list[int]:
    return [round(moment * horizon) if moment < 1 else int(moment) for moment in moments]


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
