"""A yardstick for feedback: a policy that is shown the hidden state."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.system import System
from latent_bandits.policies.baselines.open_loop import check_system
from latent_bandits.policies.kalman_rollout import Rollout
from latent_bandits.policies.rounds import as_max_rounds, as_rounds


@dataclass(frozen=True)
class StateFeedback:
    """Knowing `system` and seeing its state, play the action that is best if a good cycle follows it.

    This is the rule of `KalmanPlanning`, on the true state in place of an estimate. Where actions do not move
    the state, it takes the best action of each round, which is optimal. Elsewhere it is not proven so.

    Args:
        system: The true system.

    Raises:
        InputError: `system` is not a `System`.
    """

    name: ClassVar[str] = "state-feedback"
    system: System

    def __post_init__(self) -> None:
        check_system(self.system)

    def start(
        self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0
    ) -> "StateFeedbackAgent":
        """Find the cycle, and start a run.

        Args:
            action_set: What each round may play.
            horizon: Unused, since the rule is the same in every round.
            seed: Unused, since the planner's seed is fixed.

        Returns:
            An agent that chooses one round at a time, and ignores the rewards.

        Raises:
            InputError: `action_set` does not suit the system's levers.
        """
        return StateFeedbackAgent(self.system, as_action_set(action_set, self.system.levers))


class StateFeedbackAgent:
    """Acts on the state that it was last shown, moved on by the actions since then."""

    def __init__(self, system: System, action_set: ActionSet) -> None:
        self._system, self._rollout = system, Rollout(system, action_set)
        self._state = system.initial_state.copy()

    def see_state(self, state: ArrayLike) -> None:
        """Take in the state before the next round.

        Args:
            state: Shape (n,).

        Raises:
            InputError: `state` does not suit the system.
        """
        self._state = as_array("The environment's state", state, (self._system.order,))

    def ask(self, max_rounds: int) -> Floats:
        as_max_rounds(max_rounds)
        return self._rollout.action(self._state)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        self._system.play(self._state, as_rounds(actions, rewards, self._system.levers)[0])
