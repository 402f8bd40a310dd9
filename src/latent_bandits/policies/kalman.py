"""The closed-loop policy: track the hidden state, and act on it."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import Seed, as_entropy, stream
from latent_bandits.estimation.state_space.filter import KalmanFilter
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.system import System
from latent_bandits.policies.kalman_learner import Learner
from latent_bandits.policies.kalman_rollout import Rollout
from latent_bandits.policies.protocol import Checkpoint, Past, RandomPlay
from latent_bandits.policies.rounds import as_max_rounds, as_rounds, random_play

# A model that the next refit replaces does not merit the planner's whole search.
_LEARNING_EFFORT = 0.2


@dataclass(frozen=True)
class KalmanPlanning:
    """Filter the state from the rewards, and each round play the action that is best for its mean x̂.

        u = argmax_u  r(x̂, u) + max_φ [λ_φᵀ(Ax̂ + Bu) + b_φ]

    λ_φᵀx + b_φ is the worth of following the best open-loop cycle, or its mirror image, from phase φ. So
    the policy matches the best plan when process noise is weak, and beats it when that noise is strong. It
    needs no horizon, and each reward before the next action.

    >>> import latent_bandits as lb
    >>> system = lb.System([[0.9]], [[0.1]], [[1.0]], process_noise=1.0)
    >>> lb.simulate(system, KalmanPlanning(system), horizon=2000).regret < 0
    True

    Args:
        system: The model to act on, with its noises. Without one, the agent plays at random until the
            evidence is enough, identifies a system, and refits it at geometrically spaced rounds.

    Raises:
        InputError: If `system` is neither a `System` nor None.
    """

    name: ClassVar[str] = "kalman"
    random_play: ClassVar[RandomPlay] = RandomPlay(
        "It goes on at random after that until the rewards support a model.",
        "It acts on a model if the rewards support one, and plays at random otherwise.",
    )
    system: System | None = None

    def __post_init__(self) -> None:
        if self.system is not None and not isinstance(self.system, System):
            raise InputError(
                f"system must be a System or None, but is a {type(self.system).__name__}. "
                "For a log, pass identify(actions, rewards)."
            )

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> "KalmanAgent":
        """Start a run.

        Args:
            action_set: What each round may play.
            horizon: Not used.
            seed: Fixes the agent's random choices.

        Returns:
            A fresh agent.

        Raises:
            InputError: If the action set does not have the system's levers.
            LimitError: If it must learn, and there are over 24 levers.
        """
        return KalmanAgent(self.system, action_set, as_entropy(seed))

    def resume(
        self, action_set: ActionSet, past: Past, horizon: int | None = None, seed: Seed = 0
    ) -> "KalmanAgent":
        """Go on with a run, as a study does for each block.

        Args:
            action_set: What each round may play.
            past: The rounds so far, and the last agent's checkpoint.
            horizon: Not used.
            seed: The same all through the run.

        Returns:
            The agent after those rounds.

        Raises:
            InputError: If the action set does not have the system's levers.
            LimitError: If it must learn, and there are over 24 levers.
        """
        agent = KalmanAgent(self.system, action_set, as_entropy(seed), past.checkpoint)
        agent.tell(past.log.actions, past.log.usable_rewards)
        return agent

    def random_rounds_left(self, action_set: ActionSet, past: Past, horizon: int | None) -> int | None:
        """How long random play will still last.

        Args:
            action_set: What each round may play.
            past: The rounds so far.
            horizon: The number of rounds, those so far included.

        Returns:
            The number of rewards that it still wants, or None if it plays at random throughout.
        """
        return 0 if self.system else max(Learner(action_set, 0).next_fit - len(past.log), 0)


class KalmanAgent:
    """A run of `KalmanPlanning`."""

    def __init__(
        self, system: System | None, action_set: ActionSet, seed: int, checkpoint: Checkpoint | None = None
    ) -> None:
        self._action_set, self._seed = action_set, seed
        self._learner = Learner(action_set, seed, checkpoint) if system is None else None
        self._controller = None
        if system is not None:
            action_set = as_action_set(action_set, system.levers)
            self._controller = _Controller(system, Rollout(system, action_set, stream(seed, 2)))
        elif self._learner is not None:
            self._controller = self._learnt(self._learner)

    @property
    def system(self) -> System | None:
        """The current model, or None while the evidence is too little."""
        return None if self._controller is None else self._controller.system

    @property
    def state(self) -> Floats | None:
        """The mean of the next round's state given all rewards so far, in the basis of `system`."""
        return None if self._controller is None else self._controller.mean.copy()

    def ask(self, max_rounds: int) -> Floats:
        most, learner, controller = as_max_rounds(max_rounds), self._learner, self._controller
        if learner is not None and (now := learner.memory.rounds) >= learner.random_from:
            return random_play(self._action_set, self._seed, now, min(now + most, learner.next_fit))
        assert controller is not None
        return controller.rollout.action(controller.mean)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._action_set.levers)
        if self._controller is not None:
            self._controller.filter.advance(played, earned)
        if (learner := self._learner) is not None:
            learner.memory.add(played, earned)
            if learner.memory.rounds >= learner.next_fit:
                learner.refit()
                self._controller = self._learnt(learner)

    def checkpoint(self) -> Checkpoint:
        """What a resumed agent needs beside the log.

        Returns:
            The model last fitted, and when the next random rounds and the next fit are due.
        """
        return {} if self._learner is None else self._learner.checkpoint()

    def _learnt(self, learner: Learner) -> "_Controller | None":
        if (system := learner.system()) is None:
            return None
        rollout = Rollout(system, self._action_set, stream(self._seed, 2), _LEARNING_EFFORT)
        controller = _Controller(system, rollout)
        controller.filter.advance(*learner.memory.stretches()[-1])
        return controller


class _Controller:
    """What acts on one model. `mean` is the filter's own array, which it changes in place."""

    def __init__(self, system: System, rollout: Rollout) -> None:
        self.system, self.rollout, self.filter = system, rollout, KalmanFilter(system)
        self.mean = self.filter.mean
