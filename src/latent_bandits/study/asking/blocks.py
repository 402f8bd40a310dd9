"""Issuing rounds. The file is not locked while an agent thinks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.errors import InputError
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.closed_rounds import when_closed
from latent_bandits.study.asking.conditions import Conditions
from latent_bandits.study.asking.request import (
    NO_UNIT_TO_BE_UNAVAILABLE,
    AskRequest,
    check_gap,
    skipped_round,
)
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import OWN, Round
from latent_bandits.study.data.settings import StudySettings, require_policy
from latent_bandits.study.learning.screening import are_closed, closures_in
from latent_bandits.study.storage.ledger import ActionBlock, ledger_of


def issue(path: Path, settings: StudySettings, policy: Policy | None, request: AskRequest) -> list[Round]:
    """Those that were issued before, and then new ones."""
    at, count, conditions = request.at, request.count, request.conditions
    if not all(conditions.available.values()):
        raise InputError(NO_UNIT_TO_BE_UNAVAILABLE)
    while True:
        with ledger_of(path) as ledger:
            current, following, revision = ledger.current_round(), ledger.next_round(), ledger.revision()
            first = settings.checked_round(current if at is None else at)
            stop = min(first + count, settings.horizon or first + count)
            old = ledger.own_rounds(first, stop)
            check_gap(settings, first, following, request)
            if skipped := set(range(first, min(stop, following))) - {known.number for known in old}:
                raise skipped_round(settings, min(skipped))
            wanted, block = range(max(first, following), stop), ledger.block()
            if not wanted and first <= current and not conditions.controls:
                return old
            if wanted:
                require_policy(settings, policy)
            checkpoint = ledger.checkpoint()
            covered = block is not None and first <= following and stop <= block.stop
            history = [] if not wanted or (covered and not settings.may_close) else ledger.all_rounds()
            warm_up = ledger.warm_up()
        new, blocks = _chosen(
            settings,
            policy,
            conditions,
            history,
            warm_up,
            checkpoint,
            block if first <= following else None,
            wanted,
        )
        with ledger_of(path, writing=True) as ledger:
            # A reward that came meanwhile is merely late. Any other change calls for a new start.
            if ledger.revision() == revision:
                ledger.issue(first, new, blocks)
                conditions.store(ledger, settings, old + new)
                return old + new


def _chosen(
    settings: StudySettings,
    policy: Policy | None,
    conditions: Conditions,
    history: list[Round],
    warm_up: int | None,
    checkpoint: dict[str, Any] | None,
    block: ActionBlock | None,
    wanted: range,
) -> tuple[list[Round], list[ActionBlock]]:
    """The rounds `wanted`, and the blocks that were drawn or changed for them."""
    rounds: list[Round] = []
    blocks: dict[int, ActionBlock] = {}
    closures = closures_in(settings, PanelData.of(settings, history)) if settings.may_close else {}
    with progress.task("Choosing actions", len(wanted)) as advance:
        for number in wanted:
            if block is None or number >= block.stop:
                # Only a new block is worth the second that the policies take to load.
                from latent_bandits.study.asking.agents import next_block

                block = next_block(settings, policy, history + rounds, warm_up, checkpoint, number)
                checkpoint, blocks[number] = block.checkpoint, block
            if are_closed(settings, closures, number, [conditions.controls_at(OWN, number)])[0]:
                block = blocks[block.first] = _with_closure(settings, history + rounds, block, number)
            rounds.append(Round(OWN, number, issued=block.actions[number - block.first]))
            advance(1)
    return rounds, list(blocks.values())


def _with_closure(
    settings: StudySettings, rounds: list[Round], block: ActionBlock, number: int
) -> ActionBlock:
    """With the levers at rest in round `number` as far as the rules allow, and the later rounds to suit."""
    before, (action, *later) = block.actions[: number - block.first], block.actions[number - block.first :]
    coming = [when_closed(settings, action), *later]
    if settings.rules and coming[0] != action:
        from latent_bandits.study.asking.rules import within_rules

        kept = within_rules(settings, rounds, number, np.array(coming), None, first_matters=True)
        coming = list(map(tuple, kept.tolist()))
    return replace(block, actions=[*before, *coming])
