"""Thompson sampling over cycles, and the closed-loop policy that tracks the hidden state."""

from dataclasses import asdict, dataclass
from typing import ClassVar

from latent_bandits.base.checks import as_count, as_number, check_switch
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import MAX_LAGS
from latent_bandits.model.system import System
from latent_bandits.policies.protocol import Past, RandomPlay
from latent_bandits.policies.thompson_agent import GROWTH, RANDOM_START, SamplingAgent


@dataclass(frozen=True, kw_only=True)
class ThompsonSampling:
    """Draw a response from the posterior, play its best plan for a block of rounds, update, and repeat.

    It needs no horizon, lags, noise level or reward scale. The evidence chooses what carries over: a hidden
    state with its whole memory, levers that tire or wander by themselves, free lags, past rewards, or
    nothing. It passes over wild rewards, and starts afresh if the system changes.

    - A draw that agrees with the best cycle so far is played for `growth` times the rounds so far.
    - A draw that disagrees is played only as long as it takes to settle the matter.
    - A prior that has hardly been played on starts with short blocks, however late it takes the lead.
    - Where rewards tell of the next ones, it reacts to each reward, and gives one action at a time.
    - A cycle that may be better, for all that the rounds themselves show, is tried for a few rounds. These
      probes grow ever rarer, and keep an unlucky start from settling on the wrong cycle.

    Args:
        growth: A block's length as a share of the rounds so far.
        max_lags: The longest effect that it can learn as lags, by default 80. A hidden state has no limit.
        robust: Whether to pass over a lone wild reward. Those that recur are learnt from in any case.

    Raises:
        InputError: If `growth` is not above 0, `max_lags` is below 1, or `robust` is not True or False.
        LimitError: If `max_lags` is above 1,000.
    """

    name: ClassVar[str] = "thompson"
    random_play: ClassVar[RandomPlay] = RandomPlay(
        "Learning goes on after that: it keeps trying what might be better, ever more rarely."
    )
    growth: float = GROWTH
    max_lags: int | None = None
    robust: bool = True

    def __post_init__(self) -> None:
        check_switch("robust", self.robust)
        as_number("growth", self.growth, 0, strict=True)
        if self.max_lags is not None and as_count("max_lags", self.max_lags, 1) > MAX_LAGS:
            raise LimitError(f"max_lags must be at most {MAX_LAGS:,}, but is {self.max_lags:,}.")

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> SamplingAgent:
        """Start a run.

        Args:
            action_set: What each round may play.
            horizon: Not used.
            seed: Fixes the agent's random choices.

        Returns:
            A fresh agent.
        """
        return SamplingAgent(action_set, as_entropy(seed), **asdict(self))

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
        """
        return SamplingAgent.resumed(action_set, past, as_entropy(seed), **asdict(self))

    def random_rounds_left(self, action_set: ActionSet, past: Past, horizon: int | None) -> int | None:
        """How long random play will still last.

        Args:
            action_set: What each round may play.
            past: The rounds so far.
            horizon: The number of rounds, those so far included.

        Returns:
            The number of rewards that it still wants, or None if it plays at random throughout.
        """
        return max(RANDOM_START - len(past.log.equations(0)), 0)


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
