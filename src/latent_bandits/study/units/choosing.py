"""Each unit's action in a round. It depends on the seed, the unit and the file, and on no other unit."""

from dataclasses import dataclass, field, replace

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.agents import next_block
from latent_bandits.study.briefing import Briefing
from latent_bandits.study.closures import are_closed, nearest, thriftiest
from latent_bandits.study.ledger import Block
from latent_bandits.study.rounds import OWN, Closures, Round
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.cohort import Cohort
from latent_bandits.study.units.pooled_fit import PooledFit
from latent_bandits.study.units.thompson import PooledThompson, best_shares, lookahead_steps

# Keys of the random streams.
_CHOICE, _AGENT = 5, 8


@dataclass(frozen=True)
class Chooser:
    """Chooses among the actions that the rules leave.

    Attributes:
        blocks: The latest of each unit that has an agent of its own. It gains the `new_blocks`.
    """

    settings: Settings
    own_policy: Policy | None
    briefing: Briefing
    blocks: dict[str, Block]
    new_blocks: dict[str, Block] = field(default_factory=dict)

    def rounds(
        self, cohort: Cohort, members: Ints, number: int, fit: PooledFit | None, closures: Closures
    ) -> list[Round]:
        """Round `number` for each of `members`. `cohort` takes them in."""
        names = [cohort.units[member].name for member in members]
        available = np.array([self.briefing.is_available(name, number) for name in names], dtype=bool)
        actions, probabilities = np.tile(self.settings.rest(), (len(members), 1)), np.ones(len(members))
        if available.any():
            chosen, probabilities[available] = self._chosen(cohort, members[available], number, fit, closures)
            actions[available] = cohort.actions[chosen]
        rows = zip(names, actions.tolist(), available.tolist(), probabilities.tolist(), strict=True)
        issued = [
            Round(
                name,
                number,
                issued=tuple(action),
                controls=self.briefing.controls_at(name, number),
                available=can_act,
                probability=None if np.isnan(probability) else probability,
            )
            for name, action, can_act, probability in rows
        ]
        cohort.add(members, issued)
        return issued

    def _chosen(
        self, cohort: Cohort, members: Ints, number: int, fit: PooledFit | None, closures: Closures
    ) -> tuple[Ints, Floats]:
        """The place of each one's action, and its probability, which is NaN if the policy cannot give it."""
        settings, units = self.settings, [cohort.units[member] for member in members]
        viability = cohort.viability(members, number, 1 if fit is None else lookahead_steps(fit, cohort))
        viable, held = viability.viable, np.array([unit.held_out for unit in units])
        if closures:
            controls = [self.briefing.controls_at(unit.name, number) for unit in units]
            closed = are_closed(settings, closures, number, controls) & ~held
            viable[closed] = thriftiest(settings, cohort.actions, viable[closed])
        free = ~held & (viable.sum(axis=1) > 1)
        chosen, probabilities = viable.argmax(axis=1), np.ones(len(members))
        if held.any():
            scheduled = settings.holdout_schedule[number % len(settings.holdout_schedule)]
            chosen[held] = nearest(cohort.actions, viable[held], np.array([scheduled]))
        if not free.any():
            return chosen, probabilities
        if not settings.pools and (settings.own_policy or settings.policy != "random"):
            proposed = np.array([self._proposed(cohort, member, number) for member in members[free]])
            chosen[free], probabilities[free] = nearest(cohort.actions, viable[free], proposed), np.nan
            return chosen, probabilities

        generators = [
            stream(settings.seed, _CHOICE, number, cohort.units[own].number) for own in members[free]
        ]
        lots = np.array([generator.random() for generator in generators])
        shares = viable[free] / viable[free].sum(axis=1, keepdims=True)
        if fit is not None:
            policy = PooledThompson.of(settings.policy_settings)
            at_random = policy.random_share(fit.record.rounds, fit.record.doubt)
            best = best_shares(fit, cohort, members[free], number, self.briefing, viability[free], generators)
            shares = at_random * shares + (1 - at_random) * best
        # The action is drawn from these very shares, so the probability on record is exact.
        reached = shares.cumsum(axis=1)
        chosen[free] = (reached > lots[:, None] * reached[:, -1:]).argmax(axis=1)
        probabilities[free] = shares[np.arange(len(shares)), chosen[free]]
        return chosen, probabilities

    def _proposed(self, cohort: Cohort, member: int, number: int) -> tuple[float, ...]:
        """By the unit's own agent, which sees the unit as a study without units or rules."""
        settings, unit = self.settings, cohort.units[member]
        block = self.blocks.get(unit.name)
        if block is None or number >= block.stop:
            alone = settings.model_copy(
                update={
                    "columns": settings.columns.model_copy(update={"unit": None}),
                    "rules": (),
                    "seed": as_entropy(stream(settings.seed, _AGENT, unit.number)),
                }
            )
            rounds = cohort.history(member).with_absences(settings).rounds(settings, OWN)
            checkpoint = None if block is None else block.checkpoint
            drawn = next_block(alone, self.own_policy, rounds, None, checkpoint, number)
            block = self.blocks[unit.name] = self.new_blocks[unit.name] = replace(drawn, passed_over=())
        return block.actions[number - block.first]
