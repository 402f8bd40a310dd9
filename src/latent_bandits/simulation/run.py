"""The record of one simulated run."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.frames import rounds_frame
from latent_bandits.planning.result import Plan
from latent_bandits.policies.protocol import Policy, policy_name
from latent_bandits.simulation.benchmark import is_absent

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Run:
    """What `simulate` returns.

    Attributes:
        system: The `System`, or the other `Environment`, that was played.
        policy: The policy that played it.
        agent: The policy's agent, as the last round left it.
        actions: Shape (horizon, p).
        rewards: The noisy rewards that the agent was told.
        expected_rewards: Each round's expected reward, given the true state when its block was asked for.
            Their sum is unbiased, for a policy that reacts to rewards too, and has little noise.
        benchmark: The best open-loop plan that was found, with its value in the environment. If there is
            none, this has no actions, its value is NaN, and its `notes` say why. Against a policy, it has
            the actions that the policy played and their expected total, with no bound.
        cpu_seconds: The process time that the agent and the environment took, without the benchmark's.
        benchmark_policy: The policy that regret is measured against, or None if that is a plan.
    """

    system: Any
    policy: Policy
    agent: Any
    actions: Floats
    rewards: Floats
    expected_rewards: Floats
    benchmark: Plan
    cpu_seconds: float = math.nan
    _benchmark_rewards: Floats | None = None
    benchmark_policy: Policy | None = None

    @property
    def horizon(self) -> int:
        """The number of rounds."""
        return len(self.rewards)

    @property
    def expected_total(self) -> float:
        """The sum of `expected_rewards`."""
        return float(self.expected_rewards.sum())

    @property
    def regret(self) -> float:
        """The benchmark's value less `expected_total`. Feedback can make it negative.

        It is NaN if there is no benchmark.
        """
        return self.benchmark.value - self.expected_total

    @property
    def regret_share(self) -> float:
        """`regret` over what the benchmark gains on uniform random play: 0 matches it, and 1 is as random.

        It is NaN if the benchmark gains nothing, or if the environment names no system to value random play.
        """
        return regret_share(self.regret, self.benchmark.value, self.benchmark.baseline)

    @property
    def slack(self) -> float:
        """How much greater the regret against the best open-loop plan of all could be.

        It is infinite if the benchmark has no bound, and NaN if there is no benchmark.
        """
        return self.benchmark.upper_bound - self.benchmark.value

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each (round, text) in the agent's `notices`, if it keeps any."""
        notices = getattr(self.agent, "notices", None) or ()
        return tuple(f"Round {number}: {text}" for number, text in notices)

    def regret_curve(self) -> Floats:
        """The regret up to each round, against the same rounds of the benchmark.

        Returns:
            Shape (horizon,). The last entry is `regret`, but for rounding.
        """
        theirs = self._benchmark_rewards
        if theirs is None:
            theirs = self.system.rewards(self.benchmark.sequence.expand())
        return np.cumsum(theirs - self.expected_rewards)

    def to_frame(self) -> "pd.DataFrame":
        """The run as a table.

        Returns:
            A row for each round, with a column for each lever, then `reward`, `expected_reward` and the
            `regret` so far.
        """
        return rounds_frame(
            self.actions,
            reward=self.rewards,
            expected_reward=self.expected_rewards,
            regret=self.regret_curve(),
        )

    def __repr__(self) -> str:
        against = f"regret={self.regret:.6g}, slack={self.slack:.3g}"
        if is_absent(self.benchmark):
            against = "no benchmark"
        return (
            f"Run(policy={policy_name(self.policy)!r}, horizon={self.horizon}, "
            f"expected_total={self.expected_total:.8g}, {against})"
        )


def regret_share(regret: float, benchmark: float, baseline: float) -> float:
    gain = benchmark - baseline
    # A gain that is only rounding would give a share of any size.
    return regret / gain if gain > 1e-12 * abs(benchmark) else math.nan
