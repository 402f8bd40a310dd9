"""The sampler in which one agent sees all the rounds, and chooses a block of them at a time.

It never lists the actions, so there may be any number of them. The policies and planners are imported where
they are used, since following a stored block is not worth the second that they take to load.
"""

from dataclasses import replace

import numpy as np

from latent_bandits.base import progress
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.request import DueRounds
from latent_bandits.study.asking.sampler import Decision, Exploration, Sampler, when_closed
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import OWN, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.learning.screening import are_closed, closures_in
from latent_bandits.study.storage.ledger import ActionBlock, Ledger, Snapshot, StudyFile


class AgentSampler(Sampler):
    """It follows a block to its end. Each block is the start of a plan that keeps the rules."""

    def __init__(self, file: StudyFile, policy: Policy | None, ledger: Ledger, due: DueRounds) -> None:
        settings = file.settings
        self._settings, self._policy, self._conditions = settings, policy, due.conditions
        self._numbers, self._warm_up = due.new_rounds(), ledger.warm_up()
        self._block = block = ledger.blocks([OWN]).get(OWN)
        if block is not None and self._numbers[0] > ledger.next_round():  # it was not chosen for a gap
            self._block = block = replace(block, actions=[])
        covered = block is not None and self._numbers[-1] < block.stop
        self._history = [] if covered and not settings.may_close else ledger.all_rounds()

    def decide(self) -> Decision:
        settings, block, passed_over = self._settings, self._block, None
        closures = closures_in(settings, PanelData.of(settings, self._history)) if settings.may_close else {}
        rounds = list(self._history)
        with progress.task("Choosing actions", len(self._numbers)) as advance:
            for number in self._numbers:
                if block is None or number >= block.stop:
                    from latent_bandits.study.asking.agents import next_block

                    block, passed_over = next_block(
                        settings, self._policy, rounds, self._warm_up, block, number
                    )
                if are_closed(settings, closures, number, [self._conditions.controls_at(OWN, number)])[0]:
                    block = self._with_closure(rounds, block, number)
                rounds.append(Round(OWN, number, block.action_at(number), amendment=len(settings.amendments)))
                advance(1)
        changed = {} if block is None or block is self._block else {OWN: block}
        return Decision(rounds[len(self._history) :], changed, passed_over=passed_over)

    @classmethod
    def check(cls, settings: StudySettings, policy: Policy | None) -> None:
        from latent_bandits.study.asking.agents import check_policy

        check_policy(settings, policy)

    @classmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        from latent_bandits.study.asking.agents import exploration_of_agent

        return exploration_of_agent(settings, policy, snapshot)

    def _with_closure(self, rounds: list[Round], block: ActionBlock, number: int) -> ActionBlock:
        """With the levers at rest in round `number` as far as the rules allow, and later rounds to suit."""
        settings, place = self._settings, number - block.first
        coming = [when_closed(settings, block.actions[place]), *block.actions[place + 1 :]]
        if settings.rules and coming[0] != block.actions[place]:
            from latent_bandits.study.asking.rules import within_rules

            kept = within_rules(settings, rounds, number, np.array(coming), None, first_matters=True)
            coming = list(map(tuple, kept.tolist()))
        return replace(block, actions=[*block.actions[:place], *coming])
