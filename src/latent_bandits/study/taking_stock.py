"""Working out a study's status from its file."""

from pathlib import Path
from typing import Any

import numpy as np

from latent_bandits.policies.protocol import Policy
from latent_bandits.study.agents import exploration_left
from latent_bandits.study.ledger import ledger_of
from latent_bandits.study.notices import findings, last_change, notices
from latent_bandits.study.own_policy import missing_policy
from latent_bandits.study.rounds import OWN
from latent_bandits.study.settings import Settings
from latent_bandits.study.status import Status
from latent_bandits.study.units.pooled_fit import NO_FIT, PooledFit
from latent_bandits.study.units.status import UnitStatus, unit_fields, unit_notices


def status_of(path: Path, settings: Settings, policy: Policy | None) -> Status:
    with ledger_of(path) as ledger:
        panel, roster, following = ledger.panel(settings), ledger.roster(), ledger.next_round()
        passed_over, corrections, fit = ledger.passed_over(), len(ledger.corrections()), ledger.latest_fit()
        current = ledger.current_round([unit.name for unit in roster.units if unit.active] or [OWN])
        warm_up = ledger.warm_up()
    own, found = panel[panel.own(settings)], findings(settings, panel)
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
