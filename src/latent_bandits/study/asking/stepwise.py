"""Each unit's action in a round. It depends on the seed, the unit and the file, and on no other unit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.policies.pooled_thompson import PooledThompson
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.agents import next_block
from latent_bandits.study.asking.closed_rounds import cheapest, nearest
from latent_bandits.study.asking.cohort import Cohort
from latent_bandits.study.asking.conditions import Conditions
from latent_bandits.study.asking.pooled import best_shares, lookahead_steps
from latent_bandits.study.asking.request import DueRounds
from latent_bandits.study.data.rounds import OWN, Anomaly, Closures, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.learning.pooled_fit import NO_FIT, PooledFit, fitted
from latent_bandits.study.learning.screening import are_closed, closures_in
from latent_bandits.study.storage.ledger import ActionBlock, Ledger, StoredFit

# Keys of the random streams.
_CHOICE, _AGENT = 5, 8

# A cohort has this many units, or fewer if they have many levers.
_MOST_UNITS, _MOST_LEVERS = 500, 2000


@dataclass(frozen=True)
class Chooser:
    """Chooses among the actions that the rules leave.

    Attributes:
        blocks: The latest of each unit that has an agent of its own. It gains the `new_blocks`.
    """

    settings: StudySettings
    own_policy: Policy | None
    conditions: Conditions
    blocks: dict[str, ActionBlock]
    new_blocks: dict[str, ActionBlock] = field(default_factory=dict)

    def rounds(
        self, cohort: Cohort, members: Ints, number: int, fit: PooledFit | None, closures: Closures
    ) -> list[Round]:
        """Round `number` for each of `members`. `cohort` takes them in."""
        names = [cohort.units[member].name for member in members]
        available = np.array([self.conditions.is_available(name, number) for name in names], dtype=bool)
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
                controls=self.conditions.controls_at(name, number),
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
            controls = [self.conditions.controls_at(unit.name, number) for unit in units]
            closed = are_closed(settings, closures, number, controls) & ~held
            viable[closed] = cheapest(settings, cohort.actions, viable[closed])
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
            best = best_shares(
                fit, cohort, members[free], number, self.conditions, viability[free], generators
            )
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


class Decision:
    """It reads the file when it is made, and thinks in `rounds`.

    The model is fitted at most once for a round, so that asking unit by unit costs one fit.

    Attributes:
        new_blocks: Those that the units' own agents have chosen.
    """

    def __init__(
        self,
        ledger: Ledger,
        settings: StudySettings,
        policy: Policy | None,
        conditions: Conditions,
        due: DueRounds,
    ) -> None:
        self._settings, self._due = settings, due
        self._chooser = Chooser(settings, policy, conditions, ledger.unit_blocks(due.names))
        self.new_blocks = self._chooser.new_blocks
        numbers = [number for number, new in zip(due.rounds, due.new.T, strict=True) if new.any()]
        learns = settings.pools or settings.may_close
        self._stored = {
            number: ledger.fit_for(number) if learns else StoredFit(NO_FIT, {}) for number in numbers
        }
        self._revision, self._tells = ledger.revision(), ledger.tells()
        self._unfitted = [number for number, learnt in self._stored.items() if learnt is None]
        self._panel = ledger.panel(settings) if self._unfitted and not due.whole else due.panel

    def rounds(self) -> list[Round]:
        due, issued = self._due, []
        read = cache(partial(PooledFit.read, self._settings))
        learnt = {number: stored or self._refit[0] for number, stored in self._stored.items()}
        fits = {number: read(own.content) for number, own in learnt.items()}
        lags = max((fit.record.lags for fit in fits.values() if fit is not None), default=0)
        with progress.task("Choosing actions", int(due.new.sum())) as advance, single_threaded_blas():
            for places, cohort in self._cohorts(lags):
                for number, fit in fits.items():
                    if len(members := np.flatnonzero(due.new[places, number - due.rounds.start])):
                        issued += self._chooser.rounds(cohort, members, number, fit, learnt[number].closures)
                        advance(len(members))
        return issued

    def store_fit(self, ledger: Ledger) -> None:
        """Unless a correction or a log has made it wrong meanwhile."""
        if self._unfitted and ledger.revision() == self._revision:
            learnt, passed_over = self._refit
            ledger.put_fit(self._unfitted[0], self._tells, learnt)
            ledger.put_passed_over(passed_over)

    @cached_property
    def _refit(self) -> tuple[StoredFit, list[Anomaly]]:
        settings, panel = self._settings, self._panel
        content, passed_over = fitted(settings, panel) if settings.pools else (NO_FIT, [])
        return StoredFit(content, closures_in(settings, panel) if settings.may_close else {}), passed_over

    def _cohorts(self, lags: int) -> Iterator[tuple[Ints, Cohort]]:
        """Each with its units' places among those asked for."""
        due, by_rules = self._due, defaultdict[str, list[int]](list)
        for place in np.flatnonzero(due.new.any(axis=1)).tolist():
            by_rules[due.units[place].rules].append(place)
        owners = due.panel.places_among(due.names)
        order = np.argsort(owners, kind="stable")
        edges = owners[order].searchsorted(np.arange(len(due.units) + 1))
        size = min(_MOST_UNITS, _MOST_LEVERS // len(self._settings.vocabulary.names) ** 2 + 1)
        for group in by_rules.values():
            for places in np.array_split(np.array(group), -(-len(group) // size)):
                rows = np.concatenate([order[edges[place] : edges[place + 1]] for place in places])
                members = np.arange(len(places)).repeat(np.diff(edges)[places])
                units = [due.units[place] for place in places]
                yield places, Cohort(self._settings, units, due.panel[rows], members, due.rounds, lags)
