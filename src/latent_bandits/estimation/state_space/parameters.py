"""A system and the rounds that it is identified from, in units in which every parameter is of order one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.frames import lever_names
from latent_bandits.model.coding import coding_matrix, observe_lever
from latent_bandits.model.system import System, spectral_radius

MIN_REWARDS = 30
# More rounds than these would cost much time, and change little.
MOST_ROUNDS = 32_768
_SETTLING = 20
MAX_RADIUS = 0.9995
# Without a floor, the likelihood of a log with no noise has no maximum.
_LEAST_VARIANCE = 1e-10
_NEW_COUPLING = 0.2


class SampledRounds(NamedTuple):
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
    def of(cls, stretches: Sequence[SampledRounds]) -> Self:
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
        self,
        stretches: Sequence[SampledRounds],
        units: Units,
        price: Callable[[int, int], float] = _bayesian_price,
    ) -> None:
        self.units, self.price = units, price
        self.stretches = [
            SampledRounds((actions - units.centres) / units.scales, rewards / units.reward_scale)
            for actions, rewards in stretches
        ]
        counted = np.concatenate([stretch.rewards[stretch.settling :] for stretch in self.stretches])
        self.rewards: Floats = counted[~np.isnan(counted)]

    @cached_property
    def curved(self) -> tuple[bool, ...]:
        """For each lever, whether the rounds can show its curvature."""
        actions = np.concatenate([stretch.actions for stretch in self.stretches])
        return tuple(observe_lever("", values).curved for values in actions.T)


@dataclass(frozen=True, eq=False)
class Parameters:
    """r = zᵀWx + zᵀSz + σε and x' = Ax + Bu + Lw, for z = (u, 1) and standard normal ε and w.

    Attributes:
        outputs: W, which is C above dᵀ: shape (p + 1, n).
        static: S, upper triangular, with D, θ and c: shape (p + 1, p + 1).
        shocks: L, lower triangular: shape (n, n).
        reward_noise: σ, of shape (1,).
    """

    A: Floats
    B: Floats
    outputs: Floats
    static: Floats
    shocks: Floats
    reward_noise: Floats

    @property
    def order(self) -> int:
        return len(self.A)

    @property
    def reward_variance(self) -> float:
        return float(self.reward_noise[0] ** 2 + _LEAST_VARIANCE)

    @property
    def vector(self) -> Floats:
        """Every entry, in the order of the fields."""
        return np.concatenate([getattr(self, field.name).ravel() for field in fields(self)])

    def with_vector(self, vector: Floats) -> Self:
        parts, start = [], 0
        for field in fields(self):
            part = getattr(self, field.name)
            parts.append(vector[start : start + part.size].reshape(part.shape))
            start += part.size
        return type(self)(*parts)

    def stable(self) -> Self:
        radius = spectral_radius(self.A)
        return self if radius <= MAX_RADIUS else replace(self, A=self.A * (MAX_RADIUS / radius))

    def grown(self, generator: np.random.Generator) -> Self:
        """With one more state, weakly tied to actions and rewards, since with no ties it has no gradient."""
        levers = self.B.shape[1]
        size = min(_NEW_COUPLING, np.sqrt(np.sqrt(self.reward_variance) + np.linalg.norm(self.shocks)) / 2)
        ties = size * generator.standard_normal(2 * levers) / np.sqrt(levers)
        return replace(
            self,
            A=block_diag(self.A, generator.uniform(-0.8, 0.8, (1, 1))),
            B=np.vstack([self.B, ties[:levers]]),
            outputs=np.column_stack([self.outputs, np.append(ties[levers:], 0)]),
            shocks=block_diag(self.shocks, np.full((1, 1), size / 2)),
        )

    def system(self, units: Units) -> System:
        """The same model in the user's units."""
        coding = coding_matrix(units.centres, units.scales)
        # A system's state rests at zero under the action zero, which need not be the coded zero.
        rest = np.linalg.solve(np.eye(self.order) - self.A, self.B @ coding[:-1, -1])
        outputs = units.reward_scale * coding.T @ self.outputs
        static = units.reward_scale * coding.T @ self.static @ coding
        static[:, -1] += outputs @ rest
        return System(
            self.A,
            self.B / units.scales,
            outputs[:-1],
            process_covariance=self.shocks @ self.shocks.T,
            reward_noise=units.reward_scale * np.sqrt(self.reward_variance),
            constant=static[-1, -1],
            direct=static[:-1, -1] + static[-1, :-1],
            same_round=static[:-1, :-1],
            state_weights=outputs[-1],
        )
