"""What `tell` and `status` point out: wild rewards, and changes in the system."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.formatting import count
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import OWN, SHIFT, WILD, Anomaly, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.learning.screening import anomalies, last_change
from latent_bandits.study.storage.ledger import Ledger

_SHOWN = 5
# A tell looks this many rounds back. Unless it covers this share of the units, it looks at a few others only.
_LOOKED_BACK, _LARGE_SHARE, _FEW_UNITS = 1024, 0.1, 30


def notices(
    settings: StudySettings, panel: PanelData, found: Sequence[Anomaly], passed_over: Collection[Anomaly]
) -> list[str]:
    """A sentence for each of `found`, and for each that the policy has `passed_over`."""
    restarted = last_change(passed_over)
    every = {*passed_over, *(own for own in found if own.cause == WILD or own.number > restarted)}
    latest_first = sorted(every, key=lambda own: (-own.number, own.series))
    wild = [own for own in latest_first if own.cause == WILD]
    lines = [_wild(settings, panel, own, own in passed_over) for own in wild[:_SHOWN]]
    if len(wild) > _SHOWN:
        lines.append(f"The same goes for {count(len(wild) - _SHOWN, 'more reward')}.")
    lines += [_change(settings, own, own in passed_over) for own in latest_first if own.cause != WILD]
    return lines + unpaid_costs(settings, panel)


def unpaid_costs(settings: StudySettings, panel: PanelData) -> list[str]:
    """A sentence if the rewards do not even cover the costs, as when a count is set against money."""
    rewards = panel.rewards[panel.rewarded]
    costs = panel.actions[panel.rewarded].sum(axis=0) @ settings.costs_in_reward
    if settings.value is not None or (rewards < 0).any() or rewards.sum() >= costs:
        return []
    return [
        f"The actions played cost {costs:,.10g}, but {settings.columns.reward} sums to only "
        f"{rewards.sum():,.10g}, so the costs may not be in its units. Create the study with what one unit "
        "of the reward is worth in the money of the costs: --value, or value=."
    ]


def watched(ledger: Ledger, settings: StudySettings, told: Sequence[Round]) -> tuple[PanelData, bool]:
    """The rounds against which `told` is judged, and whether they are those of all the units."""
    first, names = min(own.number for own in told) - _LOOKED_BACK, sorted({own.series for own in told})
    units = [unit.name for unit in ledger.roster().units] or [OWN]
    whole = len(names) >= _LARGE_SHARE * len(units) or len(units) <= _FEW_UNITS
    others = units if whole else units[:: len(units) // _FEW_UNITS]
    return ledger.panel(settings, [*names, *others], first), whole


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
    return notices(settings, panel, [*wild, *changes], ())


def _wild(settings: StudySettings, panel: PanelData, found: Anomaly, passed_over: bool) -> str:
    (reward,) = panel.rewards[(panel.places_among([found.series]) == 0) & (panel.numbers == found.number)]
    return (
        f"The {settings.columns.reward} of {settings.label(found.number, found.series)}, {reward:,.10g}, is "
        f"far from the others{', and is not learnt from' * passed_over}. If it is a mistake, tell it as a "
        f"correction{', or it will stay in the lift' * bool(settings.holdout)}. If it is real, confirm it: "
        "tell --confirm, or confirm=True."
    )


def _change(settings: StudySettings, found: Anomaly, acted_on: bool) -> str:
    since = f"Since about {settings.label(found.number)}"
    if found.cause == SHIFT:
        return (
            f"{since}, {settings.columns.reward} has been at another level, which the actions do not explain."
        )
    return f"{since}, the levers' effects have changed{', so learning started afresh there' * acted_on}."
