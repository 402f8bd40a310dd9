"""Issuing rounds. The file is not locked while an agent thinks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latent_bandits.base import progress
from latent_bandits.base.errors import InputError
from latent_bandits.study.ledger import Block, ledger_of
from latent_bandits.study.rounds import OWN, Round
from latent_bandits.study.settings import Settings


def issue(path: Path, settings: Settings, at: int | None, count: int, *, skip: bool) -> list[Round]:
    """`count` rounds from round `at`, or from the current one: those issued before, and then new ones."""
    while True:
        with ledger_of(path) as ledger:
            current, following, revision = ledger.current_round(), ledger.next_round(), ledger.revision()
            first = settings.checked_round(current if at is None else at)
            stop = min(first + count, settings.horizon or first + count)
            old = ledger.own_rounds(first, stop)
            _check_reachable(settings, range(first, stop), old, following, skip=skip)
            wanted, block = range(max(first, following), stop), ledger.block()
            if not wanted and first <= current:
                return old
            checkpoint = ledger.checkpoint()
            covered = not wanted or (block is not None and first <= following and stop <= block.stop)
            history, warm_up = [] if covered else ledger.all_rounds(), ledger.warm_up()
        new, blocks = _chosen(
            settings, history, warm_up, checkpoint, block if first <= following else None, wanted
        )
        with ledger_of(path, writing=True) as ledger:
            # A reward that came meanwhile is merely late. Any other change calls for a new start.
            if ledger.revision() == revision:
                ledger.issue(first, new, blocks)
                return old + new


def _check_reachable(
    settings: Settings, asked: range, old: Sequence[Round], following: int, *, skip: bool
) -> None:
    if asked.start > following and not skip:
        raise InputError(
            f"The next round to issue is {settings.label(following)}, but {settings.label(asked.start)} is "
            "later. Ask for the rounds between or tell what was played in them, or leave them as a gap: "
            "--skip, or skip=True."
        )
    if skipped := set(range(asked.start, min(asked.stop, following))) - {known.number for known in old}:
        raise InputError(
            f"No action was issued for {settings.label(min(skipped))}, which was skipped. "
            "You can still tell what was played in it."
        )


def _chosen(
    settings: Settings,
    history: list[Round],
    warm_up: int | None,
    checkpoint: dict[str, Any] | None,
    block: Block | None,
    wanted: range,
) -> tuple[list[Round], list[Block]]:
    """The rounds `wanted`, and the blocks that had to be drawn for them once `block` ran out."""
    rounds: list[Round] = []
    blocks = []
    with progress.task("Choosing actions", len(wanted)) as advance:
        for number in wanted:
            if block is None or number >= block.stop:
                # Only a new block is worth the second that the policies take to load.
                from latent_bandits.study.agents import next_block

                block = next_block(settings, history + rounds, warm_up, checkpoint, number)
                checkpoint = block.checkpoint
                blocks.append(block)
            rounds.append(Round(OWN, number, issued=block.actions[number - block.first]))
            advance(1)
    return rounds, blocks
