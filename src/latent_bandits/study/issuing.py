"""Issuing rounds. The file is not locked while an agent thinks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent_bandits.base import progress
from latent_bandits.base.errors import InputError
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.briefing import Briefing
from latent_bandits.study.ledger import Block, ledger_of
from latent_bandits.study.own_policy import require_policy
from latent_bandits.study.rounds import OWN, Round
from latent_bandits.study.settings import Settings

NO_UNIT_TO_BE_UNAVAILABLE = "Only a unit can be unavailable, and this study has none. Tell what was played."


@dataclass(frozen=True)
class Request:
    """An `ask` for `count` rounds from round `at`, or from the current one.

    Attributes:
        names: The units. None stands for those that the briefing lists, or else for all.
    """

    at: int | None
    count: int
    skip: bool
    briefing: Briefing
    names: list[str] | None = None


def issue(path: Path, settings: Settings, policy: Policy | None, request: Request) -> list[Round]:
    """Those that were issued before, and then new ones."""
    at, count, briefing = request.at, request.count, request.briefing
    if not all(briefing.available.values()):
        raise InputError(NO_UNIT_TO_BE_UNAVAILABLE)
    while True:
        with ledger_of(path) as ledger:
            current, following, revision = ledger.current_round(), ledger.next_round(), ledger.revision()
            first = settings.checked_round(current if at is None else at)
            stop = min(first + count, settings.horizon or first + count)
            old = ledger.own_rounds(first, stop)
            check_not_skipping(settings, first, following, skip=request.skip)
            if skipped := set(range(first, min(stop, following))) - {known.number for known in old}:
                raise skipped_round(settings, min(skipped))
            wanted, block = range(max(first, following), stop), ledger.block()
            if not wanted and first <= current and not briefing.controls:
                return old
            if wanted:
                require_policy(settings, policy)
            checkpoint = ledger.checkpoint()
            covered = not wanted or (block is not None and first <= following and stop <= block.stop)
            history, warm_up = [] if covered else ledger.all_rounds(), ledger.warm_up()
        new, blocks = _chosen(
            settings, policy, history, warm_up, checkpoint, block if first <= following else None, wanted
        )
        with ledger_of(path, writing=True) as ledger:
            # A reward that came meanwhile is merely late. Any other change calls for a new start.
            if ledger.revision() == revision:
                ledger.issue(first, new, blocks)
                briefing.store(ledger, settings, old + new)
                return old + new


def check_not_skipping(settings: Settings, first: int, following: int, *, skip: bool) -> None:
    if first > following and not skip:
        raise InputError(
            f"The next round to issue is {settings.label(following)}, but {settings.label(first)} is "
            "later. Ask for the rounds between or tell what was played in them, or leave them as a gap: "
            "--skip, or skip=True."
        )


def skipped_round(settings: Settings, number: int, series: str = OWN) -> InputError:
    return InputError(
        f"No action was issued for {settings.label(number, series)}, which was skipped. "
        "You can still tell what was played in it."
    )


def _chosen(
    settings: Settings,
    policy: Policy | None,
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

                block = next_block(settings, policy, history + rounds, warm_up, checkpoint, number)
                checkpoint = block.checkpoint
                blocks.append(block)
            rounds.append(Round(OWN, number, issued=block.actions[number - block.first]))
            advance(1)
    return rounds, blocks
