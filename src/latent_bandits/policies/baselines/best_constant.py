"""The best that a policy which settles on one action can do."""

from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.planning.problem import MAX_HORIZON, as_horizon
from latent_bandits.planning.truncation import system_constant
from latent_bandits.policies.baselines.open_loop import OpenLoopAgent, check_system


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
