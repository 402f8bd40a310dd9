"""Issuing rounds to units. The file is not locked while the model is fitted or the actions are chosen."""

from dataclasses import replace
from pathlib import Path

from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.request import AskRequest, DueRounds
from latent_bandits.study.data.rounds import Round
from latent_bandits.study.data.settings import StudySettings, require_policy
from latent_bandits.study.storage.ledger import ledger_of


def issue_to_units(
    path: Path, settings: StudySettings, policy: Policy | None, request: AskRequest
) -> list[Round]:
    """Round by round, with the units in the order asked."""
    while True:
        with ledger_of(path) as ledger:
            due, decision = DueRounds.of(ledger, settings, request), None
            revisions = ledger.unit_revisions(due.names)
            if due.new.any():
                require_policy(settings, policy)
                # Only new actions are worth the second that the planner takes to load.
                from latent_bandits.study.asking.stepwise import Decision

                decision = Decision(ledger, settings, policy, request.conditions, due)
            elif due.rounds.start <= ledger.furthest_ask() and not request.conditions.controls:
                return due.in_order([])
        new = [] if decision is None else decision.rounds()
        with ledger_of(path, writing=True) as ledger:
            if decision is not None:
                decision.store_fit(ledger)
            # A reward that came meanwhile is merely late. Any other change to a unit calls for a new start.
            if ledger.unit_revisions(due.names) == revisions:
                ledger.issue_to_units(due.rounds.start, [replace(known, controls={}) for known in new])
                request.conditions.store(ledger, settings, [*due.old, *new])
                ledger.put_unit_blocks({} if decision is None else decision.new_blocks)
                return due.in_order(new)
