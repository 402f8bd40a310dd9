"""The record of one simulated run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.frames import rounds_frame
from latent_bandits.model.system import System
from latent_bandits.planning.result import Plan
from latent_bandits.policies.protocol import Policy, policy_name

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Run:
    """What `simulate` returns.

    Attributes:
        system: The system that was played.
        policy: The policy that played it.
        agent: The policy's agent, as the last round left it.
        actions: Shape (horizon, p).
        rewards: The noisy rewards that the agent was told.
        expected_rewards: Each round's expected reward, given the true state when its block was asked for.
            Their sum is unbiased, for a policy that reacts to rewards too, and has little noise.
        benchmark: The best open-loop plan that was found for the system.
    """

    system: System
    policy: Policy
    agent: Any
    actions: Floats
    rewards: Floats
    expected_rewards: Floats
    benchmark: Plan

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
        """The benchmark's value less `expected_total`. Feedback can make it negative."""
        return self.benchmark.value - self.expected_total

    @property
    def slack(self) -> float:
        """How much greater the regret against the best open-loop plan of all could be."""
        return self.benchmark.upper_bound - self.benchmark.value

    def regret_curve(self) -> Floats:
        """The regret up to each round, against the same rounds of the benchmark.

        Returns:
            Shape (horizon,). The last entry is `regret`, but for rounding.
        """
        return np.cumsum(self.system.rewards(self.benchmark.sequence.expand()) - self.expected_rewards)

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
        return (
            f"Run(policy={policy_name(self.policy)!r}, horizon={self.horizon}, "
            f"expected_total={self.expected_total:.8g}, regret={self.regret:.6g}, slack={self.slack:.3g})"
        )
