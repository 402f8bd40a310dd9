"""Where a study stands."""

from dataclasses import dataclass

from latent_bandits.advice.switchback.power import rounds_to_detect
from latent_bandits.policies.names import LEARNING
from latent_bandits.policies.protocol import RandomPlay


@dataclass(frozen=True)
class Status:
    """What `Study.status` returns.

    Attributes:
        policy: The policy's name.
        horizon: The number of rounds, if the study has an end.
        rounds: The study's own rounds that were issued or told.
        rewards: How many of them have a reward.
        waiting: The rounds that have none yet.
        logged: The rounds of added logs.
        corrections: How many values were replaced.
        current_round: Where `ask` starts unless it is given a round.
        next_round: The first round that is still to be issued. None once the horizon is reached.
        next_time: Its date or time, if the study has dates.
        exploration_left: About how many more rewards random play will take. None if it never ends.
        mean_reward: Over the study's own rounds, before costs.
        notices: What deserves a look, such as a wild reward or a change in the system.
    """

    policy: str
    horizon: int | None
    rounds: int
    rewards: int
    waiting: tuple[int, ...]
    logged: int
    corrections: int
    current_round: int
    next_round: int | None
    next_time: str | None
    exploration_left: int | None
    mean_reward: float | None
    notices: tuple[str, ...] = ()

    @property
    def exploration(self) -> str:
        """How long it expects to explore, in words."""
        if self.exploration_left is None:
            return f"It plays at random throughout. {_test_length()}"
        words: RandomPlay = getattr(LEARNING.get(self.policy), "random_play", RandomPlay())
        if self.exploration_left:
            return (
                f"It expects to play at random until about {self.exploration_left:,} more rewards are in. "
                f"{words.afterwards} {_test_length()}"
            )
        return words.over

    @property
    def summary(self) -> str:
        """The status in a few sentences."""
        return self._progress("Rounds so far")

    def _progress(self, counted: str) -> str:
        logs = f" Added logs hold {self.logged:,} more." if self.logged else ""
        onward = "Every round of the horizon has been issued."
        if self.next_round is not None:
            time = f" ({self.next_time})" if self.next_time else ""
            onward = f"The next round to issue is {self.next_round}{time}. {self.exploration}"
        have = "has" if self.rewards == 1 else "have"
        return f"{counted}: {self.rounds:,}, of which {self.rewards:,} {have} a reward.{logs} {onward}"


def _test_length() -> str:
    large, small = (f"{rounds_to_detect(lift):,}" for lift in (1, 0.25))
    return (
        f"Showing that a lever works takes about {large} randomised rounds if its lift is as large as the "
        f"noise, {small} if it is a quarter of that, and more with carry-over. design works it out for you."
    )
