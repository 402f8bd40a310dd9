"""Issuing rounds. The file is not locked while an agent thinks."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.errors import InputError
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.briefing import Briefing
from latent_bandits.study.closures import are_closed, closures_in, when_closed
from latent_bandits.study.ledger import Block, ledger_of
from latent_bandits.study.own_policy import require_policy
from latent_bandits.study.panel import Panel
from latent_bandits.study.rounds import OWN, Round
from latent_bandits.study.settings import Settings

NO_UNIT_TO_BE_UNAVAILABLE = "Only a unit can be unavailable, and this study has none. Tell what was played."
# A quarter of a year, or three long rounds, is more than a job's outage and less than a mistyped year.
_SKIPPED_YEARS, _LEAST_SKIPPED, _UNDATED_YEAR = 0.25, 3, 365


@dataclass(frozen=True)
class Request:
    """An `ask` for `count` rounds from round `at`, or from the current one.

    Attributes:
        pause: The user's own limit on the rounds that are passed over.
        names: The units. None stands for those that the briefing lists, or else for all.
    """

    at: int | None
    count: int
    skip: bool
    pause: int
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
            check_gap(settings, first, following, request)
            if skipped := set(range(first, min(stop, following))) - {known.number for known in old}:
                raise skipped_round(settings, min(skipped))
            wanted, block = range(max(first, following), stop), ledger.block()
            if not wanted and first <= current and not briefing.controls:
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
            briefing,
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
                briefing.store(ledger, settings, old + new)
                return old + new


def check_gap(settings: Settings, first: int, following: int, request: Request) -> None:
    """Refuse to pass over more rounds than the user can have meant."""
    if (gap := first - following) <= request.pause:
        return
    year = (settings.clock and settings.clock.rounds_a_year) or _UNDATED_YEAR
    ahead = f"The next round to issue is {settings.label(following)}, but {settings.label(first)} is"
    if gap > max(math.ceil(_SKIPPED_YEARS * year), _LEAST_SKIPPED):
        raise InputError(
            f"{ahead} {gap:,} rounds later, which looks like a slip. Check it. If so long a pause is meant, "
            f"say so: --pause {gap}, or pause={gap}."
        )
    if not request.skip:
        raise InputError(
            f"{ahead} later. Ask for the rounds between or tell what was played in them, or leave them as a "
            "gap: --skip, or skip=True."
        )


def skipped_round(settings: Settings, number: int, series: str = OWN) -> InputError:
    return InputError(
        f"No action was issued for {settings.label(number, series)}, which was skipped. "
        "You can still tell what was played in it. If the later rounds were asked for by mistake, take them "
        f"back: withdraw --at {settings.place_of(number)}."
    )


def _chosen(
    settings: Settings,
    policy: Policy | None,
    briefing: Briefing,
    history: list[Round],
    warm_up: int | None,
    checkpoint: dict[str, Any] | None,
    block: Block | None,
    wanted: range,
) -> tuple[list[Round], list[Block]]:
    """The rounds `wanted`, and the blocks that were drawn or changed for them."""
    rounds: list[Round] = []
    blocks: dict[int, Block] = {}
    closures = closures_in(settings, Panel.of(settings, history)) if settings.may_close else {}
    with progress.task("Choosing actions", len(wanted)) as advance:
        for number in wanted:
            if block is None or number >= block.stop:
                # Only a new block is worth the second that the policies take to load.
                from latent_bandits.study.agents import next_block

                block = next_block(settings, policy, history + rounds, warm_up, checkpoint, number)
                checkpoint, blocks[number] = block.checkpoint, block
            if are_closed(settings, closures, number, [briefing.controls_at(OWN, number)])[0]:
                block = blocks[block.first] = _with_closure(settings, history + rounds, block, number)
            rounds.append(Round(OWN, number, issued=block.actions[number - block.first]))
            advance(1)
    return rounds, list(blocks.values())


def _with_closure(settings: Settings, rounds: list[Round], block: Block, number: int) -> Block:
    """With the levers at rest in round `number` as far as the rules allow, and the later rounds to suit."""
    before, (action, *later) = block.actions[: number - block.first], block.actions[number - block.first :]
    coming = [when_closed(settings, action), *later]
    if settings.rules and coming[0] != action:
        from latent_bandits.study.within_rules import within_rules

        kept = within_rules(settings, rounds, number, np.array(coming), None, first_matters=True)
        coming = list(map(tuple, kept.tolist()))
    return replace(block, actions=[*before, *coming])
