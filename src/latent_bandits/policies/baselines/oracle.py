"""The benchmark of regret, as a policy."""

from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.system import System
from latent_bandits.planning.plan import plan
from latent_bandits.planning.planners import as_planner
from latent_bandits.planning.problem import Planner
from latent_bandits.policies.baselines.open_loop import OpenLoopAgent, check_system

# No run gets this far, and rounding does not yet hide a plan's first rounds.
_ENDLESS = 10**10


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
