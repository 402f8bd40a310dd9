"""The closed-loop policy: track the hidden state, and act on it."""

from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.system import System
from latent_bandits.policies.protocol import Past, RandomPlay
from latent_bandits.policies.thompson import ThompsonSampling
from latent_bandits.policies.thompson_agent import SamplingAgent


@dataclass(frozen=True)
class KalmanPlanning:
    """Filter the state from the rewards, and each round play the action that is best for its mean x̂.

        u = argmax_u  r(x̂, u) + max_φ [λ_φᵀ(Ax̂ + Bu) + b_φ]

    λ_φᵀx + b_φ is the worth of following the best open-loop cycle, or its mirror image, from phase φ. So
    the policy matches the best plan when process noise is weak, and beats it when that noise is strong. It
    needs no horizon, and each reward before the next action. Where a rehearsal on the model shows that it
    pays, each action is also credited with one standard deviation of its reward, so that the policy probes.
    It passes over wild rewards, and learns afresh if the system changes.

    >>> import latent_bandits as lb
    >>> system = lb.System([[0.9]], [[0.1]], [[1.0]], process_noise=1.0)
    >>> lb.simulate(system, KalmanPlanning(system), horizon=2000).regret < 0
    True

    Args:
        system: The model to act on, with its noises. Without one it is `ThompsonSampling`, which learns a
            system and follows this rule wherever feedback pays.

    Raises:
        InputError: If `system` is neither a `System` nor None.
    """

    name: ClassVar[str] = "kalman"
    random_play: ClassVar[RandomPlay] = ThompsonSampling.random_play
    system: System | None = None

    def __post_init__(self) -> None:
        if self.system is not None and not isinstance(self.system, System):
            raise InputError(
                f"system must be a System or None, but is a {type(self.system).__name__}. "
                "For a log, pass identify(actions, rewards)."
            )

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> SamplingAgent:
        """Start a run.

        Args:
            action_set: What each round may play.
            horizon: Not used.
            seed: Fixes the agent's random choices.

        Returns:
            A fresh agent.

        Raises:
            InputError: If the action set does not have the system's levers.
        """
        return SamplingAgent(action_set, as_entropy(seed), system=self.system)

    def resume(
        self, action_set: ActionSet, past: Past, horizon: int | None = None, seed: Seed = 0
    ) -> SamplingAgent:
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
        """
        return SamplingAgent.resumed(action_set, past, as_entropy(seed), system=self.system)

    def random_rounds_left(self, action_set: ActionSet, past: Past, horizon: int | None) -> int | None:
        """How long random play will still last.

        Args:
            action_set: What each round may play.
            past: The rounds so far.
            horizon: The number of rounds, those so far included.

        Returns:
            The number of rewards that it still wants, or None if it plays at random throughout.
        """
        return 0 if self.system else ThompsonSampling().random_rounds_left(action_set, past, horizon)
