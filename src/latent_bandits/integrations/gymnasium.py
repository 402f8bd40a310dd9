"""A system as a Gymnasium environment. Importing this module registers `LatentBandits-v0`.

>>> import gymnasium
>>> environment = gymnasium.make("latent_bandits.integrations.gymnasium:LatentBandits-v0", horizon=100)
>>> observation, _ = environment.reset(seed=0)
>>> observation, reward, _, truncated, info = environment.step([1, 1])
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InputError
from latent_bandits.base.extras import needing_extra
from latent_bandits.base.numerics import binary_scale
from latent_bandits.model.action_sets import ActionSet, Product
from latent_bandits.model.environment import action_set_for
from latent_bandits.model.system import System

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces

__all__ = ["LatentBanditEnv"]

_DEVIATIONS = 8  # Gaussian noise goes further once in 10¹⁵ rounds


class _RenderModeError(InputError, TypeError):
    """Libraries that try a render mode take a `TypeError` to mean that there is none."""


class LatentBanditEnv(gymnasium.Env[Floats, Any]):
    """The hidden state stays hidden: an observation is the last action's levers, then the last reward.

    An action is the number of a level for each lever (on the cube, 0 is -1 and 1 is +1), or the number of a
    row of a menu's `vectors`. `info["expected_reward"]` is the reward without its own round's noise.

    Args:
        system: The default is the paper's.
        action_set: The default is the system's own, or else the ±1 cube.
        horizon: The rounds after which an episode is truncated.
        render_mode: Only None, since there is nothing to draw.
        reward_bound: The observed reward is clipped to ± this, and the reward itself never. The default is
            more than an episode can reach. Give one to let different systems share an observation space.

    Raises:
        InputError: `system` is not a `System`, `action_set` does not suit its levers, `horizon` is not a
            whole number of at least 1, `render_mode` is not None, or `reward_bound` is not above 0.
    """

    def __init__(
        self,
        system: System | None = None,
        action_set: ActionSet | None = None,
        horizon: int = 1000,
        *,
        render_mode: str | None = None,
        reward_bound: float | None = None,
    ) -> None:
        if render_mode is not None:
            raise _RenderModeError(f"render_mode must be None, as nothing is drawn, but is {render_mode!r}.")
        self.system = System.paper() if system is None else system
        if not isinstance(self.system, System):
            raise InputError(f"system must be a System, but is a {type(system).__name__}.")
        self.action_set = action_set_for(self.system, action_set)
        self.horizon = as_count("horizon", horizon, 1)
        levels = self.action_set.levels
        if isinstance(self.action_set, Product):
            self.action_space = spaces.MultiDiscrete([len(lever) for lever in levels])
        else:
            self.action_space = spaces.Discrete(self.action_set.size)
        magnitudes = self.action_set.magnitudes
        if reward_bound is None:
            reward_bound = _reward_bound(self.system, magnitudes, self.horizon)
        self._reward_bound = as_number("reward_bound", reward_bound, 0, strict=True)
        bounds = np.append(np.where(magnitudes > 0, magnitudes, 1.0), self._reward_bound)
        self.observation_space = spaces.Box(-bounds, bounds, dtype=np.float64)
        self._state, self._round = self.system.initial_state.copy(), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode from the system's initial state.

        Args:
            seed: Fixes the noise. With None, the generator goes on from where it is.
            options: Unused.

        Returns:
            An observation of p + 1 zeros, and an empty dict.
        """
        super().reset(seed=seed)
        self._state, self._round = self.system.initial_state.copy(), 0
        return np.zeros(self.system.levers + 1), {}

    def step(self, action: ArrayLike) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Play one round.

        Args:
            action: A member of `action_space`.

        Returns:
            The observation, the reward, False (an episode never terminates), whether the horizon is reached,
            and a dict with "expected_reward".

        Raises:
            InputError: `action` is not in `action_space`.
        """
        played = self._levers(action)[None]
        expected = float(self.system.play(self._state.copy(), played)[0])
        reward = float(self.system.play(self._state, played, self.np_random)[0])
        self._round += 1
        return (
            np.append(played, min(max(reward, -self._reward_bound), self._reward_bound)),
            reward,
            False,
            self._round >= self.horizon,
            {"expected_reward": expected},
        )

    def render(self) -> None:
        """Draw nothing, as Gymnasium expects when `render_mode` is None."""

    def _levers(self, action: ArrayLike) -> Floats:
        numbers = np.asarray(action)
        if numbers.dtype.kind not in "iu" or not self.action_space.contains(numbers.astype(np.int64)):
            raise InputError(f"An action must be in {self.action_space}, but is {action!r}.")
        if isinstance(self.action_set, Product):
            return np.array(
                [lever[number] for lever, number in zip(self.action_set.levels, numbers, strict=True)]
            )
        return np.array(self.action_set.vectors[numbers])


def _reward_bound(system: System, magnitudes: Floats, horizon: int) -> float:
    """A power of two above the sum of every term of a reward at its largest, and of the noise's reach."""
    weights, readout = np.append(magnitudes, 1.0), np.vstack([system.C, system.state_weights])
    reach = abs(system.constant) + magnitudes @ (
        np.abs(system.direct) + np.abs(system.same_round) @ magnitudes
    )
    deviation, negligible = system.reward_noise, 1e-15 * np.abs(readout).max()
    initial = weights @ np.abs(readout @ system.initial_state)
    for _ in range(horizon - 1):
        if np.abs(readout).max() <= negligible:
            break
        reach += weights @ np.abs(readout @ system.B) @ magnitudes
        variances = (readout @ system.process_covariance * readout).sum(axis=1)
        deviation = math.hypot(deviation, weights @ np.sqrt(variances.clip(0)))
        readout = readout @ system.A
        initial = max(initial, weights @ np.abs(readout @ system.initial_state))
    return binary_scale(np.array(reach + initial + _DEVIATIONS * deviation))


gymnasium.register("LatentBandits-v0", entry_point=f"{__name__}:{LatentBanditEnv.__name__}")
