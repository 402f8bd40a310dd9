"""A system as a Gymnasium environment. Importing this module registers `LatentBandits-v0`.

>>> import gymnasium
>>> environment = gymnasium.make("latent_bandits.integrations.gymnasium:LatentBandits-v0", horizon=100)
>>> observation, _ = environment.reset(seed=0)
>>> observation, reward, _, truncated, info = environment.step([1, 1])
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.extras import needing_extra
from latent_bandits.model.action_sets import ActionSet, Product, as_action_set
from latent_bandits.model.system import System

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces

__all__ = ["LatentBanditEnv"]

# The reward has no bound, but Gymnasium wants one, and one whose range does not overflow.
_ANY_REWARD = 1e300


class LatentBanditEnv(gymnasium.Env[Floats, Any]):
    """The hidden state stays hidden: an observation is the last action's levers, then the last reward.

    An action is the number of a level for each lever (on the cube, 0 is -1 and 1 is +1), or the number of a
    row of a menu's `vectors`. `info["expected_reward"]` is the reward without its own round's noise.

    Args:
        system: The default is the paper's.
        action_set: The default is the ±1 cube.
        horizon: The rounds after which an episode is truncated.

    Raises:
        InputError: `system` is not a `System`, `action_set` does not suit its levers, or `horizon` is not a
            whole number of at least 1.
    """

    def __init__(
        self, system: System | None = None, action_set: ActionSet | None = None, horizon: int = 1000
    ) -> None:
        self.system = System.paper() if system is None else system
        if not isinstance(self.system, System):
            raise InputError(f"system must be a System, but is a {type(system).__name__}.")
        self.action_set = as_action_set(action_set, self.system.levers)
        self.horizon = as_count("horizon", horizon, 1)
        levels = self.action_set.levels
        if isinstance(self.action_set, Product):
            self.action_space = spaces.MultiDiscrete([len(lever) for lever in levels])
        else:
            self.action_space = spaces.Discrete(self.action_set.size)
        bounds = np.append(
            np.where(self.action_set.magnitudes > 0, self.action_set.magnitudes, 1.0), _ANY_REWARD
        )
        self.observation_space = spaces.Box(-bounds, bounds, dtype=np.float64)
        self._state, self._round = np.zeros(self.system.order), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode from the zero state.

        Args:
            seed: Fixes the noise. With None, the generator goes on from where it is.
            options: Unused.

        Returns:
            An observation of p + 1 zeros, and an empty dict.
        """
        super().reset(seed=seed)
        self._state, self._round = np.zeros(self.system.order), 0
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
            np.append(played, reward),
            reward,
            False,
            self._round >= self.horizon,
            {"expected_reward": expected},
        )

    def _levers(self, action: ArrayLike) -> Floats:
        numbers = np.asarray(action)
        if numbers.dtype.kind not in "iu" or not self.action_space.contains(numbers.astype(np.int64)):
            raise InputError(f"An action must be in {self.action_space}, but is {action!r}.")
        if isinstance(self.action_set, Product):
            return np.array(
                [lever[number] for lever, number in zip(self.action_set.levels, numbers, strict=True)]
            )
        return np.array(self.action_set.vectors[numbers])


gymnasium.register("LatentBandits-v0", entry_point=f"{__name__}:{LatentBanditEnv.__name__}")
