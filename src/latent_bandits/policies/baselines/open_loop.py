"""The baselines that never read a reward: random play, the best constant action and the oracle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.planning.plan import plan
from latent_bandits.planning.planners import as_planner
from latent_bandits.planning.problem import MAX_HORIZON, Planner, as_horizon
from latent_bandits.planning.truncation import system_constant
from latent_bandits.policies.protocol import Past, RandomPlay
from latent_bandits.policies.rounds import as_max_rounds, as_rounds, random_play

_LONGEST_BLOCK = 2**20
# No run gets this far, and rounding does not yet hide a plan's first rounds.
_ENDLESS = 10**10


class OpenLoopAgent:
    """Plays `schedule(start, stop)` in the rounds `start` to `stop` - 1, whatever it is told."""

    def __init__(self, schedule: Callable[[int, int], Floats], levers: int, horizon: int | None) -> None:
        self._schedule, self._levers = schedule, levers
        self._horizon = MAX_HORIZON if horizon is None else as_horizon(horizon)
        self._told = 0

    def ask(self, max_rounds: int) -> Floats:
        rounds = min(as_max_rounds(max_rounds), _LONGEST_BLOCK, self._horizon - self._told)
        if rounds <= 0:
            raise InputError(f"All {self._horizon} rounds of the horizon have been played.")
        return self._schedule(self._told, self._told + rounds)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        self._told += len(as_rounds(actions, rewards, self._levers)[0])


def check_system(system: object) -> None:
    if not isinstance(system, System):
        raise InputError(f"system must be a System, but is a {type(system).__name__}.")


@dataclass(frozen=True)
class UniformRandom:
    """Draw each round's action uniformly from the set. Its expected total is a plan's `baseline`."""

    name: ClassVar[str] = "random"
    random_play: ClassVar[RandomPlay] = RandomPlay()

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> OpenLoopAgent:
        """Start a run.

        Args:
            action_set: What each round may play.
            horizon: The number of rounds, if there is an end.
            seed: Fixes the agent's random choices.

        Returns:
            A fresh agent.
        """
        return OpenLoopAgent(partial(random_play, action_set, as_entropy(seed)), action_set.levers, horizon)

    def random_rounds_left(self, action_set: ActionSet, past: Past, horizon: int | None) -> int | None:
        """How long random play will still last.

        Args:
            action_set: What each round may play.
            past: The rounds so far.
            horizon: The number of rounds, those so far included.

        Returns:
            The number of rewards that it still wants, or None if it plays at random throughout.
        """
        return None


@dataclass(frozen=True)
class BestConstant:
    """Knowing `system`, hold the action that earns most over the horizon, or without one in the steady state.

    Among more than 65,536 actions it is the best that a search finds.

    Args:
        system: The true system.

    Raises:
        InputError: `system` is not a `System`.
    """

    name: ClassVar[str] = "best-constant"
    system: System

    def __post_init__(self) -> None:
        check_system(self.system)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> OpenLoopAgent:
        """Find the best constant action, and start a run that holds it.

        Args:
            action_set: What each round may play.
            horizon: The number of rounds. With None, the action is the best in the steady state.
            seed: Unused, since the action depends on no seed.

        Returns:
            An agent that ignores the rewards.

        Raises:
            InputError: `action_set` does not suit the system's levers, or `horizon` is not valid.
        """
        levers, rounds = self.system.levers, MAX_HORIZON if horizon is None else as_horizon(horizon)
        action = system_constant(self.system, rounds, action_set)
        return OpenLoopAgent(ActionSequence.tiled(action[None], rounds).expand, levers, rounds)


@dataclass(frozen=True)
class OpenLoopOracle:
    """Knowing `system`, follow the plan that `planner` makes for it, and never react to a reward.

    It plans on the seed of `simulate`'s benchmark, so with the same planner its regret is zero but for noise.
    Without a horizon it plans 10¹⁰ rounds, which takes "auto", "exact" or "periodic".

    Args:
        system: The true system.
        planner: A planner's name or a planner object, as for `plan`.

    Raises:
        InputError: `system` is not a `System`, or `planner` is not a planner.
    """

    name: ClassVar[str] = "oracle"
    system: System
    planner: Planner | str = "auto"

    def __post_init__(self) -> None:
        check_system(self.system)
        as_planner(self.planner)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> OpenLoopAgent:
        """Plan the horizon, and start a run that follows the plan.

        Args:
            action_set: What each round may play.
            horizon: The number of rounds. None stands for 10¹⁰.
            seed: Unused, since the planner's seed is fixed.

        Returns:
            An agent that ignores the rewards.

        Raises:
            InputError: `action_set` does not suit the system or the planner, or `horizon` is not valid.
            LimitError: The problem is past a limit of the planner.
        """
        rounds = _ENDLESS if horizon is None else horizon
        best = plan(self.system, rounds, planner=self.planner, action_set=action_set)
        return OpenLoopAgent(best.sequence.expand, action_set.levers, rounds)
