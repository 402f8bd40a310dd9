"""The rounds that a system is identified from, in units in which every parameter is of order one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.frames import lever_names
from latent_bandits.model.levers import observe_lever

MIN_REWARDS = 30
# More rounds than these would cost much time, and change little.
MOST_ROUNDS = 32_768
_SETTLING = 20


class Stretch(NamedTuple):
    """Consecutive rounds, of shapes (rounds, p) and (rounds,)."""

    actions: Floats
    rewards: Floats

    @property
    def settling(self) -> int:
        """The first rounds, which only locate the state, since what came before them is unknown."""
        return min(_SETTLING, len(self.rewards) // 4)


@dataclass(frozen=True, eq=False)
class Units:
    """A coded action is (action - centres) / scales, and a coded reward is reward / reward_scale."""

    centres: Floats
    scales: Floats
    reward_scale: float

    @classmethod
    def of(cls, stretches: Sequence[Stretch]) -> Self:
        """The units that suit these rounds, which must hold enough rewards that vary."""
        actions, rewards = map(np.concatenate, zip(*stretches, strict=True))
        rewards = rewards[~np.isnan(rewards)]
        if len(rewards) < MIN_REWARDS:
            raise InputError(
                f"Too few rounds to identify a system: it takes at least {MIN_REWARDS} with a reward, but "
                f"the log has {len(rewards)}."
            )
        if np.ptp(rewards) == 0:
            raise InputError(f"The rewards must vary to show a system, but every one is {rewards[0]:g}.")
        levers = map(observe_lever, lever_names(actions.shape[1]), actions.T)
        centres, scales = np.array([[lever.centre, lever.scale] for lever in levers]).T
        return cls(centres, scales, float(rewards.std()))


def _bayesian_price(parameters: int, rewards: int) -> float:
    return parameters * math.log(rewards + 1) / 2


class Sample:
    """Stretches of coded rounds.

    Attributes:
        rewards: The coded rewards that the likelihood counts.
        price: The nats that some parameters cost, given their number and that of the rewards.
    """

    def __init__(
        self, stretches: Sequence[Stretch], units: Units, price: Callable[[int, int], float] = _bayesian_price
    ) -> None:
        self.units, self.price = units, price
        self.stretches = [
            Stretch((actions - units.centres) / units.scales, rewards / units.reward_scale)
            for actions, rewards in stretches
        ]
        counted = np.concatenate([stretch.rewards[stretch.settling :] for stretch in self.stretches])
        self.rewards: Floats = counted[~np.isnan(counted)]

    @cached_property
    def curved(self) -> tuple[bool, ...]:
        """For each lever, whether the rounds can show its curvature."""
        actions = np.concatenate([stretch.actions for stretch in self.stretches])
        return tuple(observe_lever("", values).curved for values in actions.T)
