"""Where a study stands."""

from dataclasses import dataclass

import numpy as np

from latent_bandits.policies.protocol import Policy
from latent_bandits.rules.spanning import shared_budget
from latent_bandits.study.asking.loop import sampler_of
from latent_bandits.study.learning.screening import anomalies, last_change
from latent_bandits.study.monitoring.lift import LEAST_EVENTS, LEAST_UNITS, LEVEL, Comparison, Lift, is_empty
from latent_bandits.study.monitoring.notices import policy_notices, reward_notices, unit_notices
from latent_bandits.study.storage.ledger import StudyFile
from latent_bandits.text import studies as text


@dataclass(frozen=True, kw_only=True)
class Status:
    """What `Study.status` returns. A round of each unit counts as a round, and one series as one unit.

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
        exploration: How long and how much it expects to explore, in words.
        exploration_left: About how many more rewards random play will take. None if it never ends.
        mean_reward: Over the study's own rounds, before costs.
        notices: What deserves a look, such as a wild reward or a change in the system.
        reward: The reward's name.
        units: The units in the study now.
        held_out: How many of those are held out.
        left: The units that have left.
        random_share: The share of the actions that is drawn at random. None if agents choose them.
        lift: Over the held-out units. None without any, or until there are enough rewards that vary.
        net_lift: The same after costs, if there are costs.
        empty_comparison: Whether the held-out schedule can earn nothing, so that there is no lift to measure.
        spent: What all actions so far have cost, issued ones included. None without costs or a total budget.
        budget_left: What remains of the total budget, if there is one.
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
    exploration: str
    exploration_left: int | None
    mean_reward: float | None
    notices: tuple[str, ...]
    reward: str
    units: int
    held_out: int
    left: int
    random_share: float | None
    lift: Lift | None
    net_lift: Lift | None
    empty_comparison: bool
    spent: float | None
    budget_left: float | None

    @property
    def summary(self) -> str:
        """The status in a few sentences."""
        lifts = [
            text.lift(name, lift.interval, LEVEL, lift.baseline, lift.held_out)
            for name, lift in ((self.reward, self.lift), (text.less_costs(self.reward), self.net_lift))
            if lift is not None
        ]
        if self.held_out and not lifts:
            waiting = text.no_lift_yet(LEAST_UNITS, LEAST_EVENTS)
            lifts = [text.empty_comparison(self.reward) if self.empty_comparison else waiting]
        money = [] if self.spent is None else [text.spent(self.spent, self.budget_left)]
        counts = text.progress(self.rounds, self.rewards, self.logged, self.units, self.held_out, self.left)
        return " ".join(
            [counts, text.next_round(self.next_round, self.next_time, self.exploration), *money, *lifts]
        )


def status_of(file: StudyFile, policy: Policy | None) -> Status:
    with file.ledger() as ledger:
        snapshot = ledger.snapshot(settings := file.settings)
    panel, roster, following = snapshot.panel, snapshot.roster, snapshot.next_round
    own, found = panel[panel.own(settings)], anomalies(settings, panel)
    exploration = sampler_of(settings).exploration(settings, policy, snapshot, last_change(found))
    comparison, finished = Comparison.of(settings, panel, roster), following == settings.horizon
    budget, spent, empty = (
        shared_budget(settings.rules),
        float(own.spends(settings).sum()),
        is_empty(settings, own),
    )
    return Status(
        policy=settings.policy,
        horizon=settings.horizon,
        rounds=len(own),
        rewards=int(own.rewarded.sum()),
        waiting=tuple(np.unique(own.numbers[~own.rewarded & own.available]).tolist()),
        logged=len(panel) - len(own),
        corrections=snapshot.corrections,
        current_round=snapshot.current_round,
        next_round=None if finished else following,
        next_time=None if finished else settings.time_of(following),
        exploration=exploration.words,
        exploration_left=exploration.rewards_left,
        mean_reward=float(own.rewards[own.rewarded].mean()) if own.rewarded.any() else None,
        notices=(
            *policy_notices(settings, policy),
            *reward_notices(settings, panel, found, snapshot.passed_over),
            *unit_notices(settings, own, roster),
        ),
        reward=settings.columns.reward,
        units=len(roster.active),
        held_out=sum(unit.held_out for unit in roster.active),
        left=len(roster.units) - len(roster.active),
        random_share=exploration.random_share,
        lift=None if empty else comparison.lift(),
        net_lift=comparison.lift(net=True) if any(settings.limits.costs) and not empty else None,
        empty_comparison=empty,
        spent=spent if budget is not None or any(settings.limits.costs) else None,
        budget_left=None if budget is None else budget.amount - spent,
    )
