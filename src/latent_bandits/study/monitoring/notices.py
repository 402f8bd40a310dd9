"""What `tell` and `status` point out: wild rewards, changes in the system, and slips in the set-up."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.policies.protocol import Policy
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.roster import Roster, look_alikes
from latent_bandits.study.data.rounds import SHIFT, WILD, Anomaly, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.learning.screening import anomalies, last_change
from latent_bandits.study.storage.ledger import Ledger
from latent_bandits.text import studies as text

# A unit is overdue once it has no reward from this many rounds for which others have theirs.
_OVERDUE = 5
_UNEVEN = 0.1
# A tell looks this many rounds back, and less far the more units it would have to read.
_LOOKED_BACK, _MOST_WATCHED = (28, 1024), 150_000
# Unless it covers this share of the units, it looks at a few others only.
_LARGE_SHARE, _FEW_UNITS = 0.1, 30


def policy_notices(settings: StudySettings, policy: Policy | None) -> list[str]:
    """On a policy of the user's own that is not at hand, and on options that the policy cannot follow."""
    lines = [text.missing_policy(settings.policy)] * (settings.own_policy and policy is None)
    # Random play has no model for them to shape.
    if settings.shaping_options and settings.sampler != "pooled" and settings.policy != "random":
        lines.append(text.options_unused_by_policy(settings.policy, settings.shaping_options))
    return lines


def reward_notices(
    settings: StudySettings, panel: PanelData, found: Sequence[Anomaly], passed_over: Collection[Anomaly]
) -> list[str]:
    """A sentence for each of `found`, and for each that the policy has `passed_over`."""
    restarted = last_change(passed_over)
    every = {*passed_over, *(own for own in found if own.cause == WILD or own.number > restarted)}
    latest_first = sorted(every, key=lambda own: (-own.number, own.series))
    wild = [own for own in latest_first if own.cause == WILD]
    lines = [_wild(settings, panel, own, own in passed_over) for own in wild[: text.SHOWN]]
    if len(wild) > text.SHOWN:
        lines.append(text.more_wild_rewards(len(wild) - text.SHOWN))
    lines += [_change(settings, own, own in passed_over) for own in latest_first if own.cause != WILD]
    return lines + unpaid_costs(settings, panel)


def unpaid_costs(settings: StudySettings, panel: PanelData) -> list[str]:
    """A sentence if the rewards do not even cover the costs, as when a count is set against money."""
    rewards = panel.rewards[panel.rewarded]
    costs = panel.costs_in_reward(settings)[panel.rewarded].sum()
    if settings.value is not None or (rewards < 0).any() or rewards.sum() >= costs:
        return []
    return [text.unpaid_costs(settings.columns.reward, rewards.sum(), costs)]


def unit_notices(settings: StudySettings, panel: PanelData, roster: Roster) -> list[str]:
    """On units that may be misspelt, and on rewards that are missing more in one group than in the other.

    `panel` has the study's own rounds.
    """
    units, rewarded, lines = panel.places_among(list(roster.by_name)), panel.rewarded, []

    def rounds_of(name: str) -> set[int]:
        rows = panel.rows_of(name)
        return set(panel.numbers[rows][rewarded[rows]].tolist())

    # Two names that have rewards in the same round are two units.
    alike = look_alikes([unit.name for unit in roster.active])
    if pairs := [pair for pair in alike if not rounds_of(pair[0]) & rounds_of(pair[1])]:
        lines.append(text.units_spelt_alike(pairs))
    due = np.isin(panel.numbers, panel.numbers[rewarded]) & panel.available
    asked, told = (np.bincount(units[rows], minlength=len(roster.units)) for rows in (due, rewarded))
    if silent := [
        unit.name for unit in roster.active if asked[unit.number] >= _OVERDUE and not told[unit.number]
    ]:
        lines.append(text.units_without_rewards(silent))
    held = np.array([unit.held_out for unit in roster.units], dtype=bool)[units]
    if (due & held).any() and (due & ~held).any():
        others, own = (1 - rewarded[due & group].mean() for group in (~held, held))
        if abs(others - own) > _UNEVEN:
            lines.append(text.unevenly_missing(own, others))
    return lines


def watched(ledger: Ledger, settings: StudySettings, told: Sequence[Round]) -> tuple[PanelData, bool]:
    """The rounds against which `told` is judged, and whether they are those of all the units."""
    names, units = sorted({own.series for own in told}), [unit.name for unit in ledger.roster().units]
    whole = len(names) >= _LARGE_SHARE * len(units) or len(units) <= _FEW_UNITS
    others = units if whole else units[:: len(units) // _FEW_UNITS]
    back = int(np.clip(_MOST_WATCHED // len({*names, *others}), *_LOOKED_BACK))
    return ledger.panel(settings, [*names, *others], min(own.number for own in told) - back), whole


def notices_of_tell(
    settings: StudySettings, panel: PanelData, told: Sequence[Round], *, whole: bool
) -> list[str]:
    """The wild rewards among `told`, and a change that did not show without them."""
    places, found = {(own.series, own.number) for own in told}, anomalies(settings, panel, changes=whole)
    wild = [own for own in found if own.cause == WILD and own[:2] in places]
    if changes := [own for own in found if own.cause != WILD]:
        names = sorted({own.series for own in told})
        untold = (panel.places_among(names) < 0) | ~np.isin(panel.numbers, [own.number for own in told])
        earlier = replace(panel, rewards=np.where(untold, panel.rewards, np.nan))
        changes = changes[sum(own.cause != WILD for own in anomalies(settings, earlier)) :]
    return reward_notices(settings, panel, [*wild, *changes], ())


def _wild(settings: StudySettings, panel: PanelData, found: Anomaly, passed_over: bool) -> str:
    (reward,) = panel.rewards[(panel.places_among([found.series]) == 0) & (panel.numbers == found.number)]
    place = settings.label(found.number, found.series)
    return text.wild_reward(
        settings.columns.reward, place, reward, passed_over=passed_over, in_lift=bool(settings.holdout)
    )


def _change(settings: StudySettings, found: Anomaly, acted_on: bool) -> str:
    if found.cause == SHIFT:
        return text.shifted_level(settings.columns.reward, settings.label(found.number))
    return text.changed_effects(settings.label(found.number), restarted=acted_on)
