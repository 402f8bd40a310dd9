"""Where a study stands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from latent_bandits.advice.switchback.power import rounds_to_detect
from latent_bandits.base.formatting import amount, count, estimate, listed, percent, span
from latent_bandits.policies.names import LEARNING
from latent_bandits.policies.pooled_thompson import RANDOM_ROUNDS, PooledThompson
from latent_bandits.policies.protocol import Policy, RandomPlay
from latent_bandits.study.asking.agents import exploration_left
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.roster import Roster, look_alikes
from latent_bandits.study.data.rounds import OWN
from latent_bandits.study.data.settings import StudySettings, missing_policy
from latent_bandits.study.learning.pooled_fit import NO_FIT, PooledFit, informative_rounds
from latent_bandits.study.learning.screening import anomalies, last_change
from latent_bandits.study.monitoring.lift import LEAST_EVENTS, LEAST_UNITS, LEVEL, Comparison, Lift
from latent_bandits.study.monitoring.notices import notices
from latent_bandits.study.storage.ledger import ledger_of
from latent_bandits.study.telling.membership import misspelling_notes

# A unit is overdue once it has no reward from this many rounds for which others have theirs.
_OVERDUE = 5
_UNEVEN = 0.1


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


@dataclass(frozen=True, kw_only=True)
class UnitStatus(Status):
    """What `Study.status` returns for a study with units, where a round of each unit counts as a round.

    Attributes:
        reward: The reward's name.
        units: The units in the study now.
        held_out: How many of those are held out.
        left: The units that have left.
        random_share: The share of the actions that is drawn at random. None if each unit has its own agent.
        lift: Over the held-out units. None without any, or until there are enough rewards that vary.
        net_lift: The same after costs, if there are costs.
    """

    reward: str
    units: int
    held_out: int
    left: int
    random_share: float | None
    lift: Lift | None
    net_lift: Lift | None

    @property
    def exploration(self) -> str:
        """How much it explores, in words."""
        if self.random_share is None:
            return "Each unit learns from its own rounds alone."
        if self.exploration_left is None:
            return "It plays at random throughout."
        if self.exploration_left:
            return (
                f"It plays at random until the rewards of more than {RANDOM_ROUNDS} rounds are in, and "
                "longer if they are noisy."
            )
        return (
            f"It chooses from what it has learnt, and draws {percent(self.random_share)} of the actions at "
            "random."
        )

    @property
    def summary(self) -> str:
        """The status in a few sentences."""
        held = f", of which {self.held_out:,} held out" if self.held_out else ""
        left = f", and {self.left:,} more that left" if self.left else ""
        counts = f"Units: {self.units:,}{held}{left}. Rounds so far, over all units"
        counts = "Rounds so far" if self.units == 1 and not self.left else counts
        named = ((self.reward, self.lift), (f"{self.reward} less costs", self.net_lift))
        lifts = [_lift_in_words(lift, name) for name, lift in named if lift is not None]
        if self.held_out and not lifts:
            lifts = [
                f"The lift is measured once {LEAST_UNITS} units in each group have rewards, and "
                f"{LEAST_EVENTS} rewards in all differ from the usual one, such as purchases among zeros."
            ]
        return " ".join([self._progress(counts), *lifts])


def _lift_in_words(lift: Lift, reward: str) -> str:
    interval = (lift.estimate, lift.low, lift.high)
    share = f", or {percent(lift.estimate / lift.baseline, signed=True)}" if lift.baseline > 0 else ""
    verdict = "a gain" if lift.low > 0 else "a loss" if lift.high < 0 else "no clear difference yet"
    return (
        f"The lift in {reward} is {estimate(interval, signed=True)} a unit and round{share}, over "
        f"{amount(lift.baseline)} for {lift.held_out:,} held-out units. Its {LEVEL:.0%} interval, valid "
        f"however often you look, is {span(interval)}: {verdict}."
    )


def unit_fields(
    settings: StudySettings, panel: PanelData, roster: Roster, restart: float, fit: PooledFit | None
) -> dict[str, Any]:
    """Those that `UnitStatus` adds, and the rewards that random play still wants. `fit` is the latest."""
    active, comparison = (
        [unit for unit in roster.units if unit.active],
        Comparison.of(settings, panel, roster),
    )
    share, left = None, 0
    if settings.pools:
        rounds = informative_rounds(settings, panel[panel.numbers >= restart])
        share = PooledThompson.of(settings.policy_settings).random_share(
            rounds, 1 if fit is None else fit.record.doubt
        )
        left = max(RANDOM_ROUNDS + 1 - rounds, 0) * max(len(active), 1)
    at_random = settings.policy == "random" and not settings.own_policy
    return {
        "reward": settings.columns.reward,
        "units": len(active),
        "held_out": sum(unit.held_out for unit in active),
        "left": len(roster.units) - len(active),
        "exploration_left": None if at_random else left,
        "random_share": 1.0 if at_random else share,
        "lift": comparison.lift(),
        "net_lift": comparison.lift(net=True) if any(settings.limits.costs) else None,
    }


def unit_notices(settings: StudySettings, panel: PanelData, roster: Roster) -> list[str]:
    """On units that may be misspelt, and on rewards that are missing more in one group than in the other."""
    names, panel = list(roster.by_name), panel[panel.own(settings)]
    units, rewarded = panel.places_among(names), panel.rewarded

    def rounds_of(name: str) -> set[int]:
        rows = panel.rows_of(name)
        return set(panel.numbers[rows][rewarded[rows]].tolist())

    # Two names that have rewards in the same round are two units.
    pairs = look_alikes([unit.name for unit in roster.units if unit.active])
    notices = misspelling_notes([pair for pair in pairs if not rounds_of(pair[0]) & rounds_of(pair[1])])
    due = np.isin(panel.numbers, panel.numbers[rewarded]) & panel.available
    asked, told = (np.bincount(units[rows], minlength=len(names)) for rows in (due, rewarded))
    if silent := [
        unit.name
        for unit in roster.units
        if unit.active and asked[unit.number] >= _OVERDUE and not told[unit.number]
    ]:
        notices.append(
            f"No reward was ever told for {count(len(silent), 'unit')}. Check the spelling: "
            f"{listed(silent, 5)}."
        )
    held = np.array([unit.held_out for unit in roster.units], dtype=bool)[units]
    if (due & held).any() and (due & ~held).any():
        others, own = (1 - rewarded[due & group].mean() for group in (~held, held))
        if abs(others - own) > _UNEVEN:
            notices.append(
                f"Rewards are missing in {percent(own)} of the held-out units' rounds and {percent(others)} "
                "of the others', which can bias the lift. Tell every unit's reward, also where it is 0."
            )
    return notices


def status_of(path: Path, settings: StudySettings, policy: Policy | None) -> Status:
    with ledger_of(path) as ledger:
        panel, roster, following = ledger.panel(settings), ledger.roster(), ledger.next_round()
        passed_over, corrections, fit = ledger.passed_over(), len(ledger.corrections()), ledger.latest_fit()
        current = ledger.current_round([unit.name for unit in roster.units if unit.active] or [OWN])
        warm_up = ledger.warm_up()
    own, found = panel[panel.own(settings)], anomalies(settings, panel)
    finished = following == settings.horizon
    lines = notices(settings, panel, found, passed_over)
    if settings.columns.unit is not None:
        lines += unit_notices(settings, panel, roster)
    if settings.own_policy and policy is None:
        lines.insert(0, missing_policy(settings))
    shared: dict[str, Any] = {
        "policy": settings.policy,
        "horizon": settings.horizon,
        "rounds": len(own),
        "rewards": int(own.rewarded.sum()),
        "waiting": tuple(np.unique(own.numbers[~own.rewarded & own.available]).tolist()),
        "logged": len(panel) - len(own),
        "corrections": corrections,
        "current_round": current,
        "next_round": None if finished else following,
        "next_time": None if finished else settings.time_of(following),
        "mean_reward": float(own.rewards[own.rewarded].mean()) if own.rewarded.any() else None,
        "notices": tuple(lines),
    }
    if not settings.by_unit:
        return Status(
            **shared,
            exploration_left=exploration_left(settings, policy, panel.rounds(settings), warm_up, following),
        )
    return UnitStatus(
        **shared,
        **unit_fields(settings, panel, roster, last_change(found), PooledFit.read(settings, fit or NO_FIT)),
    )
